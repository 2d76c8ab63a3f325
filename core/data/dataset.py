"""What every kind of source is read into."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

import numpy as np
from PIL import Image

UNLABELLED = -1


@dataclass(frozen=True, kw_only=True)
class Source:
    """Where a dataset is and how to read it. A run stores this to read it again."""

    path: str  # absolute, or the name of a benchmark
    test: str | None = None
    label_column: str | None = None
    path_column: str | None = None
    truth_column: str | None = None
    unlabelled: Sequence[str] = ()


class UnreadableImage(Exception):
    """The message is the reason given in skipped.csv."""


class Images(Protocol):
    """A split's pictures by position. Safe to call from several threads."""

    def open(self, index: int, size: int) -> Image.Image:
        """Upright RGB at its own aspect ratio, or `UnreadableImage`.

        A large picture may come back reduced, but never below `size` on its shorter side.
        """

    def digests(self, indices: Sequence[int]) -> list[bytes]:
        """16 bytes of content hash each: equal content, equal digest. Never raises."""


@dataclass(frozen=True, kw_only=True)
class Split:
    """Exactly one of `images` and `embeddings` is set."""

    ids: list[str]
    labels: np.ndarray  # int64 [N] into Dataset.classes, or UNLABELLED
    truth: np.ndarray | None = None  # like labels; for metrics and plots only
    images: Images | None = None
    embeddings: np.ndarray | None = None  # finite floats [N, D]


@dataclass(frozen=True, kw_only=True)
class Origin:
    """Where a dataset's labels are kept, so that an export can write the same form."""

    form: Literal["folders", "table", "npz", "benchmark"]
    path: Path  # the folder, the table or the .npz
    tables: Sequence[Path] = ()  # the training table, or its shards
    other_tables: Sequence[Path] = ()  # those of val and test
    files: Sequence[str] = ()  # the images that an export takes along, once for each mention
    class_folders: Mapping[str, str] = field(default_factory=dict)  # by `class_key`, within path
    image_folder: Path | None = None  # where a new file would join the dataset
    path_column: str | None = None
    label_column: str | None = None
    has_header: bool = True
    paths_need_labels: bool = False  # file names repeat, and the label says which folder is meant
    rows: np.ndarray | None = None  # the table row of each training sample; -1 for none


@dataclass(frozen=True, kw_only=True)
class Dataset:
    name: str
    classes: list[str]
    train: Split
    val: Split | None = None
    test: Split | None = None
    skipped: list[tuple[str, str]] = field(default_factory=list)  # id, reason
    notes: list[str] = field(default_factory=list)  # how it was read, and what to look at
    origin: Origin | None = field(default=None, compare=False)  # None for arrays in memory
