"""Parquet, with paths or with images inside as Hugging Face writes them."""

import io
import json
import threading
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from o2utui.core.dataset import UnreadableImage, digest
from o2utui.core.errors import UserError
from o2utui.data.arrays import as_text
from o2utui.data.decode import decode
from o2utui.data.tables.table import Edits, Table, check_rows


class ParquetTable(Table):
    """One file, or the shards of one split. Only the columns asked for are read."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.path, self.paths = paths[0], paths
        self._groups: list[tuple[Path, int]] = []
        sizes = []
        for path in paths:
            with _open(path) as file:
                if path == self.path:
                    self._schema = file.schema_arrow
                elif file.schema_arrow != self._schema:
                    raise UserError(f"{path} and {self.path} have different columns.")
                for group in range(file.num_row_groups):
                    self._groups.append((path, group))
                    sizes.append(file.metadata.row_group(group).num_rows)
        self._starts = [0, *accumulate(sizes)]
        check_rows(self.path, len(self))
        self.names = self._schema.names
        described = json.loads((self._schema.metadata or {}).get(b"huggingface", "{}"))
        self._features = described.get("info", {}).get("features", {})

    def __len__(self) -> int:
        return self._starts[-1]

    def column(self, at: int) -> list[str]:
        """A column of images reads as their paths, and class numbers as their names."""
        name, kind = self.names[at], self._schema.types[at]
        if _has_field(kind, "path"):
            values = [value and value["path"] for value in self._read(f"{name}.path")]
        elif self._holds_bytes(at):
            return [""] * len(self)
        else:
            values = self._read(name)
        if classes := self._class_names(at):
            named = dict(enumerate(classes))
            return [named.get(value, "" if value == -1 else as_text(value)) for value in values]
        return [as_text(value) for value in values]

    def embedded(self, at: int) -> "ParquetImages | None":
        if not (len(self) and self._holds_bytes(at)):
            return None
        if _has_field(self._schema.types[at], "path"):  # Hugging Face may store paths alone
            with _open(self.path) as file:
                first = next(file.iter_batches(16, columns=[f"{self.names[at]}.bytes"]))
            if not any(value and value["bytes"] for value in first.column(0).to_pylist()):
                return None
        return ParquetImages(self._groups, self._starts, self.names[at])

    def write(self, folder: Path, edits: Edits) -> None:
        for path in self.paths:
            with (
                (folder / path.name).open("wb") as file,
                pq.ParquetWriter(file, self._schema) as out,
            ):
                for at, (owner, group) in enumerate(self._groups):
                    if owner == path:
                        out.write_table(self._edited(_read_group(path, group), at, edits))
                if edits.added and path == self.paths[-1]:
                    rows = [
                        {self.names[at]: self._typed(at, text) for at, text in cells.items()}
                        for cells in edits.added
                    ]
                    out.write_table(pa.Table.from_pylist(rows, self._schema))

    def _edited(self, rows: Any, group: int, edits: Edits) -> Any:
        at, span = edits.label_column, range(self._starts[group], self._starts[group + 1])
        labels = [
            self._typed(at, edits.labels[row]) if row in edits.labels else old
            for row, old in zip(span, rows.column(at).to_pylist(), strict=True)
        ]
        field = rows.schema.field(at)
        rows = rows.set_column(at, field, pa.array(labels, field.type))
        return rows.filter(pa.array([row not in edits.dropped for row in span], pa.bool_()))

    def _typed(self, at: int, text: str) -> object:
        kind = self._schema.types[at]
        if _has_field(kind, "path"):
            return {"path": text}
        if text in (classes := self._class_names(at)):
            return classes.index(text)
        plain = kind.value_type if pa.types.is_dictionary(kind) else kind
        try:
            return pa.scalar(text).cast(plain).as_py()
        except pa.ArrowException:
            raise UserError(
                f"The column {self.names[at]!r} of {kind} cannot hold {text!r}. Use --format csv."
            ) from None

    def _holds_bytes(self, at: int) -> bool:
        kind = self._schema.types[at]
        return _has_field(kind, "bytes") or kind in (pa.binary(), pa.large_binary())

    def _class_names(self, at: int) -> list[str]:
        feature = self._features.get(self.names[at])
        return feature.get("names", []) if isinstance(feature, dict) else []

    def _read(self, column: str) -> list[Any]:
        values: list[Any] = []
        for path in self.paths:
            with _open(path) as file:
                values += file.read([column]).column(0).to_pylist()
        return values


class ParquetImages:
    """Holds a few row groups at a time, so reading in order is the fast way."""

    def __init__(self, groups: list[tuple[Path, int]], starts: list[int], column: str) -> None:
        self._groups, self._starts, self._column = groups, starts, column
        self._lock = threading.Lock()
        self._group = lru_cache(maxsize=4)(self._read_column)

    def content(self, index: int) -> bytes:
        """The stored file; empty where the row has none."""
        group = bisect_right(self._starts, index) - 1
        with self._lock:
            value = self._group(group)[index - self._starts[group]].as_py()
        return (value["bytes"] if isinstance(value, dict) else value) or b""

    def open(self, index: int, size: int) -> Image.Image:
        try:
            return decode(io.BytesIO(self.content(index)), size)
        except UserError as error:
            raise UnreadableImage(str(error)) from error

    def digests(self, indices: Sequence[int]) -> list[bytes]:
        found = {}
        for index in sorted(indices):
            try:
                found[index] = digest(self.content(index))
            except UserError:
                found[index] = digest(b"unreadable row %d" % index)
        return [found[index] for index in indices]

    def _read_column(self, at: int) -> Any:
        return _read_group(*self._groups[at], [self._column]).column(0)


def _read_group(path: Path, group: int, columns: list[str] | None = None) -> Any:
    with _open(path) as file:
        return file.read_row_group(group, columns)


@contextmanager
def _open(path: Path) -> Iterator[Any]:
    try:
        with path.open("rb") as raw:  # pyarrow itself refuses a name that is not UTF-8
            yield pq.ParquetFile(raw)
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"{path} is not readable Parquet ({error}).") from error


def _has_field(kind: Any, name: str) -> bool:
    return pa.types.is_struct(kind) and kind.get_field_index(name) >= 0
