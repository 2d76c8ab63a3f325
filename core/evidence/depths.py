"""How much each depth of the backbone counts, for one dataset."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from o2utui.core.evidence.ridge import kernel

_TILTS = (0, -2, 2, 5, 12)  # a part at depth d, from 0 to 1, weighs exp(tilt * d)
_LEAD = 0.01  # what each unit of tilt must gain, as a share of the error
_SAMPLE, _A_CLASS = 1200, 30


def sample_rows(labels: np.ndarray, groups: np.ndarray, seed: int) -> np.ndarray:
    """One labelled image of a group at most, and only as many classes as can be learnt from."""
    random = np.random.default_rng(seed)
    rows = random.permutation(np.flatnonzero(labels >= 0))
    rows = rows[np.sort(np.unique(groups[rows], return_index=True)[1])]
    place = random.permutation(labels.max() + 1)[labels[rows]]
    enough = np.sort(place)[:_SAMPLE][-1]
    return rows[place <= max(enough, _SAMPLE // _A_CLASS)][:_SAMPLE]


def weigh_depths(
    parts: Sequence[Tensor], depths: Sequence[float], labels: np.ndarray
) -> np.ndarray:
    """A weight for each of `parts`, the scaled features [n, width] of a sample. They sum to 1.

    Each mix is judged by its leave-one-out fit to the classes that all mixes predict together.
    The labels themselves would favour whichever features err as people do.
    """
    products = torch.stack([part @ part.T for part in parts])
    mixes = (torch.tensor(_TILTS)[:, None] * torch.tensor(depths)).softmax(1)
    inverses = []
    for mix in mixes:
        product = torch.einsum("p,pij->ij", mix, products)
        lengths = product.diag().clamp(min=1e-12).sqrt()
        similarity = kernel(product / lengths / lengths[:, None]) + torch.eye(len(labels))
        inverses.append(torch.cholesky_inverse(torch.linalg.cholesky(similarity)))

    def residuals(classes: Tensor) -> tuple[Tensor, Tensor]:
        targets = torch.nn.functional.one_hot(classes).float()
        centred = targets - targets.mean(0)
        return targets, torch.stack([each @ centred / each.diag()[:, None] for each in inverses])

    targets, misses = residuals(torch.tensor(np.unique(labels, return_inverse=True)[1]))
    errors = residuals((targets - misses.mean(0)).argmax(1))[1].square().sum((1, 2))
    return mixes[(errors * (1 + _LEAD * torch.tensor(_TILTS).abs().clamp(max=5))).argmin()].numpy()
