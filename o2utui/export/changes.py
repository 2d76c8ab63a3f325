"""What an export changes: the reviewers' verdicts first, then the rules that were asked for."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from o2utui.core.dataset import UNLABELLED, Dataset
from o2utui.core.errors import UserError
from o2utui.core.ranking import Ranking
from o2utui.data.labels import class_key, some
from o2utui.findings.finding import Finding
from o2utui.runs.dataset import GONE, rows_in, unchanged
from o2utui.runs.folder import RunFolder
from o2utui.runs.verdicts import Verdict, matched
from o2utui.text import counted

REVIEWER = "reviewer"


@dataclass(frozen=True, kw_only=True)
class Rules:
    drop_flagged: bool = False
    relabel_flagged: bool = False
    drop_duplicates: bool = False
    drop_leaks: bool = False
    drop_outliers: bool = False


@dataclass(frozen=True)
class Change:
    id: str
    old: str  # empty for an unlabelled image
    new: str | None  # None drops it
    cause: str  # REVIEWER, or the rule's flag
    split: str


Place = tuple[str, int]  # a split, and a row of it
Changes = dict[Place, Change]
_LOST = "Not applied, as the image has changed or gone"


def plan_changes(
    run: RunFolder,
    rankings: dict[str, Ranking],
    dataset: Dataset,
    verdicts: list[Verdict],
    rules: Rules,
) -> tuple[Changes, list[str]]:
    """The changes in order, and warnings about what was left as it is.

    Rules apply to training images only. An image that changed since the scan stays.
    """
    if rules.drop_flagged and rules.relabel_flagged:
        raise UserError("Give --drop-flagged or --relabel-flagged, not both.")
    findings = run.read_findings()
    if findings is None and (rules.drop_duplicates or rules.drop_leaks or rules.drop_outliers):
        raise UserError(
            f"{run.path} has no check for duplicates, leaks and outliers to go by. Scan again."
        )
    findings = [finding for finding in findings or [] if finding.split == "train"]
    judged = {"train"} | {verdict.split for verdict in verdicts}
    splits = [name for name in dataset.splits if name in judged and name in rankings]
    plans = [_Plan(name, rankings[name], dataset, verdicts) for name in splits]
    for each in plans:
        each.follow_verdicts()
    plan = plans[0]
    if rules.drop_leaks:
        plan.drop_found(findings, "leak")
    if rules.drop_outliers:
        plan.drop_found(findings, "outlier")
    if rules.drop_flagged or rules.relabel_flagged:
        plan.change_flagged(drop=rules.drop_flagged)
    if rules.drop_duplicates:  # last, so that the copy it spares is not dropped by another rule
        plan.drop_duplicates(findings)

    applied = {verdict.image for each in plans for verdict in each.verdicts.values()}
    lost = [v.id for v in verdicts if v.action != "unsure" and v.image not in applied]
    changes = {(c.split, row): c for each in plans for row, c in sorted(each.changes.items())}
    return changes, [line for each in plans for line in each.warnings] + warning(
        _LOST, lost, "verdict"
    )


class _Plan:
    """An entry is a position in one split's ranking; `rows` leads from there to the dataset."""

    def __init__(
        self, name: str, ranking: Ranking, dataset: Dataset, verdicts: list[Verdict]
    ) -> None:
        self.changes: dict[int, Change] = {}  # by row
        self.warnings: list[str] = []
        self._name, self._split, self._classes = name, dataset.splits[name], dataset.classes
        self._ranking = ranking
        self._rows = rows = rows_in(self._split, ranking)
        self._same = unchanged(self._split, ranking, rows, np.arange(len(rows)))
        if name == "train" and not self._same.any():
            raise UserError("Every image differs from the one that was scanned. Scan again.")
        self._warn(np.flatnonzero(rows == GONE), "Gone since the scan")
        self._warn(
            np.flatnonzero(~self._same & (rows != GONE)), "Changed since the scan, so left as is"
        )
        judged = matched(verdicts, ranking.ids, ranking.digests, name)
        self.verdicts = {at: v for at, v in judged if self._same[at] and v.action != "unsure"}

    def follow_verdicts(self) -> None:
        for entry, verdict in self.verdicts.items():
            # Keeping changes nothing, except on a second row that gives the image another label.
            given = self._ranking.given_class(entry)
            if verdict.action != "keep" or verdict.trusted not in (None, given):
                self._change(entry, verdict.trusted, REVIEWER)

    def drop_found(self, findings: list[Finding], kind: str) -> None:
        found = {finding.id for finding in findings if finding.kind == kind}
        for entry, name in enumerate(self._ranking.ids):
            if name in found and self._stays(entry) and not self._spared(entry, kind):
                self._change(entry, None, f"--drop-{kind}s")

    def change_flagged(self, drop: bool) -> None:
        ranking, edited = self._ranking, []
        for entry in np.flatnonzero(ranking.flagged).tolist():
            if entry in self.verdicts or not self._stays(entry):
                continue
            # Where noise was injected, the dataset's label is the ranking's truth.
            known = [ranking.given] if ranking.truth is None else [ranking.given, ranking.truth]
            scanned = {class_key(ranking.classes[of[entry]]) for of in known if of[entry] >= 0}
            if class_key(self._label(entry)) not in scanned:
                edited.append(entry)
            elif drop:
                self._change(entry, None, "--drop-flagged")
            else:
                self._change(entry, ranking.classes[ranking.suggested[entry]], "--relabel-flagged")
        self._warn(edited, "Relabelled in the dataset since the scan, so left as is")

    def drop_duplicates(self, findings: list[Finding]) -> None:
        """Of each group, keep the one that a reviewer vouched for, or else the least suspect."""
        labelled, score = self._ranking.labelled, self._ranking.score
        for group in _groups(self._ranking.ids, findings):
            copies = [entry for entry in group if self._stays(entry)]
            copies.sort(key=lambda at: (at not in self.verdicts, not labelled[at], score[at]))
            for entry in copies[1:]:
                if not self._spared(entry, "duplicate"):
                    self._change(entry, None, "--drop-duplicates")

    def _spared(self, entry: int, kind: str) -> bool:
        """A right label does not make an image less of a copy, unless it was judged as one."""
        verdict = self.verdicts.get(entry)
        return verdict is not None and (kind == "outlier" or verdict.queue == f"{kind}s")

    def _stays(self, entry: int) -> bool:
        change = self.changes.get(int(self._rows[entry]))
        return bool(self._same[entry]) and (change is None or change.new is not None)

    def _label(self, entry: int) -> str:
        label = self._split.labels[self._rows[entry]]
        return "" if label == UNLABELLED else self._classes[label]

    def _change(self, entry: int, new: str | None, cause: str) -> None:
        old = self._label(entry)
        if new is None or class_key(new) != class_key(old):
            change = Change(self._ranking.ids[entry], old, new, cause, self._name)
            self.changes[int(self._rows[entry])] = change

    def _warn(self, entries: Iterable[int], what: str) -> None:
        self.warnings += warning(what, [self._ranking.ids[entry] for entry in entries])


def warning(what: str, ids: list[str], noun: str = "image") -> list[str]:
    """One line that counts `ids` and names the first few; no line if there are none."""
    return [f"{what}: {counted(len(ids), noun)} ({some(ids, 3)})."] if ids else []


def _groups(ids: list[str], findings: list[Finding]) -> list[list[int]]:
    """Entries that are copies of each other, or rows for one path."""
    from o2utui.findings.grouping import components  # SciPy is slow to load

    last = {name: entry for entry, name in enumerate(ids)}
    pairs = [(entry, last[name]) for entry, name in enumerate(ids) if entry != last[name]]
    pairs += [(last[f.id], last[f.other_id]) for f in findings if f.kind == "duplicate"]
    lowest, groups = components(np.reshape(pairs, (-1, 2)), len(ids)), defaultdict(list)
    for entry in np.unique(pairs).tolist():
        groups[lowest[entry]].append(entry)
    return list(groups.values())
