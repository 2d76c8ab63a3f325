"""A label table and the files around it, as samples."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from o2utui.core.data.dataset import Images, Origin, Source
from o2utui.core.data.folders import read_split_folder
from o2utui.core.data.images import FileImages
from o2utui.core.data.labels import Labels, class_key, counted, some
from o2utui.core.data.listing import Disk, is_image, split_named
from o2utui.core.data.reading import Part, Reading
from o2utui.core.data.tables import columns
from o2utui.core.data.tables.paths import Resolver, Rule
from o2utui.core.data.tables.table import NotALabelTable, Table
from o2utui.core.data.tables.text import DelimitedTable, JsonLinesTable
from o2utui.core.data.tables.workbook import WorkbookTable
from o2utui.core.errors import UserError

TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".jsonl", ".ndjson", ".parquet", ".xlsx")
MISSING = "file not found"


def open_table(paths: Sequence[Path], maybe_header: bool = True) -> Table:
    """Only Parquet comes in several files."""
    path = paths[0]
    match path.suffix.lower():
        case ".parquet":
            from o2utui.core.data.tables.parquet import ParquetTable  # pyarrow is slow to load

            return ParquetTable(paths)
        case ".xlsx":
            return WorkbookTable(path, maybe_header)
        case ".jsonl" | ".ndjson":
            return JsonLinesTable(path)
    return DelimitedTable(path, maybe_header)


@dataclass(frozen=True, kw_only=True)
class _Rows:
    """A table's rows, in its order."""

    table: Table
    path_at: int
    label_at: int
    split_at: int | None
    ids: list[str]
    labels: list[str]
    truth: list[str] | None
    files: list[str] | None = None  # "" where there is none; None where images are embedded
    rule: Rule | None = None
    embedded: Images | None = None


def read_tables(tables: dict[str, list[Path]], source: Source, disk: Disk) -> Reading:
    """`tables` has the train table, and perhaps those of val and test."""
    rows = _read_rows(tables["train"], source, disk)
    table, home = rows.table, rows.table.path.parent
    reading = Reading(notes=[_choices(rows)])
    chosen = _by_split(rows, reading)
    train_rows = chosen.pop("train", [])
    reading.parts = {split: _part(rows, some_rows) for split, some_rows in chosen.items()}
    files = list(rows.files or [])

    other_tables = []
    for split in sorted(tables.keys() - {"train"} - chosen.keys()):
        other_tables += tables[split]
        try:
            other = _read_rows(tables[split], replace(source, truth_column=None), disk)
        except UserError as error:
            reading.notes.append(f"No {split} split was read. {error}")
            continue
        found = _by_split(replace(other, split_at=None), reading).get("train", [])
        reading.parts[split] = _part(other, found)
        reading.notes.append(f"The {split} split is {other.table.path.name}.")
        files += other.files or []
    files += _add_split_folders(home, files, reading, disk)

    folder = _image_folder(rows)
    unlisted = _unlisted(folder, set(files), disk) if folder else []
    if unlisted:
        reading.notes.append(f"Without a row, so unlabelled: {counted(len(unlisted), 'file')}.")
    if missing := sum(reason == MISSING for _, reason in reading.skipped):
        reading.notes.append(f"Without a file, so skipped: {counted(missing, 'row')}.")
    if folder and (unused := _unused_folders(home, folder, files, disk)):
        reading.notes.append(f"No row points into these folders, so they were not read: {unused}.")
    if unlisted:
        rows = _with_unlisted(rows, unlisted)
        train_rows += range(len(table), len(rows.ids))
    train_rows = _in_order(rows, train_rows)
    reading.parts["train"] = _part(rows, train_rows, ordered=True)
    positions = np.array(train_rows, np.int64)
    reading.origin = Origin(
        form="table",
        path=table.path,
        tables=tables["train"],
        other_tables=other_tables,
        files=[file for file in files if file] + unlisted,
        image_folder=Path(folder) if folder else None,
        path_column=table.names[rows.path_at],
        label_column=table.names[rows.label_at],
        has_header=table.has_header,
        rows=np.where(positions < len(table), positions, -1),
    )
    return reading


