"""Each entry's nearest others, by the cosine of their embeddings.

A small dataset is searched exactly. A large one is cut into leaves of similar entries, several
times over, and each leaf is searched exactly, so the work for an entry does not grow with the rest.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from functools import partial
from typing import NamedTuple

import numpy as np

from o2utui.findings.entries import Entries, blocks

_NEIGHBOURS = 24
_EXACT_UP_TO = 4096
_LEAF = 320
_SKETCH_WIDTH = 48


class Neighbours(NamedTuple):
    of: np.ndarray  # [N] entries, ascending
    nearest: np.ndarray  # [N, K] positions in `of`, nearest first
    distance: np.ndarray  # [N, K] one minus the cosine


def find_neighbours(
    entries: Entries,
    of: np.ndarray,
    pool: Executor,
    progress: Callable[[float], None],
    known: Neighbours | None = None,
) -> Neighbours:
    """`of` holds at least two entries.

    If it starts with those of `known`, they keep their neighbours, and the rest get theirs from
    among them alone. One that the forest finds too few for has infinite distances.
    """
    first = len(known.of) if known else 0
    shape = (len(of), min(_NEIGHBOURS, (first or len(of)) - 1))
    found = Neighbours(of, np.zeros(shape, np.int32), np.full(shape, np.inf, np.float32))
    if known:
        found.nearest[:first], found.distance[:first] = known.nearest, known.distance
    search_leaf = partial(_search_leaf, entries, found, first)
    if len(of) <= _EXACT_UP_TO:
        search_leaf(np.zeros(len(of), int), np.arange(len(of)))
        return found
    trees = 8 if entries.has_images else 4  # a crop is harder to find than an equal vector
    forest = pool.map(partial(_grow_tree, _sketch(entries, of, pool)), range(trees))
    for done, leaves in enumerate(forest, 1):
        leaf_of = np.empty(len(of), np.int32)
        for number, leaf in enumerate(leaves):
            leaf_of[leaf] = number
        # A tree's leaves share no entry, so the threads' order changes nothing.
        list(pool.map(partial(search_leaf, leaf_of), leaves))
        progress(done / trees)
    return found


def _search_leaf(
    entries: Entries, found: Neighbours, first: int, leaf_of: np.ndarray, leaf: np.ndarray
) -> None:
    """Merge the neighbours within `leaf` into those already found, for positions from `first`."""
    count, cut = found.nearest.shape[1], np.searchsorted(leaf, first)
    seekers, sought = leaf[cut:], leaf[:cut] if first else leaf
    if not (len(seekers) and len(sought)):
        return
    directions = entries.directions(found.of[leaf])
    within = 1 - directions[cut:] @ directions[: len(sought)].T
    if not first:
        np.fill_diagonal(within, np.inf)
    known = found.nearest[seekers]
    elsewhere = np.where(leaf_of[known] == leaf_of[leaf[0]], np.inf, found.distance[seekers])
    # Non-negative floats sort as their bits do. With the position in the low bits, one plain
    # sort finds the nearest, several times faster than argpartition and argsort.
    distance = np.concatenate([elsewhere, within], axis=1).clip(0)
    position_bits = np.int32(2 ** distance.shape[1].bit_length() - 1)
    keys = distance.view(np.int32) & ~position_bits | np.arange(distance.shape[1], dtype=np.int32)
    keys.sort(axis=1)
    best = keys[:, :count] & position_bits
    earlier = np.take_along_axis(known, best % count, axis=1)
    found.nearest[seekers] = np.where(best < count, earlier, sought[(best - count).clip(0)])
    found.distance[seekers] = np.take_along_axis(distance, best, axis=1)


def _sketch(entries: Entries, of: np.ndarray, pool: Executor) -> np.ndarray:
    """Every direction in a few dimensions that keep most of the variance."""
    sample = entries.directions(of[:: len(of) // 2048])
    sample -= sample.mean(0)
    axes = np.random.default_rng(0).standard_normal((entries.width, _SKETCH_WIDTH), np.float32)
    for _ in range(2):
        axes = np.linalg.qr(sample.T @ (sample @ axes)).Q
    return np.concatenate(list(pool.map(lambda some: entries.directions(some) @ axes, blocks(of))))


def _grow_tree(sketch: np.ndarray, seed: int) -> list[np.ndarray]:
    """Leaves of ascending positions, each up to _LEAF long and at least half that."""
    random = np.random.default_rng(seed)

    def split(rows: np.ndarray) -> Iterator[np.ndarray]:
        leaves = -(-len(rows) // _LEAF)
        if leaves == 1:
            yield rows
            return
        # One step of power iteration: a wide direction, but another one in each tree.
        sample = sketch[random.choice(rows, 64)]
        sample -= sample.mean(0)
        direction = sample.T @ (sample @ (sample[0] - sample[1]))
        along = np.concatenate([sketch.take(some, axis=0) @ direction for some in blocks(rows)])
        cut = len(rows) * (leaves // 2) // leaves
        lower = np.zeros(len(rows), bool)
        lower[np.argpartition(along, cut)[:cut]] = True
        yield from split(rows[lower])
        yield from split(rows[~lower])

    return list(split(np.arange(len(sketch))))
