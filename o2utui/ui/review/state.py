"""A review in progress: the queue, the place in it, and the verdicts. No widgets."""

import subprocess
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
from PIL import Image

from o2utui.core.dataset import UnreadableImage
from o2utui.core.errors import UserError
from o2utui.core.ranking import Ranking
from o2utui.runs import launch
from o2utui.runs.audit import Audit, answer
from o2utui.runs.dataset import present_source
from o2utui.runs.folder import RunFolder
from o2utui.runs.pictures import CHANGED, Photo, Pictures
from o2utui.runs.verdicts import Action, Verdict, VerdictLog, add_verdicts, undo_verdicts
from o2utui.ui.review.queues import PAIRED, Item, Queue, Selection, build_queue

SMALLEST = 256  # side to decode at
_TYPICAL = 12
_RECENT = 20


class Undoable(NamedTuple):
    """What one key did."""

    selection: Selection
    item: Item
    verdicts: list[Verdict]
    keys: list[str]


class Review:
    def __init__(self, run: RunFolder, selection: Selection, moved_to: Path | None = None) -> None:
        self.run, self.moved_to = run, moved_to
        self.steps: list[Undoable] = []
        self.audit: Audit | None = None
        self.findings = run.read_findings()
        self.ranking = run.read_ranking()
        self.photos = Pictures(run, self.ranking, moved_to)
        self.photo = lru_cache(64)(self._reduced)
        self.aspect = self._usual_aspect()
        self._log = VerdictLog(run)
        self._typical: dict[int, list[int]] = {}
        self.select(selection)

    def _reduced(self, photo: Photo, side: int) -> Image.Image:
        """The picture at about `side` on its shorter side, or `UnreadableImage`."""
        image = self.photos.open(photo, side)
        return image.reduce(max(min(image.size) // side, 1))

    def _usual_aspect(self) -> float:
        """Width over height. The top suspects serve, since they are about to be shown anyway."""
        aspects = []
        for entry in self.ranking.order[:5].tolist():
            with suppress(UnreadableImage):
                width, height = self.photo(entry, SMALLEST).size
                aspects.append(width / height)
        return median(aspects or [1])

    def select(self, selection: Selection) -> None:
        if selection.queue == "audit":
            self.audit = Audit(self.run, self.ranking, selection.size)
            self.queue = Queue(selection, self.audit.draws, len(self.audit.draws))
        else:
            self.queue = build_queue(selection, self.ranking, self.findings)
        self._log.catch_up()
        self.position = next(self.undecided(0), len(self.queue))

    def start_reranking(self) -> subprocess.Popen[bytes]:
        if self.moved_to is not None:  # the worker knows only what the run folder says
            moved = present_source(self.run, self.moved_to)
            self.run.update_config(source=(self.run.config["source"] or {}) | {"path": moved.path})
        return launch.start(self.run, "rerank")

    def adopt(self, ranking: Ranking) -> None:
        """Take a newer ranking of the same images."""
        item = self.item
        self.ranking = ranking
        self._typical.clear()
        self.select(self.queue.selection)
        # The image on show stays, or a key already on its way would judge another.
        if item is None:
            return
        if self.kind in ("suspects", "unlabelled") and not self._decided(item):
            self.queue = self.queue.with_entry_at(item.entry, self.position)
        if (position := self.queue.find(item)) is not None:
            self.position = position

    @property
    def kind(self) -> str:
        return self.queue.selection.queue

    @property
    def item(self) -> Item | None:
        """The item on show, or None past the end of the queue."""
        return self.queue[self.position] if self.position < len(self.queue) else None

    def undecided(self, start: int) -> Iterator[int]:
        """Positions from `start` on, then those skipped before it."""
        positions = chain(range(start, len(self.queue)), range(min(start, len(self.queue))))
        return (position for position in positions if not self._decided(self.queue[position]))

    def _decided(self, item: Item) -> bool:
        verdicts = [self.verdict(entry) for entry in item.entries]
        if self.kind in PAIRED:  # a verdict on a label says nothing about being a copy
            excluded = any(v and v.action == "exclude" for v in verdicts)
            return excluded or all(v and v.queue == self.kind for v in verdicts)
        return all(verdicts)

    def given(self, entry: int) -> str | None:
        return self.ranking.given_class(entry)

    def label(self, entry: int) -> str | None:
        """The given label, or the reviewer's."""
        verdict = self.verdict(entry)
        return (verdict and verdict.trusted) or self.given(entry)

    def verdict(self, entry: int) -> Verdict | None:
        return self._log.on(*self._image(entry))

    def has_verdicts(self) -> bool:
        return any(self._log.newest_first())

    def _image(self, entry: int) -> tuple[str, str]:
        return self.ranking.ids[entry], self.ranking.digests[entry].tobytes().hex()

    def is_one_file(self, item: Item) -> bool:
        """A table lists one path twice."""
        return isinstance(item.other, int) and self._image(item.other) == self._image(item.entry)

    def typical(self, number: int, besides: int) -> tuple[int, ...]:
        """The unflagged images whose label, this class, is surest."""
        if number not in self._typical:
            members = np.flatnonzero((self.ranking.given == number) & ~self.ranking.flagged)
            doubt = -self.ranking.given_confidence[members]
            if len(members) > _TYPICAL:
                surest = np.argpartition(doubt, _TYPICAL)[:_TYPICAL]
                members, doubt = members[surest], doubt[surest]
            self._typical[number] = members[np.argsort(doubt, kind="stable")].tolist()
        name = self.ranking.classes[number]
        return tuple(e for e in self._typical[number] if e != besides and self.label(e) == name)

    def keep(self, item: Item) -> None:
        """Vouch for the label on show, which in a pair includes an earlier correction."""
        if self.is_one_file(item) and len(set(map(self.label, item.entries))) > 1:
            raise UserError("One file cannot keep two labels. Press 1 or 2.")
        label = self.label if self.kind in PAIRED else self.given
        self._decide(item, [self._labelling(entry, label(entry)) for entry in item.entries])

    def take(self, item: Item, number: int) -> None:
        """Suggestion `number`, from 0; of two copies, keep that one and exclude the other."""
        if self.kind not in PAIRED:
            if number < len(suggestions := self.ranking.alternatives[item.entry]):
                self.relabel(item, self.ranking.classes[suggestions[number]])
        elif self.kind == "duplicates" and number < 2:
            kept, dropped = item.entries[number], item.entries[1 - number]
            if self.is_one_file(item):  # a verdict is on the file, so it would exclude both
                self._decide(item, [self._labelling(dropped, self.given(kept))])
            else:
                verdicts = self._labelling(kept, self.label(kept)), self._new(dropped, "exclude")
                self._decide(item, verdicts)

    def relabel(self, item: Item, label: str) -> None:
        self._decide(item, [self._labelling(entry, label) for entry in item.entries])

    def exclude(self, item: Item) -> None:
        self._decide(item, [self._new(entry, "exclude") for entry in item.entries])

    def unsure(self, item: Item) -> None:
        verdicts = []
        for entry in item.entries:
            earlier = self.verdict(entry)
            if self.kind in PAIRED and earlier and earlier.trusted:  # the doubt is about the pair
                verdicts.append(self._labelling(entry, earlier.trusted))
            else:
                verdicts.append(self._new(entry, "unsure"))
        self._decide(item, verdicts)

    def _labelling(self, entry: int, label: str | None) -> Verdict:
        if label == self.given(entry):
            return self._new(entry, "keep")
        return self._new(entry, "relabel", label)

    def _new(self, entry: int, action: Action, label: str | None = None) -> Verdict:
        if action != "unsure" and self.photos.changed(entry):
            raise UserError(f"{CHANGED} Press s to pass it, or scan again.")
        audit = self.kind == "audit"
        return Verdict(*self._image(entry), self.given(entry), action, label, audit, self.kind)

    def _decide(self, item: Item, verdicts: Sequence[Verdict]) -> None:
        keys = add_verdicts(self.run, verdicts)
        self.steps.append(Undoable(self.queue.selection, item, list(verdicts), keys))
        self._log.catch_up()
        self.position = next(self.undecided(self.position + 1), len(self.queue))

    def undo(self) -> Undoable:
        """Take back this reviewer's last key, and return to its image."""
        if not self.steps:
            raise UserError("Nothing to undo. To change an older verdict, go to it with ←.")
        undo_verdicts(self.run, self.steps[-1].keys)
        step = self.steps.pop()
        self._log.catch_up()
        if step.selection != self.queue.selection:
            self.select(step.selection)
        if (position := self.queue.find(step.item)) is not None:
            self.position = position
        return step

    def hits(self) -> list[bool]:
        """Whether each of the latest verdicts in this queue found a fault, oldest first."""
        here = (v for v in self._log.newest_first() if v.queue == self.kind)
        answers = (answer(verdict, verdict.given) for verdict in here)
        return [bool(a) for a in islice((a for a in answers if not np.isnan(a)), _RECENT)][::-1]

    def tally(self) -> Counter[str]:
        """What this reviewer decided in this sitting, each image once."""
        latest = {(v.id, v.digest): v.action for step in self.steps for v in step.verdicts}
        return Counter(latest.values())
