"""Kernel ridge regression, whose leave-one-out predictions have a closed form.

Every image is judged by a classifier that saw all labels but its own and its copies', for the
price of a single fit. Landmarks (Nyström) keep the cost linear in the number of images.
"""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn.functional import normalize

from o2utui.core.ranking import Beliefs

_KERNEL_SHARPNESS = 2.0  # exp(2 (cosine - 1))
_PENALTIES = (0.1, 0.3, 1, 3, 10, 30, 100, 300)
_WIDEST_LINEAR_PART = 2048
_KEPT_BYTES = 2**29  # kernel features that take more are computed again on each pass


class KernelRidge:
    def __init__(
        self,
        features: Tensor,
        *,
        teachers: Tensor,
        classes: int,
        landmarks: int,
        generator: torch.Generator,
    ) -> None:
        """`teachers[i]` is the row whose target stands for i and its copies, or -1 for none."""
        self.features, self.classes, self.device = features, classes, teachers.device
        count, self.teachers = len(features), teachers.clamp(min=0)
        self.taught = teachers >= 0
        self.teaches = (teachers == torch.arange(count, device=self.device)).float()[:, None]
        shuffled = self.teaches[:, 0].nonzero()[:, 0]
        shuffled = shuffled[torch.randperm(len(shuffled), generator=generator)]
        size = min(2048, 2**22 // classes)
        self.chunks = [slice(start, start + size) for start in range(0, count, size)]
        self.sample = shuffled[: 2 * size]
        self._origin = self._rows(self.sample).mean(0)
        self.landmarks = self._unit(shuffled[:landmarks])
        self._centre: Tensor | float = 0.0
        self._centre = self._expand(self.sample).mean(0)
        self._centre[-1] = 0  # the constant stays
        self._kept: dict[int, Tensor] = {}

        self.spectrum, self.basis = self._diagonalise()
        # The last penalty gives the coarse fit: little more than each class's mean.
        penalties = torch.tensor([*_PENALTIES, len(shuffled) / 100], device=self.device)
        self.shrink = 1 / (self.spectrum[:, None] + penalties)
        leverage = [(rows @ self.basis).square_() @ self.shrink for _, rows in self._expanded()]
        self.leverage = (torch.cat(leverage) * self.teaches).clamp_(max=0.99)
        self._rotated_sample = self._expand(self.sample) @ self.basis

    def held_out(self, beliefs: Beliefs) -> Iterator[tuple[slice, Tensor, Tensor]]:
        """For each chunk of rows, [n, C] scores of a fine and a coarse fit, about 1 for a class's
        typical member and 0 for other images."""
        candidates = torch.as_tensor(beliefs.candidates, device=self.device)
        probabilities = torch.as_tensor(beliefs.probabilities, device=self.device)

        def targets(rows: Tensor | slice) -> Tensor:
            some = probabilities[rows]
            return some.new_zeros(len(some), self.classes).scatter_add_(1, candidates[rows], some)

        moments = torch.zeros(len(self.basis), self.classes, device=self.device)
        sizes = torch.zeros(2 + len(_PENALTIES), self.classes, device=self.device)
        for chunk, rows in self._expanded():
            dense = targets(chunk) * self.teaches[chunk]
            moments.addmm_(rows.T, dense)
            sizes[-1] += dense.sum(0)
            sizes[:-1].addmm_(self.leverage[chunk].T, dense.square())
        moments = self.basis.T @ moments

        own = targets(self.sample)

        def on_sample(penalty: int) -> Tensor:
            fitted = self._rotated_sample @ (moments * self.shrink[:, penalty, None])
            return _without(own, fitted, self.leverage[self.sample, penalty, None])

        fine = min(range(len(_PENALTIES)), key=lambda p: float((on_sample(p) - own).square().sum()))
        fits = []
        for penalty in (fine, len(_PENALTIES)):
            weights = moments * self.shrink[:, penalty, None]
            typical = ((moments * weights).sum(0) - sizes[penalty] + 1) / (sizes[-1] + 1)
            fits.append((self.basis @ weights, _lift(typical, on_sample(penalty)), penalty))

        for chunk, rows in self._expanded():
            teachers = self.teachers[chunk]
            own = targets(teachers)
            leverage = self.leverage[teachers] * self.taught[chunk, None]
            first, second = (_without(own, rows @ w, leverage[:, p, None]) * s for w, s, p in fits)
            yield chunk, first, second

    def _diagonalise(self) -> tuple[Tensor, Tensor]:
        """A basis in which the penalty is the identity and the Gram matrix is diagonal."""
        gram: Tensor = torch.zeros((), device=self.device)
        for chunk, rows in self._expanded():
            gram = gram + rows.T @ (rows * self.teaches[chunk])
        exact = self.device if self.device.type == "cuda" else "cpu"  # MPS has no float64
        gram, landmarks = gram.to(exact).double(), self.landmarks.to(exact).double()
        count = len(landmarks)
        penalty = torch.eye(len(gram), dtype=gram.dtype, device=exact)
        penalty[:count, :count] = _kernel(landmarks, landmarks) + 0.01 * penalty[:count, :count]
        root = torch.linalg.cholesky(penalty)
        whiten = torch.linalg.solve_triangular(root, torch.eye(len(root)).to(root), upper=False)
        spectrum, rotation = torch.linalg.eigh(whiten @ gram @ whiten.T)
        basis = whiten.T @ rotation
        return spectrum.clamp(min=0).float().to(self.device), basis.float().to(self.device)

    def _unit(self, rows: Tensor | slice) -> Tensor:
        return normalize(self._rows(rows) - self._origin)

    def _rows(self, rows: Tensor | slice) -> Tensor:
        rows = rows.to(self.features.device) if isinstance(rows, Tensor) else rows
        return self.features[rows].to(self.device).float()

    def _expand(self, rows: Tensor | slice) -> Tensor:
        unit = self._unit(rows)
        linear = unit[:, :_WIDEST_LINEAR_PART] / 2
        parts = [_kernel(unit, self.landmarks), linear, unit.new_ones(len(unit), 1)]
        return torch.cat(parts, 1).sub_(self._centre)

    def _expanded(self) -> Iterator[tuple[slice, Tensor]]:
        for number, chunk in enumerate(self.chunks):
            if (rows := self._kept.get(number)) is None:
                rows = self._expand(chunk)
                if len(self.features) * rows[0].nbytes <= _KEPT_BYTES:
                    self._kept[number] = rows
            yield chunk, rows


def _lift(typical: Tensor, scores: Tensor) -> Tensor:
    """A factor for each class. Shrinkage mutes rare classes most, so each is lifted until its
    `typical` member scores as others do, unless its chance scores would then stand out."""
    half = typical.clamp(min=0.02).rsqrt()
    chance = (scores - scores.median(0).values).abs().median(0).values + 1e-6
    bearable = (chance * half).quantile(0.5) / chance
    scale = bearable.clamp(half, half.square() / half.min())
    return scale / (scores * scale).amax(1).mean().clamp(min=1e-3)


def _kernel(unit: Tensor, landmarks: Tensor) -> Tensor:
    return (unit @ landmarks.T).sub_(1).mul_(_KERNEL_SHARPNESS).exp_()


def _without(own: Tensor, fitted: Tensor, leverage: Tensor) -> Tensor:
    """What the fit would have predicted without the target `own`."""
    return (fitted - leverage * own) / (1 - leverage)
