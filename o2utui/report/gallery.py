"""The images that a report shows: the top suspects, and the first findings of each kind."""

import base64
import io
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from o2utui.core.dataset import UnreadableImage
from o2utui.core.errors import UserError
from o2utui.core.ranking import Ranking
from o2utui.findings.finding import Finding, entries_named
from o2utui.runs.dataset import present_source
from o2utui.runs.folder import RunFolder
from o2utui.runs.pictures import Photo, Pictures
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
    def __init__(self, run: RunFolder, ranking: Ranking, moved_to: Path | None) -> None:
        self._ranking, self._verdicts = ranking, VerdictLog(run)
        self._run, self._moved_to = run, moved_to
        self._pictures: Pictures | None = None
        self.no_pictures: str | None
        self.warnings: list[str] = []
        try:
            self._pictures = pictures = Pictures(run, ranking, moved_to)
        except UserError as error:
            if moved_to is not None:
                raise
            self.no_pictures = "No pictures: the dataset has moved or changed since the scan."
            self.warnings = [str(error), "The report has no pictures."]
        else:
            self.no_pictures = pictures.absent
            if pictures.dataset and pictures.absent:
                only = "so only images with the same embedding count as copies"
                self.no_pictures = f"{pictures.absent.rstrip('.')}, {only}."

    def suspects(self) -> list[Card]:
        order = self._ranking.order
        flagged = order[self._ranking.flagged[order]]
        with ThreadPoolExecutor() as pool:
            return list(pool.map(self._card, flagged[:_SUSPECTS].tolist()))

    def findings(self, findings: list[Finding] | None) -> dict[str, Found] | None:
        """The count and the first cards of each kind of finding; None if nothing was searched."""
        if findings is None:
            return None
        by_kind: dict[str, list[Finding]] = {"duplicate": [], "leak": [], "outlier": []}
        for finding in findings:
            by_kind[finding.kind].append(finding)
        shown = (finding for some in by_kind.values() for finding in some[:_FINDINGS])
        entries = entries_named(shown, self._ranking.ids)
        if dataset := self._pictures and self._pictures.dataset:
            test = (self._run.config["source"] or {}).get("test")
            if not by_kind["leak"] and not test and len(dataset.splits) == 1:
                del by_kind["leak"]
            elif by_kind["leak"] and test and not present_source(self._run, self._moved_to).test:
                gone = f"{test} does not exist."
                self.warnings.append(f"The report has no pictures of the test set. {gone}")

        def cards(finding: Finding) -> list[Card]:
            own, *repeats = entries[finding.id]
            if finding.kind == "outlier":
                return [self._card(own)]
            if finding.kind == "leak":
                return [self._card(own), self._held_out_card(finding.other_id)]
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
        ranking = self._ranking
        return Card(
            id=ranking.ids[entry],
            label=ranking.given_class(entry),
            picture=self._picture(entry),
            suggested=ranking.classes[ranking.alternatives[entry, 0]],
            confidence=float(ranking.confidence[entry, 0]),
            verdict=self._verdicts.on(ranking.ids[entry], ranking.digests[entry].tobytes().hex()),
        )

    def _held_out_card(self, name: str) -> Card:
        split, label = self._pictures.held_out(name) if self._pictures else ("held-out", None)
        return Card(name, label, self._picture(name), "validation" if split == "val" else split)

    def _picture(self, photo: Photo) -> str | None:
        try:
            return _as_url(self._pictures.open(photo, _SIDE)) if self._pictures else None
        except UnreadableImage:
            return None


def _as_url(opened: Image.Image) -> str:
    # Bare pixels: a camera's comments and position must not travel with the report.
    image = Image.frombytes("RGB", opened.size, opened.tobytes())
    image.thumbnail((_SIDE, _SIDE))
    kind = "png" if max(image.size) <= 64 else "jpeg"  # enlarged, JPEG's blocks would show
    image.save(encoded := io.BytesIO(), kind, quality=82)
    return f"data:image/{kind};base64,{base64.b64encode(encoded.getvalue()).decode()}"
