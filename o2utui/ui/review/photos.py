"""The dataset's pictures, by their place in the ranking."""

from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from statistics import median

import numpy as np
from PIL import Image

from o2utui.core.dataset import UNLABELLED, Split, UnreadableImage
from o2utui.core.ranking import Ranking
from o2utui.runs.dataset import open_dataset, unchanged
from o2utui.runs.folder import RunFolder
from o2utui.ui.review.queues import Photo

SMALLEST = 256  # side to decode at
CHANGED = "This file has changed or gone since the scan."


class Photos:
    """Safe to call from several threads."""

    def __init__(self, run: RunFolder, ranking: Ranking, moved_to: Path | None) -> None:
        self._ranking = ranking
        self._dataset = None
        self.absent: str | None = "No pictures: this run was made from arrays in memory."
        if run.config["source"] is not None or moved_to is not None:
            dataset, self._rows = open_dataset(run, moved_to, ranking)
            if dataset.train.images is None:
                self.absent = "No pictures: this run was made from embeddings."
            else:
                self._dataset, self.absent = dataset, None
        self.open = lru_cache(64)(self._open)
        self._changed: dict[int, bool] = {}
        self.aspect = self._usual_aspect(ranking.order[:5].tolist())

    def changed(self, entry: int) -> bool:
        """Whether the picture last opened for this entry is not the one that was ranked."""
        return self._changed[entry] if entry in self._changed else self._check(entry)

    def held_out(self, image_id: str) -> tuple[str, str | None]:
        """The name of its split, and its label."""
        if image_id not in self._held_out:
            return "held-out", None
        name, split, row, classes = self._held_out[image_id]
        return name, None if split.labels[row] == UNLABELLED else classes[split.labels[row]]

    def _usual_aspect(self, entries: list[int]) -> float:
        """Width over height. The top suspects serve, since they are about to be shown anyway."""
        aspects = []
        for entry in entries:
            with suppress(UnreadableImage):
                width, height = self.open(entry, SMALLEST).size
                aspects.append(width / height)
        return median(aspects or [1])

    def _open(self, photo: Photo, side: int) -> Image.Image:
        """Reduced to about `side` on its shorter side, or `UnreadableImage`."""
        if self._dataset is None:
            raise UnreadableImage(self.absent)
        if isinstance(photo, int) and not self._check(photo):
            split, row = self._dataset.train, int(self._rows[photo])
        elif isinstance(photo, str) and photo in self._held_out:
            _, split, row, _ = self._held_out[photo]
        else:
            raise UnreadableImage(CHANGED)
        assert split.images is not None
        image = split.images.open(row, side)
        return image.reduce(max(min(image.size) // side, 1))

    def _check(self, entry: int) -> bool:
        if self._dataset is None:
            return False  # nothing is shown but what the ranking itself holds
        [same] = unchanged(self._dataset, self._ranking, self._rows, np.array([entry]))
        self._changed[entry] = not same
        return not same

    @cached_property
    def _held_out(self) -> dict[str, tuple[str, Split, int, list[str]]]:
        if (dataset := self._dataset) is None:
            return {}
        return {
            image_id: (name, split, row, dataset.classes)
            for name, split in (("val", dataset.val), ("test", dataset.test))
            if split
            for row, image_id in enumerate(split.ids)
        }
