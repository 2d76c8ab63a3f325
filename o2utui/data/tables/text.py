"""Tables in text: CSV and its relatives, `path label` lines, and JSON Lines."""

import csv
import io
import json
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import charset_normalizer

from o2utui.core.errors import UserError
from o2utui.data.listing import IMAGE_SUFFIXES
from o2utui.data.tables.table import (
    HEAD_ROWS,
    Edits,
    NotALabelTable,
    Table,
    check_bytes,
    check_rows,
    column_names,
    filled_width,
    find_header,
)

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_SPACE = " "
_SUFFIX = "|".join(map(re.escape, IMAGE_SUFFIXES))
# A path may hold spaces, so it ends at its extension where it has one.
_PATH_LABEL = re.compile(rf"\s*(.*?(?:{_SUFFIX})(?=\s|$)|\S*)\s*(.*?)\s*$", re.IGNORECASE)


class _TextTable(Table):
    """Keeps the file's lines, so that an edit leaves every other row as it was."""

    def __init__(self, path: Path) -> None:
        check_bytes(path)
        self.path = path
        readings = charset_normalizer.from_bytes(
            path.read_bytes(), cp_isolation=_ENCODINGS, threshold=math.inf
        )
        # By order, not by `best()`, which takes a few Chinese labels in UTF-8 for Windows-1252.
        found = min(readings, key=lambda one: _ENCODINGS.index(one.encoding), default=None)
        if found is None:
            raise NotALabelTable(f"{path} is not text in UTF-8, UTF-16 or Windows-1252.")
        self._encoding = "utf-8-sig" if found.bom and found.encoding == "utf_8" else found.encoding
        self._lines = io.StringIO(str(found), newline="").readlines()
        check_rows(path, len(self._lines))
        self._starts: list[int] = []  # each row's first line
        self._long: dict[int, int] = {}  # how many lines, for the rows that have several

    def __len__(self) -> int:
        return len(self._starts)

    def where(self, row: int) -> str:
        return f"{self.path.name}, line {self._starts[row] + 1}"

    def write(self, folder: Path, edits: Edits) -> None:
        lines = list(self._lines)
        newline = _ending(lines[0]) or "\n"
        for row in edits.dropped | edits.labels.keys():
            start, count = self._starts[row], self._long.get(row, 1)
            old = "".join(lines[start : start + count])
            lines[start : start + count] = [""] * count
            if row not in edits.dropped:
                cells = {edits.label_column: edits.labels[row]}
                lines[start] = self._edited(old.rstrip("\r\n"), cells) + _ending(old)
        text = "".join(lines)
        if edits.added:
            text += "" if _ending(text) else newline
            text += "".join(self._edited("", cells) + newline for cells in edits.added)
        try:
            content = text.encode(self._encoding)
        except UnicodeEncodeError:  # a new row that Windows-1252 cannot hold
            content = text.encode("utf-8-sig")
        (folder / self.path.name).write_bytes(content)

    def _edited(self, record: str, cells: Mapping[int, str]) -> str:
        raise NotImplementedError


