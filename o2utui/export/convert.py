"""Writing any dataset as class folders, a table or an .npz."""

import csv
import io
import json
import os
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np

from o2utui.core.dataset import Dataset, Images, SomeImages, Split, UnreadableImage
from o2utui.core.errors import UserError
from o2utui.data.cells import as_cell
from o2utui.data.decode import opened
from o2utui.data.images import ArrayImages, FileImages
from o2utui.data.labels import class_key, natural, some
from o2utui.data.listing import is_image, split_named
from o2utui.data.tables.paths import as_unicode
from o2utui.data.tables.workbook import write_workbook
from o2utui.export.changes import Changes, warning
from o2utui.export.same_format import Written
from o2utui.export.tree import Tree, safe_name

_FULL_SIZE = 1 << 30
_LEFT_OUT = "Unreadable, so left out"


class _Sample(NamedTuple):
    split_name: str
    split: Split
    row: int
    label: str  # empty for none

    @property
    def id(self) -> str:
        return self.split.ids[self.row]


def to_folders(dataset: Dataset, changes: Changes, tree: Tree) -> Written:
    """Unlabelled images lie beside the class folders."""
    samples = list(_samples(dataset, changes))
    folders = _class_folders({sample.label for sample in samples} - {""})
    nested = len(dataset.splits) > 1 or any(map(split_named, folders.values()))
    pictures, ids = _Pictures(tree), {}
    for sample in samples:
        folder = os.path.join(sample.split_name if nested else "", folders.get(sample.label, ""))
        if name := pictures.put(sample, folder):
            ids[sample.split_name, sample.row] = name
    renamed = [f"{label} as {folder}" for label, folder in folders.items() if label != folder]
    warnings = [f"Not possible as folder names, so written: {some(renamed)}."] if renamed else []
    return Written("", ids, warnings + warning(_LEFT_OUT, pictures.unreadable))


def to_table(dataset: Dataset, changes: Changes, tree: Tree, suffix: str) -> Written:
    """Embeddings have no files to point to, so their table is of ids and labels alone."""
    pictures, ids = _Pictures(tree), {}
    columns: dict[str, list[str]] = {"path": [], "label": [], "split": [], "source_id": []}
    for sample in _samples(dataset, changes):
        if name := pictures.put(sample, "images") if dataset.train.images else sample.id:
            cells = (name, sample.label, sample.split_name, sample.id)
            for column, cell in zip(columns.values(), cells, strict=True):
                column.append(as_unicode(cell))
            ids[sample.split_name, sample.row] = name
    if len(dataset.splits) == 1:
        del columns["split"]
    if not dataset.train.images:
        del columns["source_id"]
        columns = {"id": columns.pop("path"), **columns}
    _write_columns(tree.path(f"labels.{suffix}"), columns)
    return Written(f"labels.{suffix}", ids, warning(_LEFT_OUT, pictures.unreadable))


def to_npz(dataset: Dataset, changes: Changes, tree: Tree) -> Written:
    by_split: dict[str, dict[str, _Sample]] = {}
    for sample in _samples(dataset, changes):
        samples = by_split.setdefault(sample.split_name, {})
        numbered = (f"{sample.id}#{n}" if n > 1 else sample.id for n in count(1))
        samples[next(name for name in numbered if name not in samples)] = sample
    labels = {sample.label for samples in by_split.values() for sample in samples.values()}
    classes = sorted(labels - {""}, key=natural)
    numbers = {"": -1} | {name: at for at, name in enumerate(classes)}
    arrays, unreadable = {"classes": np.array(classes)}, []
    for split, samples in by_split.items():
        prefix = "" if split == "train" else f"{split}_"
        key, data, lost = _stacked(samples)
        unreadable += lost
        kept = {name: sample for name, sample in samples.items() if name not in lost}
        arrays[prefix + key] = data
        arrays[prefix + "labels"] = np.array([numbers[sample.label] for sample in kept.values()])
        arrays[prefix + "ids"] = np.array(list(kept))
    np.savez(tree.path("dataset.npz"), allow_pickle=False, **arrays)
    return Written("dataset.npz", warnings=warning(_LEFT_OUT, unreadable))


