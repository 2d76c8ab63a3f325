"""Images that belong together without being copies: video frames, crops, turned views.

Two are related if they lie much closer to each other than either does to its hundredth neighbour.
Too large a group costs little, so this is far looser than the search for duplicates.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.utils.extmath import randomized_svd
from threadpoolctl import threadpool_limits

from o2utui.core.dataset import Groups, Split
from o2utui.findings.entries import Entries, blocks
from o2utui.findings.neighbours import find_neighbours

Vectors = Callable[[np.ndarray], np.ndarray]  # rows -> [n, D], centred

_FEWEST_IMAGES = 32
_WIDTH = 128
_BACKGROUND = 100  # the rank of the neighbour that stands for unrelated images
_NEAR = 0.65  # of the distance at which chance puts the nearest neighbour
# A chain of look-alikes grows past this many, and is cut by asking for closer links.
_LARGEST_LOOSE = 64


def find_groups(
    split: Split, copies: np.ndarray, vectors: Vectors | None, progress: Callable[[float], None]
) -> Groups:
    """Without `vectors` nothing is inferred. Inferred links never join two named groups."""
    everyone, related = np.arange(len(copies)), copies
    distinct = np.sort(np.unique(copies, return_index=True)[1])
    if vectors and len(distinct) >= _FEWEST_IMAGES:
        first, second, closeness = _links(_whitened(vectors, distinct), progress)
        if split.groups is not None:
            closeness[split.groups[distinct[first]] != split.groups[distinct[second]]] = np.inf
        inferred = everyone.copy()
        inferred[distinct] = distinct[_cut_chains(first, second, closeness, split.labels[distinct])]
        related = _joined(copies, inferred)
    if split.groups is None:
        return Groups(copies, related)
    named = np.where(split.groups < 0, split.groups.max() + 1 + everyone, split.groups)
    return Groups(copies, related, _joined(related, named))


def _whitened(vectors: Vectors, rows: np.ndarray) -> np.ndarray:
    """Unit vectors in which what sets one picture apart counts as much as what sets a class."""
    sample = vectors(rows[:: len(rows) // 2048 + 1])
    _, spread, axes = randomized_svd(sample, min(_WIDTH, len(rows) // 8), n_iter=2, random_state=0)
    axes = axes.T / (spread + 1e-4 * spread[0] + 1e-30)
    white = np.concatenate([vectors(some) @ axes for some in blocks(rows)])
    return white / np.linalg.norm(white, axis=1, keepdims=True).clip(1e-30)


def _links(white: np.ndarray, progress: Callable[[float], None]) -> tuple[np.ndarray, ...]:
    """Pairs of rows, and their distance as a share of the most that makes them related."""
    count, rank = len(white), min(_BACKGROUND, len(white) // 8)
    step = max(rank // 8, count // 4096, 1)  # an even sample has the same neighbour at a lower rank
    others = white[np.random.default_rng(0).permutation(count)[::step]]
    place = max(rank // step, 2)

    def background(some: np.ndarray) -> np.ndarray:
        return np.partition(1 - some @ others.T, place)[:, place].clip(1e-6)

    entries = Entries(Split(ids=[""] * count, labels=np.zeros(count), embeddings=white), [])
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        _, nearest, distance = find_neighbours(entries, np.arange(count), pool, progress)
        far = np.concatenate(list(pool.map(background, blocks(white, 1024))))
    # In few dimensions, chance alone puts the nearest neighbour much closer than the hundredth.
    closeness = (
        distance / np.sqrt(far[:, None] * far[nearest]) / (_NEAR * rank ** (-2 / white.shape[1]))
    )
    first, slot = np.nonzero(closeness < 1)
    return first, nearest[first, slot], closeness[first, slot]


def _cut_chains(
    first: np.ndarray, second: np.ndarray, closeness: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """Each row's group, as its lowest row. Half a class or more is a class, and not a group."""
    count, labels = len(labels), labels + 1
    groups, undecided = np.arange(count), np.ones(count, bool)
    for limit in (1, 0.9, 0.8, 0.7, 0.6, 0.5, 0.35, 0.2):
        kept = (closeness < limit) & undecided[first]
        found = _components(first[kept], second[kept], count)
        _, claim, sizes = np.unique(
            found * (labels.max() + 1) + labels, return_inverse=True, return_counts=True
        )
        too_large = (
            (sizes[claim] > np.bincount(labels)[labels] / 2) & (sizes[claim] > 1) & (labels > 0)
        )
        too_large |= (np.bincount(found)[found] > _LARGEST_LOOSE) & (limit > 0.5)
        settled = undecided & ~np.isin(found, found[too_large])
        groups[settled], undecided[settled] = found[settled], False
    return groups


def _joined(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The groups that come of being together in either."""
    leaders = [np.unique(each, return_index=True, return_inverse=True) for each in (one, other)]
    second = np.concatenate([lowest[group] for _, lowest, group in leaders])
    return _components(np.tile(np.arange(len(one)), 2), second, len(one))


def _components(first: np.ndarray, second: np.ndarray, count: int) -> np.ndarray:
    graph = coo_array((np.ones(len(first), bool), (first, second)), (count, count))
    numbers = connected_components(graph, directed=False)[1]
    return np.unique(numbers, return_index=True)[1][numbers]
