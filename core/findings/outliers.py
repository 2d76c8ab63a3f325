"""Training images that are far from all the rest."""

import numpy as np

from o2utui.core.data.dataset import UNLABELLED
from o2utui.core.findings.neighbours import Neighbours

_FEWEST_IMAGES = 20
_DEVIATIONS = 3
_TIMES_THE_MEDIAN = 1.5


def find_outliers(neighbours: Neighbours, labels: np.ndarray) -> list[tuple[int, float]]:
    """Entries and their scores, farthest first: at most 50, or 1 in 500 of a large dataset.

    Distance is to a late neighbour, so that a batch of strays cannot vouch for each other, but
    to an earlier one in a small class, which would otherwise be listed whole.
    """
    entries = neighbours.of[neighbours.of < len(labels)]
    if len(entries) < _FEWEST_IMAGES:
        return []
    given = labels[entries]
    _, group, sizes = np.unique(given, return_inverse=True, return_counts=True)
    company = np.where(given == UNLABELLED, len(entries), sizes[group])
    rank = np.minimum(company // 2, neighbours.distance.shape[1] - 1)
    distance = neighbours.distance[np.arange(len(entries)), rank]

    low, median, high = np.quantile(distance, [0.25, 0.5, 0.75])
    deviation = (high - low) / 1.349  # the standard deviation, were they normal
    far = np.flatnonzero(
        distance > max(median + _DEVIATIONS * deviation, _TIMES_THE_MEDIAN * median, 1e-4)
    )
    far = far[np.argsort(-distance[far], kind="stable")][: max(50, len(entries) // 500)]
    return list(zip(entries[far].tolist(), (1 - median / distance[far]).tolist(), strict=True))