def _samples(dataset: Dataset, changes: Changes) -> Iterator[_Sample]:
    names = [*dataset.classes, ""]
    spelled = {class_key(name): name for name in names}
    for name, split in dataset.splits.items():
        for row, label in enumerate(split.labels.tolist()):
            change = changes.get((name, row))
            if change is None:
                yield _Sample(name, split, row, names[label])
            elif change.new is not None:
                yield _Sample(name, split, row, spelled.get(class_key(change.new), change.new))


def _class_folders(classes: set[str]) -> dict[str, str]:
    folders: dict[str, str] = {}
    taken = set()
    for label in sorted(classes, key=lambda label: (label != safe_name(label), label)):
        name = safe_name(label)
        while class_key(name) in taken or is_image(name):
            name += "_"
        folders[label] = name
        taken.add(class_key(name))
    return folders


class _Pictures:
    """Links to files, the stored bytes of embedded images, and PNGs of arrays."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._placed: dict[tuple[str, str], str] = {}
        self.unreadable: list[str] = []

    def put(self, sample: _Sample, folder: str) -> str | None:
        """Its name in the export; None if there is nothing to write."""
        images, row = _underlying(sample)
        if isinstance(images, FileImages):
            file = images.paths[row]
            if (folder, file) not in self._placed:
                name = os.path.basename(file) + ("" if is_image(file) else ".jpg")
                self._placed[folder, file] = self._tree.claim(os.path.join(folder, name))
                self._tree.add_file(self._placed[folder, file], file)
            return self._placed[folder, file]
        try:
            content, suffix = _encoded(images, row)
        except UnreadableImage:
            self.unreadable.append(sample.id)
            return None
        stem = safe_name(os.path.splitext(sample.id)[0] if is_image(sample.id) else sample.id)
        name = self._tree.claim(os.path.join(folder, stem + suffix))
        self._tree.path(name).write_bytes(content)
        return name


def _underlying(sample: _Sample) -> tuple[Images, int]:
    images = sample.split.images
    assert images is not None
    if isinstance(images, SomeImages):
        return images.whole, images.rows[sample.row]
    return images, sample.row


def _encoded(images: Images, row: int) -> tuple[bytes, str]:
    if stored := getattr(images, "content", None):
        images.open(row, 1)  # raises for what is no image
        with opened(io.BytesIO(stored(row))) as image:
            kind = image.format or ""
        return stored(row), ".jpg" if kind in ("JPEG", "MPO", "JPEG2000") else f".{kind.lower()}"
    content = io.BytesIO()
    images.open(row, _FULL_SIZE).save(content, "PNG")
    return content.getvalue(), ".png"


def _stacked(samples: dict[str, _Sample]) -> tuple[str, np.ndarray, list[str]]:
    """The array's name, the array, and the samples that could not be read."""
    embeddings = next(iter(samples.values())).split.embeddings
    if embeddings is not None:
        return "embeddings", embeddings[[sample.row for sample in samples.values()]], []
    stack, filled, lost = np.empty(0), 0, []
    for name, sample in samples.items():
        images, row = _underlying(sample)
        try:
            raw = isinstance(images, ArrayImages) and images.pixels
            pixels = np.asarray(images.open(row, _FULL_SIZE)) if raw is False else raw[row]
        except UnreadableImage:
            lost.append(name)
            continue
        if not filled:
            stack = np.empty((len(samples), *pixels.shape), pixels.dtype)
        if pixels.shape != stack.shape[1:]:
            raise UserError(
                f"An .npz needs images of one size, but {sample.id} has shape {pixels.shape} and "
                f"the first has {stack.shape[1:]}. Use another --format."
            )
        stack[filled] = pixels
        filled += 1
    return "images", stack[:filled], lost


def _write_columns(path: Path, columns: dict[str, list[str]]) -> None:
    rows = zip(*columns.values(), strict=True)
    if path.suffix == ".parquet":
        import pyarrow as pa
        import pyarrow.parquet as pq

        with path.open("wb") as binary:
            pq.write_table(pa.table(columns), binary)
    elif path.suffix == ".xlsx":
        write_workbook(path, [list(columns), *rows])
    else:
        with path.open("w", encoding="utf-8", newline="") as file:
            if path.suffix == ".jsonl":
                records = (dict(zip(columns, row, strict=True)) for row in rows)
                file.writelines(json.dumps(one, ensure_ascii=False) + "\n" for one in records)
            else:
                writer = csv.writer(file, delimiter="," if path.suffix == ".csv" else "\t")
                writer.writerow(columns)
                writer.writerows(map(as_cell, row) for row in rows)
