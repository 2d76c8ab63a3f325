"""Kernel ridge regression, whose predictions without a group of images have a closed form.

Every image is judged by a classifier that saw all labels but its own group's, for the price of a
single fit. Landmarks (Nyström) keep the cost linear in the number of images.
"""

from collections.abc import Callable, Iterator
from itertools import starmap
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from o2utui.core.ranking import Beliefs

_PENALTIES = (0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300)
_KEPT_BYTES = 2**29  # kernel features that take more are computed again on each pass


Directions = Callable[[Tensor], Tensor]  # row numbers -> their features, of unit length


class Scores(NamedTuple):
    """[n, C] each. `fine` and `coarse` are about 1 for a class's typical member, else 0."""

    fine: Tensor
    coarse: Tensor  # from little more than each class's mean
    plain: Tensor  # `fine` before rare classes are lifted: near probabilities


def kernel(cosines: Tensor) -> Tensor:
    return (2 * (cosines - 1)).exp_().add_(cosines, alpha=0.25)


class KernelRidge:
    def __init__(
        self,
        directions: Directions,
        *,
        groups: np.ndarray,
        weights: Tensor,
        classes: int,
        landmarks: int,
        generator: torch.Generator,
    ) -> None:
        """`groups` and `weights` are [N]. A row of weight 0 teaches nothing."""
        self.directions, self.weights, self.classes = directions, weights, classes
        self.device, size = weights.device, min(2048, 2**22 // classes)
        self._block_size = size
        self.blocks = [block.to(self.device) for block in _blocks(groups, size)]
        # Exponential races draw in proportion to weight, so that copies do not crowd the landmarks.
        races = (
            torch.empty(len(weights)).exponential_(generator=generator).to(self.device) / weights
        )
        drawn = races.argsort()[: min(landmarks, int(weights.count_nonzero()))]
        self.landmarks = directions(drawn)
        among = kernel(_exact(self.landmarks) @ _exact(self.landmarks).T)
        self._centre, self._kept = among.mean(0).float().to(self.device), dict[int, Tensor]()

        spectrum, self.basis = self._diagonalise(among)
        # The last penalty gives the coarse fit.
        penalties = torch.tensor([*_PENALTIES, weights.sum() / 100], device=self.device)
        self.shrink = 1 / (spectrum[:, None] + penalties)
        self.leverage = weights.new_empty(len(weights), len(penalties))
        # About `2 * size` rows in whole groups, to choose the penalty on.
        self._sample: list[tuple[Tensor, Tensor]] = []
        for block, rows in self._expanded():
            rotated = rows @ self.basis
            self.leverage[block] = rotated.square() @ self.shrink * weights[block, None]
            count = int(len(block) * 2 * size / len(weights) + torch.rand((), generator=generator))
            if count or not self._sample:
                self._sample.append((block[: count or 1], rotated[: count or 1].clone()))

    def fit(self, beliefs: Beliefs) -> Iterator[tuple[Tensor, Scores]]:
        """Then yields some whole groups' rows at a time, scored with their own group left out."""
        candidates = torch.as_tensor(beliefs.candidates, device=self.device)
        probabilities = torch.as_tensor(beliefs.probabilities, device=self.device)

        def targets(block: Tensor) -> Tensor:
            dense = probabilities.new_zeros(*block.shape, self.classes)
            return dense.scatter_add_(2, candidates[block], probabilities[block])

        moments = torch.zeros(len(self.basis), self.classes, device=self.device)
        sizes, selves = moments[0].clone(), moments.new_zeros(self.shrink.shape[1], self.classes)
        for block, rows in self._expanded():
            weighted = targets(block) * self.weights[block, None]
            moments.addmm_(rows.flatten(0, 1).T, weighted.flatten(0, 1))
            sizes += weighted.sum((0, 1))
            selves.addmm_(
                self.leverage[block.flatten()].T, (weighted * targets(block)).flatten(0, 1)
            )
        moments = self.basis.T @ moments

        def on_sample(penalty: int) -> Tensor:
            solution = moments * self.shrink[:, penalty, None]
            return torch.cat(
                [
                    self._without(block, rotated, targets(block), rotated @ solution, penalty)
                    for block, rotated in self._sample
                ]
            )

        own = torch.cat([targets(block).flatten(0, 1) for block, _ in self._sample])
        weights = torch.cat([self.weights[block].flatten() for block, _ in self._sample])
        fine = min(
            range(len(_PENALTIES)),
            key=lambda p: float(weights @ (on_sample(p) - own).square().sum(1)),
        )
        self._fits = []
        for penalty in (fine, -1):
            solution = moments * self.shrink[:, penalty, None]
            typical = ((moments * solution).sum(0) - selves[penalty] + 1) / (sizes + 1)
            self._fits.append((self.basis @ solution, _lift(typical, on_sample(penalty)), penalty))

        def held_out(block: Tensor, rows: Tensor) -> tuple[Tensor, Scores]:
            # Groups of one need only their leverage, which saves the largest product.
            rotated, own = rows @ self.basis if block.shape[1] > 1 else rows, targets(block)
            fits = [self._without(block, rotated, own, rows @ w, p) for w, _, p in self._fits]
            return block.flatten(), self._lifted(*fits)

        return starmap(held_out, self._expanded())

    def predict(
        self, directions: Directions, groups: np.ndarray
    ) -> Iterator[tuple[Tensor, Scores]]:
        """As `fit` yields, by the last fit, for images that it did not see."""
        for block in _blocks(groups, self._block_size):
            rows = self._expand(directions, block.flatten())
            yield block.flatten(), self._lifted(*(rows @ w for w, _, _ in self._fits))

    def _lifted(self, fine: Tensor, coarse: Tensor) -> Scores:
        (_, fine_lift, _), (_, coarse_lift, _) = self._fits
        return Scores(fine * fine_lift, coarse * coarse_lift, fine)

    def _without(
        self, block: Tensor, rotated: Tensor, own: Tensor, fitted: Tensor, penalty: int
    ) -> Tensor:
        """What the fit would have predicted without each group g: y - (I - H_gg)^-1 (y - fit)."""
        residual, size = own - fitted, block.shape[1]
        if size == 1:
            residual /= (1 - self.leverage[block, penalty, None]).clamp(min=0.01)
            return (own - residual).flatten(0, 1)
        # In float64, since I - H is nearly singular where a group stands alone.
        if len(block) > 1 or size <= len(self.basis):
            hat = (
                _exact(rotated * self.shrink[:, penalty])
                @ _exact(rotated * self.weights[block, None]).mT
            )
            residual = torch.linalg.solve(torch.eye(size).to(hat) - hat, _exact(residual))
            return (own - residual.float().to(self.device)).flatten(0, 1)
        # By Woodbury's identity, a large group needs no matrix of its own size.
        system = torch.diag(1 / _exact(self.shrink[:, penalty]))
        moments = system.new_zeros(len(system), self.classes)
        for some in torch.arange(size).split(self._block_size):
            rows = _exact(rotated[0, some])
            weighted = rows.T * _exact(self.weights[block[0, some]])
            system, moments = (
                system - weighted @ rows,
                moments + weighted @ _exact(residual[0, some]),
            )
        return fitted[0] - rotated[0] @ torch.linalg.solve(system, moments).float().to(self.device)

    def _diagonalise(self, among: Tensor) -> tuple[Tensor, Tensor]:
        """A basis in which the penalty is the identity and the Gram matrix is diagonal."""
        gram = torch.zeros(len(among) + 1, len(among) + 1, device=self.device)
        for block, rows in self._expanded():
            gram.addmm_(rows.flatten(0, 1).T, (rows * self.weights[block, None]).flatten(0, 1))
        penalty = torch.block_diag(among, among.new_ones(1, 1))
        identity = torch.eye(len(gram)).to(penalty)
        root = torch.linalg.cholesky(penalty + 0.01 * identity)
        whiten = torch.linalg.solve_triangular(root, identity, upper=False)
        spectrum, rotation = torch.linalg.eigh(whiten @ _exact(gram) @ whiten.T)
        basis = whiten.T @ rotation
        return spectrum.clamp(min=0).float().to(self.device), basis.float().to(self.device)

    def _expand(self, directions: Directions, rows: Tensor) -> Tensor:
        cosines = [directions(some) @ self.landmarks.T for some in rows.split(self._block_size)]
        return pad(kernel(torch.cat(cosines)).sub_(self._centre), (0, 1), value=1)

    def _expanded(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Each block [G, n] with its kernel features [G, n, landmarks + 1]."""
        for number, block in enumerate(self.blocks):
            if (rows := self._kept.get(number)) is None:
                rows = self._expand(self.directions, block.flatten()).unflatten(0, block.shape)
                if len(self.weights) * rows[0, 0].nbytes <= _KEPT_BYTES:
                    self._kept[number] = rows
            yield block, rows


def _exact(tensor: Tensor) -> Tensor:
    return (tensor.cpu() if tensor.is_mps else tensor).double()  # MPS has no float64


def _blocks(groups: np.ndarray, most: int) -> Iterator[Tensor]:
    """Rows as [G, n]: G groups of one size n, and up to `most` rows unless one group is more."""
    sizes = np.bincount(groups)[groups]
    order = np.lexsort((groups, sizes))
    for size, start, count in zip(
        *np.unique(sizes[order], return_index=True, return_counts=True), strict=True
    ):
        yield from (
            torch.from_numpy(order[start : start + count])
            .view(-1, size)
            .split(max(int(most // size), 1))
        )


def _lift(typical: Tensor, scores: Tensor) -> Tensor:
    """A factor for each class. Shrinkage mutes rare classes most, so each is lifted until its
    `typical` member scores as others do, unless its chance scores would then stand out."""
    half = typical.clamp(min=0.02).rsqrt()
    chance = (scores - scores.median(0).values).abs().median(0).values + 1e-6
    bearable = (chance * half).quantile(0.5) / chance
    scale = bearable.clamp(half, half.square() / half.min())
    return scale / (scores * scale).amax(1).mean().clamp(min=1e-3)
