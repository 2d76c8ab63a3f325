"""Excel workbooks."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from o2utui.core.errors import UserError
from o2utui.data.arrays import as_text
from o2utui.data.tables.table import (
    HEAD_ROWS,
    Edits,
    Table,
    check_bytes,
    column_names,
    filled_width,
    find_header,
)

_SHEET_ROWS = 1 << 20


class WorkbookTable(Table):
    """The sheet with the most rows. A formula counts as its saved value."""

    def __init__(self, path: Path, maybe_header: bool = True) -> None:
        check_bytes(path)
        self.path = path
        book = self._load(read_only=True, data_only=True)
        try:
            sheets = {sheet.title: _rows(sheet) for sheet in book.worksheets}
        finally:
            book.close()
        self.sheet = max(sheets, key=lambda title: sum(map(any, sheets[title])))
        rows = sheets[self.sheet]
        first, header = find_header(rows[:HEAD_ROWS], maybe_header)
        self.has_header = header is not None
        self._numbers = [at + 1 for at in range(first, len(rows)) if filled_width(rows[at])]
        self._rows = [rows[number - 1] for number in self._numbers]
        self.names = column_names(header, max(map(filled_width, [header or [], *self._rows])))

    def __len__(self) -> int:
        return len(self._rows)

    def column(self, at: int) -> list[str]:
        return [row[at] if at < len(row) else "" for row in self._rows]

    def where(self, row: int) -> str:
        return f"{self.path.name}, row {self._numbers[row]}"

    def write(self, folder: Path, edits: Edits) -> None:
        # Values, not formulas: openpyxl would save those without their results.
        book = self._load(data_only=True)
        sheet = book[self.sheet]
        examples = {
            text: sheet.cell(number, edits.label_column + 1).value
            for number, text in zip(self._numbers, self.column(edits.label_column), strict=True)
        }

        def put(number: int, at: int, text: str) -> None:
            value = examples.get(text, text) if at == edits.label_column else text
            _set_cell(sheet.cell(number, at + 1), value)

        for row, text in edits.labels.items():
            put(self._numbers[row], edits.label_column, text)
        for number, cells in enumerate(edits.added, self._numbers[-1] + 1):
            for at, text in cells.items():
                put(number, at, text)
        _delete_rows(sheet, sorted(self._numbers[row] for row in edits.dropped))
        book.save(folder / self.path.name)

    def _load(self, **options: bool) -> Any:
        import openpyxl

        try:
            with warnings.catch_warnings(action="ignore"):  # about styles and extensions
                return openpyxl.load_workbook(self.path, **options)
        except OSError:
            raise
        except Exception as error:  # from zipfile, the XML parser or openpyxl itself
            raise UserError(f"{self.path} is not a readable workbook ({error}).") from error


def write_workbook(path: Path, rows: Sequence[Sequence[str]]) -> None:
    import openpyxl

    if len(rows) > _SHEET_ROWS:
        raise UserError(f"A sheet holds at most {_SHEET_ROWS:,} rows. Use another --format.")
    book = openpyxl.Workbook()
    for number, row in enumerate(rows, 1):
        for at, text in enumerate(row, 1):
            _set_cell(book.active.cell(number, at), text)
    book.save(path)


def _set_cell(cell: Any, value: object) -> None:
    from openpyxl.utils.exceptions import IllegalCharacterError

    try:
        cell.value = value
    except IllegalCharacterError:
        raise UserError(f"A workbook cannot hold {value!r}. Use another --format.") from None
    if isinstance(value, str):
        cell.data_type = "s"  # or text that starts with = would be a formula


def _rows(sheet: Any) -> list[list[str]]:
    sheet.reset_dimensions()  # some writers state them wrongly
    return [[as_text(value) for value in row] for row in sheet.iter_rows(values_only=True)]


def _delete_rows(sheet: Any, numbers: list[int]) -> None:
    """Deletes these ascending rows in one pass; `delete_rows` moves all the rest each time."""
    from openpyxl.worksheet.cell_range import CellRange

    if not numbers:
        return
    last, width = sheet.max_row, sheet.max_column
    for gone, (number, end) in enumerate(zip(numbers, [*numbers[1:], last + 1], strict=True), 1):
        if number + 1 < end:
            sheet.move_range(CellRange(None, 1, number + 1, width, end - 1), rows=-gone)
    sheet.delete_rows(last - len(numbers) + 1, len(numbers))