class DelimitedTable(_TextTable):
    def __init__(self, path: Path, maybe_header: bool = True) -> None:
        super().__init__(path)
        self._delimiter = _delimiter(self._lines)
        head = [row for _, row in islice(self._records(), HEAD_ROWS)]
        first, header = find_header(head, maybe_header)
        self.has_header = header is not None
        widths = Counter(filled_width(row) for row in head[first:] if any(row))
        width = len(header) if header else max(widths, key=lambda w: (w > 1, widths[w]), default=0)
        self.names = column_names(header, width)
        self._cells: list[str] = []  # flat: a million small lists would keep the collector busy
        repeated = head[first - 1] if header else None
        for line, row in islice(self._records(), first, None):
            if row == repeated or not "".join(row).strip():
                continue
            if len(row) != width:
                if len(row) < width or filled_width(row) > width:
                    raise UserError(
                        f"{path}, line {line + 1}: expected {width} cells, found {len(row)}. "
                        "Mend or remove that line; a cell that holds the separator needs quotes."
                    )
                del row[width:]
            if self._spanned > 1:
                self._long[len(self._starts)] = self._spanned
            self._starts.append(line)
            self._cells += row

    def column(self, at: int) -> list[str]:
        return self._cells[at :: len(self.names)]

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        """The number of each record's first line, from 0, and its cells."""
        self._spanned = 1
        if self._delimiter == _SPACE:
            yield from enumerate(map(_path_and_label, self._lines))
            return
        reader = self._reader(self._lines)
        line = 0
        try:
            for row in reader:
                self._spanned = reader.line_num - line
                yield line, row
                line += self._spanned
        except csv.Error as error:
            raise UserError(
                f"{self.path}, line {line + 1}: a quote is unclosed or misplaced ({error})."
            ) from error

    def _reader(self, lines: list[str]) -> Any:
        return csv.reader(lines, delimiter=self._delimiter, skipinitialspace=True, strict=True)

    def _edited(self, record: str, cells: Mapping[int, str]) -> str:
        if self._delimiter == _SPACE:
            return _SPACE.join(cells.get(at, old) for at, old in enumerate(_path_and_label(record)))
        # The cells as written, with their quotes and padding.
        cell = re.compile(rf'[{self._delimiter}]( *"(?:[^"]|"")*"|[^{self._delimiter}]*)')
        written = cell.findall(self._delimiter + record) if record else [""] * len(self.names)
        for at, text in cells.items():
            quoted = written[at].startswith('"') or re.search(f'["\r\n{self._delimiter}]', text)
            written[at] = '"' + text.replace('"', '""') + '"' if quoted else text
        return self._delimiter.join(written)


class JsonLinesTable(_TextTable):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        # Numbers stay as written: 7.0 is not 7.
        decode = json.JSONDecoder(
            parse_int=str, parse_float=str, parse_constant=lambda _: ""
        ).decode
        self._rows: list[dict[str, Any]] = []
        for line, text in enumerate(self._lines):
            if text.isspace():
                continue
            try:
                row = decode(text)
            except ValueError as error:
                raise UserError(f"{path}, line {line + 1}: not JSON ({error}).") from error
            if not isinstance(row, dict):
                raise UserError(f"{path}, line {line + 1}: expected one JSON object on each line.")
            self._starts.append(line)
            self._rows.append(row)
        self.names = list(dict.fromkeys(key for row in self._rows for key in row))

    def column(self, at: int) -> list[str]:
        values = (row.get(self.names[at]) for row in self._rows)
        return [v if isinstance(v, str) else "" if v is None else json.dumps(v) for v in values]

    def _edited(self, record: str, cells: Mapping[int, str]) -> str:
        row = json.loads(record or "{}")
        for at, text in cells.items():
            row[self.names[at]] = self._typed(self.names[at], text)
        return json.dumps(row, ensure_ascii=False)

    def _typed(self, name: str, text: str) -> object:
        """A column of numbers stays one."""
        rows = (json.loads(self._lines[line]) for line in self._starts)
        example = next((row[name] for row in rows if row.get(name) not in (None, "")), "")
        try:
            return text if isinstance(example, str) else json.loads(text)
        except ValueError:
            return text


def _ending(text: str) -> str:
    return next((end for end in ("\r\n", "\n", "\r") if text.endswith(end)), "")


def _path_and_label(line: str) -> list[str]:
    found = _PATH_LABEL.match(line)
    assert found is not None
    return list(found.groups())


def _delimiter(lines: list[str]) -> str:
    """The one that cuts the most lines into the same number of cells. Failing any, spaces."""
    head = [re.sub('"[^"]*"', "", line) for line in lines[:HEAD_ROWS] if line.strip()]

    def agreement(delimiter: str) -> int:
        counts = Counter(line.count(delimiter) for line in head)
        return max((lines for count, lines in counts.items() if count), default=0)

    best = max("\t;,|", key=agreement)
    return best if 2 * sum(best in line for line in head) > len(head) else _SPACE