def _read_rows(paths: list[Path], source: Source, disk: Disk, maybe_header: bool = True) -> _Rows:
    table = open_table(paths, maybe_header)
    if not len(table):
        raise NotALabelTable(f"{table.path} has no rows.")
    path_at = columns.named_column(table, source.path_column, "--path-column")
    label_at = columns.named_column(table, source.label_column, "--label-column")
    truth_at = columns.named_column(table, source.truth_column, "--truth-column")
    split_at = columns.split_column(table, {path_at, label_at, truth_at})
    free = [at for at in range(len(table.names)) if at not in (label_at, truth_at, split_at)]
    free = free if path_at is None else [path_at]

    resolver, rule, files = Resolver(table.path, disk), None, None
    path_at, embedded = next(((at, e) for at in free if (e := table.embedded(at))), (0, None))
    if embedded is None:
        path_at, rule = columns.path_column(table, resolver, free)
        if table.has_header and maybe_header and resolver.is_image(rule, table.names[path_at]):
            return _read_rows(paths, source, disk, maybe_header=False)
    if label_at is None:
        label_at = columns.label_column(table, {path_at, truth_at, split_at})
    ids, labels = [cell.strip() for cell in table.column(path_at)], table.column(label_at)
    _check_cells(table, ids, labels)
    if rule is not None:
        hints = [labels] if split_at is None else [table.column(split_at), labels]
        files = resolver.resolve(rule, ids, hints)
    elif not all(ids) or len(set(ids)) < len(ids):
        ids = [str(row) for row in range(len(ids))]
    return _Rows(
        table=table,
        path_at=path_at,
        label_at=label_at,
        split_at=split_at,
        ids=ids,
        labels=labels,
        truth=None if truth_at is None else table.column(truth_at),
        files=files,
        rule=rule,
        embedded=embedded,
    )


def _check_cells(table: Table, ids: list[str], labels: list[str]) -> None:
    for cells in (ids, [*dict.fromkeys(labels)]):
        if broken := next((cell for cell in cells if "\n" in cell.strip()), None):
            row = (ids if cells is ids else labels).index(broken)
            raise UserError(
                f"{table.where(row)}: a cell runs over several lines. Is a quote unclosed?"
            )
    if isinstance(table, DelimitedTable | WorkbookTable):
        return
    if listed := next(
        (
            cell
            for cell in set(labels)
            if cell[:2] in ('["', "['") or cell[:1] == "[" and cell[1:2].isdigit()
        ),
        None,
    ):
        raise UserError(f"{table.where(labels.index(listed))}: {listed} is a list; give one label.")


def _choices(rows: _Rows) -> str:
    names = rows.table.names
    place = "stored in the table"
    if rows.rule and rows.files:
        first = next(at for at, file in enumerate(rows.files) if file)
        place = (
            "at absolute paths"
            if os.path.isabs(rows.ids[first]) and not rows.rule.cut
            else str(rows.rule)
        )
        place += "" if is_image(rows.ids[first]) else ", with the extension added"
    split = "" if rows.split_at is None else f", splits from {names[rows.split_at]!r}"
    sheet = f", sheet {rows.table.sheet!r}" if isinstance(rows.table, WorkbookTable) else ""
    return (
        f"{rows.table.path.name}{sheet}: labels from column {names[rows.label_at]!r}{split}, "
        f"images from {names[rows.path_at]!r}, {place}."
    )


def _by_split(rows: _Rows, reading: Reading) -> dict[str, list[int]]:
    """The rows of each split. Those without a file or a known split are skipped."""
    usable = list(range(len(rows.ids)))
    if rows.files is not None:
        reading.skipped += [
            (name, MISSING) if name else (rows.table.where(row), "no path")
            for row, (name, file) in enumerate(zip(rows.ids, rows.files, strict=True))
            if not file
        ]
        usable = [row for row, file in enumerate(rows.files) if file]
    if rows.split_at is None:
        return {"train": usable}
    cells = rows.table.column(rows.split_at)
    meaning = {cell: split_named(cell) if cell.strip() else "train" for cell in set(cells)}
    chosen: dict[str, list[int]] = {}
    for row in usable:
        if split := meaning[cells[row]]:
            chosen.setdefault(split, []).append(row)
        else:
            reading.skipped.append(
                (rows.ids[row], f"split {cells[row]!r} is not train, val or test")
            )
    return chosen


