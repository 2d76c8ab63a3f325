"""The reviewers' decisions: an append-only log that several of them may write at once.

A line holds a verdict under a random `key`, or takes back the verdict whose key it names.
"""

import json
import os
import time
import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, fields
from typing import Literal, get_args

import filelock
import numpy as np

from o2utui.core.dataset import UNLABELLED
from o2utui.core.errors import UserError
from o2utui.runs.folder import RunFolder
from o2utui.runs.tail import follow

Action = Literal["keep", "relabel", "exclude", "unsure"]
Image = tuple[str, str, str]  # split, id, digest
_ACTIONS = get_args(Action)


@dataclass(frozen=True)
class Verdict:
    id: str
    digest: str  # hex
    given: str | None  # the class that the reviewer was shown; None for an unlabelled image
    action: Action
    label: str | None = None  # the new class, for "relabel"
    audit: bool = False
    queue: str = ""  # where it was given: "suspects", "duplicates", ...
    split: str = "train"

    @property
    def image(self) -> Image:
        return self.split, self.id, self.digest

    @property
    def trusted(self) -> str | None:
        """The class that the reviewer vouches for, if any."""
        return {"keep": self.given, "relabel": self.label}.get(self.action)


_FIELDS = {field.name for field in fields(Verdict)}


def add_verdicts(run: RunFolder, verdicts: Sequence[Verdict]) -> list[str]:
    """Returns once they are on disk, with the keys that `undo_verdicts` takes."""
    keys = [uuid.uuid4().hex[:16] for _ in verdicts]
    _append(run, [asdict(v) | {"key": key} for v, key in zip(verdicts, keys, strict=True)])
    return keys


def undo_verdicts(run: RunFolder, keys: Sequence[str]) -> None:
    """Take back exactly these. An earlier verdict on the same image is then in force again."""
    _append(run, [{"undo": key} for key in keys])


def read_verdicts(run: RunFolder) -> list[Verdict]:
    """The verdicts in force: for each image, the latest that was not taken back."""
    return list(VerdictLog(run).newest_first())[::-1]


class VerdictLog:
    """Follows the log by offset, so that a long review never parses a line twice."""

    def __init__(self, run: RunFolder) -> None:
        self._path = run.verdicts_path
        self._offset = 0
        self._history: dict[Image, dict[str, Verdict]] = {}  # by image, then by key
        self._images: dict[str, Image] = {}  # by key
        self.catch_up()

    def catch_up(self) -> None:
        """Read what any reviewer has added since the last call."""
        self._offset = follow(self._path, self._offset, self._apply, unfinished=True)

    def on(self, image_id: str, digest: str, split: str = "train") -> Verdict | None:
        return next(reversed(self._history.get((split, image_id, digest), {}).values()), None)

    def newest_first(self) -> Iterator[Verdict]:
        """The verdicts in force."""
        for key, image in reversed(self._images.items()):
            if key == next(reversed(self._history[image]), None):
                yield self._history[image][key]

    def _apply(self, record: dict) -> None:
        if "undo" in record:
            del self._history[self._images[record["undo"]]][record["undo"]]
        elif record["action"] in _ACTIONS:
            verdict = Verdict(**{name: record[name] for name in _FIELDS & record.keys()})
            image = self._images[record["key"]] = verdict.image
            self._history.setdefault(image, {})[record["key"]] = verdict


def matched(
    verdicts: Iterable[Verdict], ids: Sequence[str], digests: np.ndarray, split: str = "train"
) -> Iterator[tuple[int, Verdict]]:
    """Each position of `split` that has a verdict: its id and its digest must be the verdict's."""
    by_image = {(v.id, v.digest): v for v in verdicts if v.split == split}
    judged = {image_id for image_id, _ in by_image}
    for index, image_id in enumerate(ids):
        if image_id in judged and (v := by_image.get((image_id, digests[index].tobytes().hex()))):
            yield index, v


def trusted_labels(
    verdicts: Iterable[Verdict],
    ids: Sequence[str],
    digests: np.ndarray,
    classes: Sequence[str],
    split: str = "train",
) -> tuple[np.ndarray, np.ndarray]:
    """The class vouched for (int64 [N], UNLABELLED where none), and the excluded (bool [N])."""
    labels = np.full(len(ids), UNLABELLED, np.int64)
    excluded = np.zeros(len(ids), bool)
    numbers: dict[str | None, int] = {name: number for number, name in enumerate(classes)}
    for index, verdict in matched(verdicts, ids, digests, split):
        labels[index] = numbers.get(verdict.trusted, UNLABELLED)
        excluded[index] = verdict.action == "exclude"
    return labels, excluded


def _append(run: RunFolder, records: list[dict]) -> None:
    now = round(time.time(), 3)
    lines = "".join(json.dumps(record | {"time": now}) + "\n" for record in records).encode()
    try:
        # On NFS an append is not atomic by itself.
        with (
            filelock.FileLock(run.path / "verdicts.lock", timeout=10),
            run.verdicts_path.open("a+b", buffering=0) as file,
        ):
            end = file.seek(0, os.SEEK_END)
            file.seek(max(end - 1, 0))
            if file.read(1) not in (b"", b"\n"):
                lines = b"\n" + lines  # or the torn line would swallow this one
            try:
                while lines:
                    lines = lines[file.write(lines) :]
                os.fsync(file.fileno())
            except OSError:
                file.truncate(end)  # what is reported as not saved must not come into force
                raise
    except OSError as error:
        raise UserError(
            f"Not saved to {run.verdicts_path}: {error.strerror or error}. "
            "Earlier verdicts are safe. Fix that, then try again."
        ) from error
