"""From links between copies to the pairs worth showing, and the groups that share a fold."""

from collections.abc import Iterator

import numpy as np

from o2utui.core.dataset import UNLABELLED, Split
from o2utui.findings.copies import Link, first_equal
from o2utui.findings.finding import Finding


def group(
    train: Split, ids: list[str], original: np.ndarray, near: list[Link]
) -> tuple[list[Finding], np.ndarray]:
    """Duplicates, then leaks; and each training image's group. `ids` covers every entry."""
    size = len(train.ids)
    identical = _links_to(np.array(first_equal(train.ids))) + _links_to(original)
    links = identical + sorted(near, key=lambda link: -link.score)
    spanning, groups = _span([link for link in links if link.second < size], size)

    def conflicts(link: Link) -> bool:
        labels = train.labels[link.first], train.labels[link.second]
        return labels[0] != labels[1] and UNLABELLED not in labels

    # A row that a table merely repeats is nothing to look at.
    shown = [link for link in spanning if ids[link.first] != ids[link.second] or conflicts(link)]
    shown.sort(key=lambda link: not conflicts(link))
    findings = [Finding("duplicate", ids[a], ids[b], score) for a, b, score in shown]
    findings += [
        Finding("leak", ids[a], ids[b], score) for a, b, score in _leaks(links, original, groups)
    ]

    # A fixed camera's frames can chain into one group, too large for a fold. They are a scene.
    pictures = np.bincount(groups[original[:size] == np.arange(size)], minlength=size)
    scene = pictures[groups] > max(50, size // 100)
    return list(dict.fromkeys(findings)), np.where(scene, original[:size], groups)


def _links_to(first: np.ndarray) -> list[Link]:
    repeats = np.flatnonzero(first != np.arange(len(first)))
    return [Link(a, b, 1.0) for a, b in zip(first[repeats].tolist(), repeats.tolist(), strict=True)]


def _span(links: list[Link], size: int) -> tuple[list[Link], np.ndarray]:
    """The earliest links that join each group, one fewer than its members; and the groups."""
    parent = list(range(size))

    def root(entry: int) -> int:
        while parent[entry] != entry:
            parent[entry] = entry = parent[parent[entry]]
        return entry

    spanning = []
    for link in links:
        low, high = sorted((root(link.first), root(link.second)))
        if low != high:
            parent[high] = low
            spanning.append(link)
    return spanning, np.fromiter(map(root, range(size)), np.int64, size)


def _leaks(links: list[Link], original: np.ndarray, groups: np.ndarray) -> Iterator[Link]:
    """A pair for each held-out image with a copy in training, and for each of those copies."""
    size = len(groups)
    best: dict[int, Link] = {}
    for link in links:
        if link.first < size <= link.second:
            best.setdefault(link.second, link)
            best.setdefault(link.first, link)
    yield from best.values()
    # Of identical held-out files, only the first was compared.
    for entry in range(size, len(original)):
        if entry not in best and (twin := best.get(int(original[entry]))):
            yield twin._replace(second=entry)
    by_group = {groups[link.first]: link for link in reversed(best.values())}
    for entry in np.flatnonzero(np.isin(groups, list(by_group))).tolist():
        if entry not in best:
            yield by_group[groups[entry]]._replace(first=entry)
