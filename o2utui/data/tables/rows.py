"""One table's rows, with their columns chosen and their files found."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from o2utui.core.dataset import Images
from o2utui.core.errors import UserError
from o2utui.data.listing import Disk, is_image
from o2utui.data.origin import HeldOutSource, Source
from o2utui.data.tables import columns
from o2utui.data.tables.paths import Resolver, Rule
from o2utui.data.tables.table import NotALabelTable, Table
from o2utui.data.tables.text import DelimitedTable, JsonLinesTable
from o2utui.data.tables.workbook import WorkbookTable

TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".jsonl", ".ndjson", ".parquet", ".xlsx")
_LIST = re.compile(r"""\[(["'].*["']|\d+, .*)\]""")


def open_table(paths: Sequence[Path], maybe_header: bool = True) -> Table:
    """Only Parquet comes in several files."""
    path = paths[0]
    match path.suffix.lower():
        case ".parquet":
            from o2utui.data.tables.parquet import ParquetTable  # pyarrow is slow to load

            return ParquetTable(paths)
        case ".xlsx":
            return WorkbookTable(path, maybe_header)
        case ".jsonl" | ".ndjson":
            return JsonLinesTable(path)
    return DelimitedTable(path, maybe_header)


@dataclass(frozen=True, kw_only=True)
class Rows:
    """The rows, in the table's order. Either `embedded` is set, or `rule` and `files` are."""

    table: Table
    path_at: int
    label_at: int
    split_at: int | None
    group_at: int | None
    ids: list[str]
    labels: list[str]
    truth: list[str] | None
    groups: list[str] | None
    embedded: Images | None = None
    rule: Rule | None = None
    files: list[str] = field(default_factory=list)  # "" where there is none
    paths_need_labels: bool = False

    def is_absolute(self, row: int) -> bool:
        return self.ids[row].startswith("/") and not (self.rule and self.rule.cut)

    @property
    def first_found(self) -> int:
        return next((row for row, file in enumerate(self.files) if file), 0)

    def choices(self) -> str:
        names, place = self.table.names, "stored in the table"
        if self.rule:
            row = self.first_found
            place = "at absolute paths" if self.is_absolute(row) else str(self.rule)
            place += "" if is_image(self.ids[row]) else ", with the extension added"
        split = "" if self.split_at is None else f", splits from {names[self.split_at]!r}"
        split += "" if self.group_at is None else f", groups from {names[self.group_at]!r}"
        sheet = f", sheet {self.table.sheet!r}" if isinstance(self.table, WorkbookTable) else ""
        return (
            f"{self.table.path.name}{sheet}: labels from column {names[self.label_at]!r}{split}, "
            f"images from {names[self.path_at]!r}, {place}."
        )


def read_rows(paths: list[Path], source: Source, disk: Disk, maybe_header: bool = True) -> Rows:
    table = open_table(paths, maybe_header)
    if not len(table):
        raise NotALabelTable(f"{table.path} has no rows.")
    path_at = columns.named_column(table, source.path_column, "--path-column")
    label_at = columns.named_column(table, source.label_column, "--label-column")
    truth_at = columns.named_column(table, source.truth_column, "--truth-column")
    split_at = columns.split_column(table, {path_at, label_at, truth_at})
    free = [at for at in range(len(table.names)) if at not in (label_at, truth_at, split_at)]
    free = free if path_at is None else [path_at]

    resolver, rules = Resolver(table.path, disk), list[Rule]()
    path_at, embedded = next(((at, e) for at in free if (e := table.embedded(at))), (0, None))
    if embedded is None:
        path_at, rules = columns.path_column(table, resolver, free)
        if table.has_header and maybe_header and resolver.is_image(rules, table.names[path_at]):
            return read_rows(paths, source, disk, maybe_header=False)
    group_at = columns.group_column(
        table, source.group_column, not isinstance(source, HeldOutSource)
    )
    for what, at in (("paths", path_at), ("labels", label_at), ("true labels", truth_at)):
        columns.check_not_groups(table, group_at, at, what)
    if label_at is None:
        label_at = columns.label_column(table, {path_at, truth_at, split_at}, group_at)
    ids, labels = [cell.strip() for cell in table.column(path_at)], table.column(label_at)
    _check_cells(table, ids, labels)

    rule, files, needed = None, list[str](), set[int]()
    hints = [labels] if split_at is None else [table.column(split_at), labels]
    if rules:
        rule = resolver.choose(rules, ids, hints)
        files, needed = resolver.resolve(rule, ids, hints)
        if needed:  # the cells alone do not tell the images apart
            base = os.path.join(rule.base, "")
            ids = [file.removeprefix(base) or name for name, file in zip(ids, files, strict=True)]
    elif not all(ids) or len(set(ids)) < len(ids):
        ids = [str(row) for row in range(len(ids))]
    return Rows(
        table=table,
        path_at=path_at,
        label_at=label_at,
        split_at=split_at,
        group_at=group_at,
        ids=ids,
        labels=labels,
        truth=None if truth_at is None else table.column(truth_at),
        groups=None if group_at is None else table.column(group_at),
        embedded=embedded,
        rule=rule,
        files=files,
        paths_need_labels=len(hints) - 1 in needed,
    )


def _check_cells(table: Table, ids: list[str], labels: list[str]) -> None:
    distinct = list(dict.fromkeys(labels))
    for column, cells in ((ids, ids), (labels, distinct)):
        if broken := next((cell for cell in cells if "\n" in cell and "\n" in cell.strip()), None):
            place = table.where(column.index(broken))
            raise UserError(f"{place}: a cell runs over several lines. Is a quote unclosed?")
    if listed := next(filter(_LIST.fullmatch, distinct), None):
        place = table.where(labels.index(listed))
        raise UserError(f"{place}: {listed} is a list, and o2u takes one label for each image.")
