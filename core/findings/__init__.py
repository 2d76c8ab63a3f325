"""Duplicates, leaks and outliers. See docs/findings.md."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from o2utui.core.data.dataset import Split
from o2utui.core.ranking import Finding


@dataclass(frozen=True)
class Checks:
    findings: list[Finding]
    groups: np.ndarray  # int64 [N] below N: copies of one image share a number


def check(train: Split, held_out: Sequence[Split], progress: Callable[[float], None]) -> Checks:
    """Every split has `embeddings`, and `images` too unless the user gave only embeddings."""
    assert train.embeddings is not None
    first: dict[int, int] = {}
    groups = np.array(
        [first.setdefault(hash(row.tobytes()), i) for i, row in enumerate(train.embeddings)]
    )
    findings = [
        Finding("duplicate", train.ids[i], train.ids[g], 1.0)
        for i, g in enumerate(groups)
        if i != g
    ]
    for split in held_out:
        assert split.embeddings is not None
        for name, row in zip(split.ids, split.embeddings, strict=True):
            if (i := first.get(hash(row.tobytes()))) is not None:
                findings.append(Finding("leak", train.ids[i], name, 1.0))
    progress(1.0)
    return Checks(findings, groups)
