"""Links between entries that show one picture."""

from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np

from o2utui.findings.confirm import Comparer
from o2utui.findings.entries import Entries, blocks
from o2utui.findings.neighbours import Neighbours

_CANDIDATES_AN_ENTRY = 3
_SHORTEST_ROUND = 256
_BARREN = 0.005  # a round with a smaller share of copies found about nothing


class Link(NamedTuple):
    first: int  # the lower entry, so a training image if either is
    second: int
    score: float


def originals(entries: Entries) -> np.ndarray:
    """For each entry, the first with the same content."""
    everything = np.arange(len(entries))
    # The sum wraps around, so that equal embeddings give equal numbers whatever their row.
    mix = np.random.default_rng(0).integers(2**64, size=entries.width, dtype=np.uint64)
    hashes = [entries.vectors(some).view(np.uint32) @ mix for some in blocks(everything)]
    _, same, counts = np.unique(np.concatenate(hashes), return_inverse=True, return_counts=True)
    repeated = np.flatnonzero(counts[same] > 1)
    # Different pictures can share an embedding: every blank one does, once standardised.
    keys = entries.digests(repeated.tolist()) if entries.has_images else same[repeated].tolist()
    everything[repeated] = repeated[first_equal(keys)]
    return everything


def first_equal(keys: Iterable[Hashable]) -> list[int]:
    first: dict[Hashable, int] = {}
    return [first.setdefault(key, position) for position, key in enumerate(keys)]


def link(
    entries: Entries,
    neighbours: Neighbours,
    pool: Executor,
    progress: Callable[[float], None],
    first: int = 0,
) -> list[Link]:
    """The altered copies among the nearest neighbours of the positions from `first` on."""
    pairs, distance = _candidates(neighbours, first)
    if entries.has_images:
        return _link_by_pixels(entries, neighbours, pairs, pool, progress)
    return _link_by_vectors(entries, neighbours, pairs, distance)


def _link_by_pixels(
    entries: Entries,
    neighbours: Neighbours,
    pairs: np.ndarray,
    pool: Executor,
    progress: Callable[[float], None],
) -> list[Link]:
    """Compare the likeliest pairs first, and stop once two rounds running find about nothing."""
    of, nearest, _ = neighbours
    comparer = Comparer(entries, pool)
    links: list[Link] = []
    barren_rounds = 0
    rounds = blocks(pairs, max(_SHORTEST_ROUND, len(of) // 200))
    for done, some in enumerate(rounds, 1):
        scores = comparer.confirm(of[some], look_alikes=of[nearest[some, -1]])
        links += _links(of[some], scores)
        barren_rounds = barren_rounds + 1 if (scores > 0).mean() < _BARREN else 0
        progress(done / len(rounds))
        if barren_rounds == 2:
            break
    return links


def _link_by_vectors(
    entries: Entries, neighbours: Neighbours, pairs: np.ndarray, distance: np.ndarray
) -> list[Link]:
    """With no pixels to look at, only vectors that differ by little more than rounding count."""
    typical = np.median(neighbours.distance[:, -1])
    # In few dimensions, unrelated points fall close together by chance: allow less there.
    share = min(0.05, (1e-4 / len(neighbours.of)) ** (1 / entries.width))
    tolerance = min(1e-4, share**2 * typical)
    links: list[Link] = []
    for some in blocks(neighbours.of[pairs[distance < tolerance + 1e-6]]):
        wanted, where = np.unique(some, return_inverse=True)
        a, b = entries.vectors(wanted)[where.reshape(-1, 2).T]
        close = ((a - b) ** 2).sum(1) < 2 * tolerance * (a * b).sum(1)
        links += _links(some, close * 0.99)
    return links


def _candidates(neighbours: Neighbours, first: int) -> tuple[np.ndarray, np.ndarray]:
    """Pairs [P, 2] of positions and their distances, closest for their neighbourhood first."""
    of, nearest, distance = neighbours
    others = nearest[first:, :_CANDIDATES_AN_ENTRY]
    own = np.arange(first, len(of))[:, None]
    keys = np.minimum(own, others) * len(of) + np.maximum(own, others)
    keys, source = np.unique(keys, return_index=True)
    pairs = np.stack(np.divmod(keys, len(of)), axis=1)
    apart = distance[first:, :_CANDIDATES_AN_ENTRY].ravel()[source]
    # The median keeps a crowd of copies, whose whole neighbourhood is close, near the front.
    spread = distance[:, distance.shape[1] // 2].clip(max=2)
    order = np.argsort(apart / (spread[pairs].mean(1) + np.median(spread) + 1e-12), kind="stable")
    return pairs[order], apart[order]


def _links(pairs: np.ndarray, scores: np.ndarray) -> list[Link]:
    found = scores > 0
    return list(map(Link, *pairs[found].T.tolist(), scores[found].tolist()))
