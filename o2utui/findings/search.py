"""The whole search: neighbours, then copies, then outliers."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from o2utui.core.dataset import Split
from o2utui.findings import copies, grouping
from o2utui.findings.copies import Link
from o2utui.findings.entries import Entries
from o2utui.findings.finding import Finding
from o2utui.findings.neighbours import find_neighbours
from o2utui.findings.outliers import find_outliers


@dataclass(frozen=True)
class Findings:
    groups: np.ndarray  # int64 [N] below N: copies of one training image share a number
    # Duplicates (those whose labels differ first), leaks, outliers. None if nothing was searched.
    rows: list[Finding] | None = None
    error: str | None = None  # why the search failed


def search(train: Split, held_out: Sequence[Split], progress: Callable[[float], None]) -> Findings:
    """Every split has `embeddings`, and `images` too unless the user gave only embeddings."""
    entries = Entries(train, held_out)
    original = copies.originals(entries)
    distinct = np.flatnonzero(original == np.arange(len(entries)))
    near: list[Link] = []
    outliers: list[tuple[int, float]] = []
    if len(distinct) > 1:
        # The matrices are small: one to a thread is faster than all threads on each.
        threads = min(8, os.cpu_count() or 1)
        with threadpool_limits(1, "blas"), ThreadPoolExecutor(threads) as pool:
            neighbours = find_neighbours(entries, distinct, pool, lambda done: progress(done / 2))
            if entries.has_images:
                near = copies.link_by_pixels(
                    entries, neighbours, pool, lambda done: progress(0.5 + done / 2)
                )
            else:
                near = copies.link_by_vectors(entries, neighbours)
            outliers = find_outliers(entries, neighbours, train.labels, pool)

    pairs, groups = grouping.group(train, entries.ids, original, near)
    lone = [Finding("outlier", train.ids[entry], "", score) for entry, score in outliers]
    progress(1.0)
    return Findings(groups, pairs + lone)
