"""A review in progress: the queue, the place in it, and the verdicts. No widgets."""

import subprocess
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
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
from o2utui.runs.pictures import CHANGED, Entry, Photo, Pictures
from o2utui.runs.verdicts import Action, Verdict, VerdictLog, add_verdicts, undo_verdicts
from o2utui.ui.review.queues import PAIRED, TRAINING_ONLY, Item, Queue, Selection, build_queue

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
        self.rankings = run.read_rankings()
        self.photos = Pictures(run, self.rankings, moved_to)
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
        for entry in self.rankings["train"].order[:5].tolist():
            with suppress(UnreadableImage):
                width, height = self.photo(Entry("train", entry), SMALLEST).size
                aspects.append(width / height)
        return median(aspects or [1])

    def select(self, selection: Selection) -> None:
        if selection.split not in self.rankings:
            ranked = ", ".join(self.rankings)
            raise UserError(f"{self.run.path} ranked no {selection.split} split, only: {ranked}.")
        if selection.split != "train" and selection.queue in TRAINING_ONLY:
            raise UserError(f"Only the training split has the {selection.queue} queue.")
        if selection.queue == "audit":
            self.audit = Audit(self.run, self.rankings["train"], selection.size)
            self.queue = Queue(selection, self.audit.draws, len(self.audit.draws))
        else:
            self.queue = build_queue(selection, self.rankings, self.findings)
        self._log.catch_up()
        self.position = next(self.undecided(0), len(self.queue))

    def next_split(self) -> None:
        """Go to the same queue there, or else to its suspects."""
        splits, selection = list(self.rankings), self.queue.selection
        split = splits[(splits.index(self.split) + 1) % len(splits)]
        self.select(replace(Selection() if self.kind in TRAINING_ONLY else selection, split=split))

    def start_reranking(self) -> subprocess.Popen[bytes]:
        if self.moved_to is not None:  # the worker knows only what the run folder says
            moved = present_source(self.run, self.moved_to)
            self.run.update_config(source=(self.run.config["source"] or {}) | {"path": moved.path})
        return launch.start(self.run, "rerank")

    def adopt(self, ranking: Ranking) -> None:
        """Take a newer ranking of the same training images."""
        item = self.item
        self.rankings["train"] = ranking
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
    def split(self) -> str:
        return self.queue.selection.split

    @property
    def ranking(self) -> Ranking:
        return self.rankings[self.split]

    def at(self, entry: int | Entry) -> Entry:
        """A plain number is an entry of the split under review."""
        return entry if isinstance(entry, Entry) else Entry(self.split, entry)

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
            leaked = [self.verdict(item.other)] if isinstance(item.other, Entry) else []
            excluded = any(v and v.action == "exclude" for v in verdicts + leaked)
            return excluded or all(v and v.queue == self.kind for v in verdicts)
        return all(verdicts)

    def given(self, entry: int | Entry) -> str | None:
        split, at = self.at(entry)
        return self.rankings[split].given_class(at)

    def label(self, entry: int | Entry) -> str | None:
        """The given label, or the reviewer's."""
        verdict = self.verdict(entry)
        return (verdict and verdict.trusted) or self.given(entry)

    def verdict(self, entry: int | Entry) -> Verdict | None:
        return self._log.on(*self._image(entry), self.at(entry).split)

    def has_verdicts(self, split: str | None = None) -> bool:
        return any(split in (None, verdict.split) for verdict in self._log.newest_first())

    def _image(self, entry: int | Entry) -> tuple[str, str]:
        split, at = self.at(entry)
        return self.rankings[split].ids[at], self.rankings[split].digests[at].tobytes().hex()

    def is_one_file(self, item: Item) -> bool:
        """A table lists one path twice."""
        return isinstance(item.other, int) and self._image(item.other) == self._image(item.entry)

    def typical(self, number: int, besides: int) -> tuple[Entry, ...]:
        """The unflagged training images whose label, this class, is surest."""
        train = self.rankings["train"]
        if number not in self._typical:
            members = np.flatnonzero((train.given == number) & ~train.flagged)
            doubt = -train.given_confidence[members]
            if len(members) > _TYPICAL:
                surest = np.argpartition(doubt, _TYPICAL)[:_TYPICAL]
                members, doubt = members[surest], doubt[surest]
            self._typical[number] = members[np.argsort(doubt, kind="stable")].tolist()
        name, entries = train.classes[number], (Entry("train", at) for at in self._typical[number])
        return tuple(e for e in entries if e != self.at(besides) and self.label(e) == name)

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
        if action != "unsure" and self.photos.changed(self.at(entry)):
            raise UserError(f"{CHANGED} Press s to pass it, or scan again.")
        said = *self._image(entry), self.given(entry), action, label
        return Verdict(*said, audit=self.kind == "audit", queue=self.kind, split=self.split)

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
        here = (
            v for v in self._log.newest_first() if (v.queue, v.split) == (self.kind, self.split)
        )
        answers = (answer(verdict, verdict.given) for verdict in here)
        return [bool(a) for a in islice((a for a in answers if not np.isnan(a)), _RECENT)][::-1]

    def tally(self) -> Counter[str]:
        """What this reviewer decided in this sitting, each image once."""
        latest = {v.image: v.action for step in self.steps for v in step.verdicts}
        return Counter(latest.values())
