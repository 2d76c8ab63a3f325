"""Duplicates, leaks and outliers. See docs/findings.md."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from o2utui.core.data.dataset import Split
from o2utui.core.findings import copies, grouping
from o2utui.core.findings.copies import Link
from o2utui.core.findings.entries import Entries
from o2utui.core.findings.neighbours import find_neighbours
from o2utui.core.findings.outliers import find_outliers
from o2utui.core.ranking import Finding


@dataclass(frozen=True)
class Checks:
    findings: list[Finding]  # duplicates (those whose labels differ first), leaks, outliers
    groups: np.ndarray  # int64 [N] below N: copies of one image share a number


def check(train: Split, held_out: Sequence[Split], progress: Callable[[float], None]) -> Checks:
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
    return Checks(pairs + lone, groups)
