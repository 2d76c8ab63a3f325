"""Where the flags fall among the classes. Nothing here is as large as classes by classes."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from o2utui.core.ranking import Ranking

_MATRIX_SIDE = 20


@dataclass(frozen=True)
class Confusion:
    names: list[str]
    counts: list[list[int]]  # flagged labels, by given and then by suggested class
    most: int
    total: int  # of `counts`, which may leave classes out


@dataclass(frozen=True)
class ClassErrors:
    name: str
    size: int
    flagged: int
    usually: str | None  # the class most often suggested instead

    @property
    def rate(self) -> float:
        return self.flagged / self.size


def confusion(ranking: Ranking) -> Confusion:
    """Flags by given and suggested class; if not all classes fit, the most confused ones."""
    pairs = _pairs(ranking)
    shown = set(range(len(ranking.classes)))
    if len(shown) > _MATRIX_SIDE:
        shown = set()
        for pair, _ in pairs.most_common():
            if len(shown.union(pair)) <= _MATRIX_SIDE:
                shown.update(pair)
    order = sorted(shown)
    counts = [[pairs[given, suggested] for suggested in order] for given in order]
    names = [ranking.classes[label] for label in order]
    return Confusion(names, counts, max(pairs.values(), default=0), sum(map(sum, counts)))


def class_errors(ranking: Ranking) -> list[ClassErrors]:
    """The classes that have images, the worst first."""
    sizes, flagged = (
        np.bincount(ranking.given[which], minlength=len(ranking.classes)).tolist()
        for which in (ranking.labelled, ranking.flagged)
    )
    usually = {given: ranking.classes[to] for (given, to), _ in _pairs(ranking).most_common()[::-1]}
    rows = [
        ClassErrors(name, sizes[label], flagged[label], usually.get(label))
        for label, name in enumerate(ranking.classes)
        if sizes[label]
    ]
    return sorted(rows, key=lambda row: -row.rate)


def _pairs(ranking: Ranking) -> Counter[tuple[int, int]]:
    given, suggested = (labels[ranking.flagged] for labels in (ranking.given, ranking.suggested))
    return Counter(zip(given.tolist(), suggested.tolist(), strict=True))
