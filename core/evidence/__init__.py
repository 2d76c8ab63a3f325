"""Held-out evidence on every label, without being told the noise rate. See docs/methods.md."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from o2utui.core.dataset import UNLABELLED
from o2utui.core.evidence.hidden_errors import resemblance, sharpened
from o2utui.core.evidence.noise_model import Candidates, NoiseModel
from o2utui.core.evidence.ridge import KernelRidge
from o2utui.core.ranking import Beliefs
from o2utui.core.settings import Evidence

CANDIDATES = 8
_DENSE_SCORES = 2**21  # held whole, for `resemblance`


def weigh(
    features: Tensor,
    given: np.ndarray,
    *,
    trusted: np.ndarray,
    groups: np.ndarray,
    classes: int,
    settings: Evidence,
    seed: int,
    device: torch.device,
    progress: Callable[[float], None],
) -> Beliefs:
    """`trusted` is a known true class or UNLABELLED. Copies share a number in `groups`."""
    labels = np.where(trusted != UNLABELLED, trusted, given)
    labelled, known = np.flatnonzero(given != UNLABELLED), np.flatnonzero(trusted != UNLABELLED)
    ridge = KernelRidge(
        features,
        teachers=torch.tensor(_teachers(groups, labels, trusted), device=device),
        classes=classes,
        landmarks=settings.landmarks,
        generator=torch.Generator().manual_seed(seed),
    )
    shuffled = np.random.default_rng(seed).permutation(len(labelled))
    dense = np.sort(shuffled[: min(_DENSE_SCORES // classes, 30_000)])
    beliefs = Beliefs(labels.clip(0)[:, None], np.ones((len(labels), 1), np.float32))

    def refine(beliefs: Beliefs) -> Beliefs:
        everyone, fine, coarse = _candidates(ridge, beliefs, given, labelled[dense])
        judged = everyone
        if len(labelled) < len(given):
            judged = Candidates(everyone.classes[labelled], everyone.signals[labelled], classes)
        model = NoiseModel(judged, settings.transitions, seed)
        posterior, weights = model.fit()
        if settings.sharpen:
            wrong = 1 - posterior[:, 0]
            disagreements = int((judged.signals[:, :-1, 0].argmax(1) > 0).sum())
            explained = np.count_nonzero(wrong > 0.5) / max(disagreements, 1)
            alike = resemblance(fine, coarse, given[labelled[dense]], wrong[dense])
            posterior, weights = model.fit(sharpened(weights, alike, explained))

        beliefs = Beliefs(everyone.classes, everyone.probabilities(weights, slice(None))[:, :-1])
        beliefs.probabilities[labelled] = posterior
        pin(beliefs, known, trusted[known])
        return beliefs

    for done in range(settings.rounds):
        progress((done + 1) / (settings.rounds + 1))
        beliefs = refine(beliefs)
    return beliefs


def shortlist(scores: Tensor, given: Tensor) -> Tensor:
    """The given label, then the best-scoring other classes."""
    own = torch.arange(scores.shape[1], device=scores.device) == given[:, None]
    return scores.masked_fill(own, torch.inf).topk(min(CANDIDATES, scores.shape[1])).indices


def pin(beliefs: Beliefs, rows: np.ndarray, labels: np.ndarray) -> None:
    """Make `labels` certain for `rows`, in place."""
    absent = (beliefs.candidates[rows] != labels[:, None]).all(1)
    beliefs.candidates[rows[absent], -1] = labels[absent]
    beliefs.probabilities[rows] = beliefs.candidates[rows] == labels[:, None]


def _teachers(groups: np.ndarray, labels: np.ndarray, trusted: np.ndarray) -> np.ndarray:
    """One labelled member of each group, a trusted one if there is any."""
    usable = np.flatnonzero(labels != UNLABELLED)
    usable = usable[np.argsort(trusted[usable] == UNLABELLED, kind="stable")]
    numbers, first = np.unique(groups[usable], return_index=True)
    teacher = np.full(groups.max() + 1, -1)
    teacher[numbers] = usable[first]
    return teacher[groups]


def _candidates(
    ridge: KernelRidge, beliefs: Beliefs, given: np.ndarray, dense: np.ndarray
) -> tuple[Candidates, np.ndarray, np.ndarray]:
    """Everyone's shortlist with its signals, and both fits' whole scores for the rows `dense`."""
    width = min(CANDIDATES, ridge.classes)
    classes = np.empty((len(given), width), np.int64)
    signals = np.empty((len(given), width + 1, 3), np.float32)
    labels, wanted = torch.tensor(given, device=ridge.device), np.zeros(len(given), bool)
    wanted[dense], whole = True, []
    for chunk, fine, coarse in ridge.held_out(beliefs):
        chosen = shortlist(fine + 0.3 * coarse, labels[chunk])
        classes[chunk] = chosen.cpu().numpy()
        # Scores are near probabilities, so their soft logarithm tells unlikely from impossible.
        for number, signal in enumerate((2 * fine, _soft_log(fine), _soft_log(coarse))):
            listed = signal.gather(1, chosen)
            rest = (signal.sum(1) - listed.sum(1)) / max(ridge.classes - width, 1)
            signals[chunk, :, number] = torch.column_stack([listed, rest]).cpu().numpy()
        rows = torch.tensor(wanted[chunk], device=ridge.device)
        whole.append(torch.stack([fine[rows], coarse[rows]]).cpu().numpy())
    fine_scores, coarse_scores = np.concatenate(whole, 1)
    return Candidates(classes, signals, ridge.classes), fine_scores, coarse_scores


def _soft_log(scores: Tensor) -> Tensor:
    """asinh(10 x), spelled out because torch's own is not vectorised."""
    scaled = 10 * scores
    return (scaled.abs() + scaled.square().add_(1).sqrt_()).log_().copysign_(scaled)