def _in_order(rows: _Rows, chosen: list[int]) -> list[int]:
    """By file, so that neither the order of rows nor their way of writing paths matters."""
    if rows.files is None:
        return chosen
    keys = {label: class_key(label) for label in set(rows.labels)}
    chosen = sorted(chosen, key=[keys[label] for label in rows.labels].__getitem__)
    return sorted(chosen, key=rows.files.__getitem__)


def _part(rows: _Rows, chosen: list[int], ordered: bool = False) -> Part:
    whole = Part(
        ids=rows.ids,
        labels=Labels.of(rows.labels),
        truth=None if rows.truth is None else Labels.of(rows.truth),
        images=rows.embedded or FileImages(rows.files or []),
    )
    part = whole.take(chosen if ordered else _in_order(rows, chosen))
    if isinstance(part.images, FileImages):
        paths = part.images.paths
        for at in range(1, len(paths)):
            if paths[at] == paths[at - 1]:  # one file has one id, however its rows spell it
                part.ids[at] = part.ids[at - 1]
    return part


def _add_split_folders(home: Path, files: list[str], reading: Reading, disk: Disk) -> list[str]:
    """Class folders in a val/ or test/ that no row points into are that split."""
    added: list[str] = []
    for name in disk.list(str(home)).folders:
        split, prefix = split_named(name), os.path.join(home, name, "")
        if split in (None, "train", *reading.parts) or any(f.startswith(prefix) for f in files):
            continue
        if split and (part := read_split_folder(home, name, disk)):
            reading.parts[split] = part
            reading.notes.append(f"The {split} split is the class folders in {name}/.")
            added += [os.path.join(home, image) for image in part.ids]
    return added


def _image_folder(rows: _Rows) -> str | None:
    """Where files without a row count as the table's own: not in some far-off pool of images."""
    if not (rows.files and rows.rule):
        return None
    found = [file for file in rows.files if file]
    folder = os.path.dirname(os.path.commonprefix([min(found), max(found)]))
    return folder if Path(folder).is_relative_to(rows.rule.base) else None


def _unlisted(folder: str, listed: set[str], disk: Disk) -> list[str]:
    prefix = os.path.join(folder, "")
    unlisted = [file for name in disk.walk(folder).images if (file := prefix + name) not in listed]
    if unlisted:  # the table may reach the same folder through a link
        homes = {home: os.path.realpath(home) for home in {f.rpartition("/")[0] for f in listed}}
        if any(home != real for home, real in homes.items()):
            real = {
                homes[home] + "/" + name for home, _, name in (f.rpartition("/") for f in listed)
            }
            unlisted = [
                file
                for file in unlisted
                if os.path.join(os.path.realpath(os.path.dirname(file)), os.path.basename(file))
                not in real
            ]
    return unlisted


def _unused_folders(home: Path, folder: str, files: list[str], disk: Disk) -> str:
    unused = []
    for name in disk.list(str(home)).folders:
        path = os.path.join(home, name)
        if disk.list(path).images and not Path(path).is_relative_to(folder):
            prefix = path + os.sep
            if not any(file.startswith(prefix) for file in files):
                unused.append(name + "/")
    return some(unused)


def _with_unlisted(rows: _Rows, unlisted: list[str]) -> _Rows:
    """Files without a row get the id that a row for them would have."""
    assert rows.files is not None and rows.rule is not None
    name, file = next((n, f) for n, f in zip(rows.ids, rows.files, strict=True) if f)
    base = os.path.join(rows.rule.base, "")
    lead = base if os.path.isabs(name) else ""
    if rows.rule.cut:
        lead = "/".join(name.replace("\\", "/").split("/")[: rows.rule.cut]) + "/"
    ids = [lead + path.removeprefix(base) for path in unlisted]
    if is_image(file) and not is_image(name):
        stems = Counter(path.rpartition(".")[0] for path in {*rows.files, *unlisted})
        ids = [
            name.rpartition(".")[0] if stems[path.rpartition(".")[0]] == 1 else name
            for name, path in zip(ids, unlisted, strict=True)
        ]
    blank = [""] * len(ids)
    return replace(
        rows,
        ids=rows.ids + ids,
        files=rows.files + unlisted,
        labels=rows.labels + blank,
        truth=None if rows.truth is None else rows.truth + blank,
    )
