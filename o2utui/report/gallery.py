"""The images that a report shows: the top suspects, and the first findings of each kind."""

import base64
import io
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image

from o2utui.core.dataset import UNLABELLED, Dataset, Split, UnreadableImage
from o2utui.core.errors import UserError
from o2utui.core.ranking import Ranking
from o2utui.data import read_dataset
from o2utui.findings.finding import Finding
from o2utui.runs.dataset import open_dataset, present_source, unchanged
from o2utui.runs.folder import RunFolder
from o2utui.runs.verdicts import Verdict, VerdictLog

_SUSPECTS = 40
_FINDINGS = 12  # of each kind
_SIDE = 256


@dataclass(frozen=True)
class Card:
    id: str
    label: str | None = None
    picture: str | None = None  # a data: URL
    split: str | None = None  # for a held-out image
    suggested: str | None = None
    confidence: float = 0  # in the suggestion
    verdict: Verdict | None = None


@dataclass(frozen=True)
class Found:
    count: int
    first: list[list[Card]]  # two cards for a pair, one for an outlier


class Gallery:
    """A picture is shown only if it is the very one that was ranked."""

    def __init__(self, run: RunFolder, ranking: Ranking, moved_to: Path | None) -> None:
        self._ranking, self._verdicts = ranking, VerdictLog(run)
        self._run, self._moved_to = run, moved_to
        self._dataset: Dataset | None = None
        self.no_pictures: str | None = None
        self.warnings: list[str] = []
        if run.config["source"] is None and moved_to is None:
            self.no_pictures = "No pictures: this run was made from arrays in memory."
            return
        try:
            self._dataset, self._rows = open_dataset(run, moved_to, ranking)
        except UserError as error:
            if moved_to is not None:
                raise
            self.no_pictures = "No pictures: the dataset has moved or changed since the scan."
            self.warnings = [str(error), "The report has no pictures."]
        else:
            if self._dataset.train.images is None:
                self.no_pictures = (
                    "No pictures: this run was made from embeddings, so only "
                    "images with the same embedding count as copies."
                )

    def suspects(self) -> list[Card]:
        order = self._ranking.order
        flagged = order[self._ranking.flagged[order]]
        with ThreadPoolExecutor() as pool:
            return list(pool.map(self._card, flagged[:_SUSPECTS].tolist()))

    def findings(self, findings: list[Finding] | None) -> dict[str, Found] | None:
        """By kind, for the checks that ran."""
        if findings is None:
            return None
        by_kind: dict[str, list[Finding]] = {"duplicate": [], "leak": [], "outlier": []}
        for finding in findings:
            by_kind[finding.kind].append(finding)
        shown = {name for some in by_kind.values() for f in some[:_FINDINGS] for name in f[1:3]}
        entries: dict[str, list[int]] = {}
        for entry, name in enumerate(self._ranking.ids):
            if name in shown:
                entries.setdefault(name, []).append(entry)

        whole = self._with_test_set() if by_kind["leak"] else None
        if not whole and self._nothing_held_out():
            del by_kind["leak"]

        def cards(finding: Finding) -> list[Card]:
            own, *repeats = entries[finding.id]
            if finding.kind == "outlier":
                return [self._card(own)]
            if finding.kind == "leak":
                return [self._card(own), _held_out_card(whole, finding.other_id)]
            if finding.other_id != finding.id:
                return [self._card(own), self._card(entries[finding.other_id][0])]
            given = self._ranking.given
            differing = (entry for entry in repeats if given[entry] != given[own])
            return [self._card(own), self._card(next(differing, repeats[0]))]

        with ThreadPoolExecutor() as pool:
            return {
                kind: Found(len(some), list(pool.map(cards, some[:_FINDINGS])))
                for kind, some in by_kind.items()
            }

    def _card(self, entry: int) -> Card:
        ranking, picture = self._ranking, None
        if self._dataset and unchanged(self._dataset, ranking, self._rows, np.array([entry]))[0]:
            picture = _picture(self._dataset.train, int(self._rows[entry]))
        return Card(
            id=ranking.ids[entry],
            label=_name(ranking.classes, ranking.given[entry]),
            picture=picture,
            suggested=ranking.classes[ranking.alternatives[entry, 0]],
            confidence=float(ranking.confidence[entry, 0]),
            verdict=self._verdicts.on(ranking.ids[entry], ranking.digests[entry].tobytes().hex()),
        )

    def _nothing_held_out(self) -> bool:
        dataset = self._dataset
        return dataset is not None and not (dataset.val or dataset.test or self._run.source.test)

    def _with_test_set(self) -> Dataset | None:
        """`open_dataset` leaves out a test set that was given apart from the data."""
        if self._dataset and (test := self._run.source.test):
            try:
                return read_dataset(replace(present_source(self._run, self._moved_to), test=test))
            except UserError as error:
                self.warnings.append(f"The report has no pictures of the test set. {error}")
        return self._dataset


def _held_out_card(dataset: Dataset | None, name: str) -> Card:
    if dataset:
        for title, split in ("test", dataset.test), ("validation", dataset.val):
            if split and name in split.ids:
                row = split.ids.index(name)
                label = _name(dataset.classes, split.labels[row])
                return Card(name, label, _picture(split, row), title)
    return Card(name, split="held-out")


def _name(classes: list[str], label: int) -> str | None:
    return None if label == UNLABELLED else classes[label]


def _picture(split: Split, row: int) -> str | None:
    if split.images is None:
        return None
    try:
        opened = split.images.open(row, _SIDE)
    except UnreadableImage:
        return None
    # Bare pixels: a camera's comments and position must not travel with the report.
    image = Image.frombytes("RGB", opened.size, opened.tobytes())
    image.thumbnail((_SIDE, _SIDE))
    kind = "png" if max(image.size) <= 64 else "jpeg"  # enlarged, JPEG's blocks would show
    image.save(encoded := io.BytesIO(), kind, quality=82)
    return f"data:image/{kind};base64,{base64.b64encode(encoded.getvalue()).decode()}"
