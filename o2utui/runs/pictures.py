"""The pictures of a run's dataset, for the review and the report."""

from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image

from o2utui.core.dataset import Dataset, Split, UnreadableImage
from o2utui.core.ranking import Ranking
from o2utui.runs.dataset import open_dataset, unchanged
from o2utui.runs.folder import RunFolder

Photo = int | str  # an entry of the ranking, or the id of a test or val image
CHANGED = "This file has changed or gone since the scan."


class Pictures:
    """A picture opens only if it is the very one that was ranked. Safe for several threads."""

    def __init__(self, run: RunFolder, ranking: Ranking, moved_to: Path | None) -> None:
        self._ranking = ranking
        self._changed: dict[int, bool] = {}
        self.dataset: Dataset | None = None
        self.absent: str | None = "No pictures: this run was made from arrays in memory."
        if run.config["source"] is not None or moved_to is not None:
            self.dataset, self._rows = open_dataset(run, moved_to, ranking)
            embedded = self.dataset.train.images is None
            self.absent = "No pictures: this run was made from embeddings." if embedded else None

    def open(self, photo: Photo, side: int) -> Image.Image:
        """Perhaps reduced, but never below `side` on its shorter side; or `UnreadableImage`."""
        if self.dataset is None or self.absent:
            raise UnreadableImage(self.absent)
        if isinstance(photo, int) and not self._check(photo):
            split, row = self.dataset.train, int(self._rows[photo])
        elif isinstance(photo, str) and photo in self._held_out:
            _, split, row = self._held_out[photo]
        else:
            raise UnreadableImage(CHANGED)
        assert split.images is not None
        return split.images.open(row, side)

    def changed(self, entry: int) -> bool:
        """Whether the picture last opened for this entry is not the one that was ranked."""
        return self._changed[entry] if entry in self._changed else self._check(entry)

    def held_out(self, image_id: str) -> tuple[str, str | None]:
        """The name of a val or test image's split, and its label."""
        if self.dataset is None or image_id not in self._held_out:
            return "held-out", None
        name, split, row = self._held_out[image_id]
        return name, [*self.dataset.classes, None][split.labels[row]]

    def _check(self, entry: int) -> bool:
        if self.dataset is None or self.absent:
            return False  # nothing is shown but what the ranking itself holds
        [same] = unchanged(self.dataset, self._ranking, self._rows, np.array([entry]))
        self._changed[entry] = not same
        return not same

    @cached_property
    def _held_out(self) -> dict[str, tuple[str, Split, int]]:
        splits = list(self.dataset.splits.items())[1:] if self.dataset else []
        return {
            id: (name, split, row) for name, split in splits for row, id in enumerate(split.ids)
        }
