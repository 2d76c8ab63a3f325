"""The corrected dataset. See docs/export.md."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from o2utui.core.dataset import Dataset
from o2utui.core.errors import UserError
from o2utui.data.cells import as_cell, write_csv
from o2utui.data.images import FileImages
from o2utui.data.labels import class_key, some
from o2utui.data.listing import CHANGES_FILE
from o2utui.data.origin import Origin, Source
from o2utui.data.tables.rows import TABLE_SUFFIXES
from o2utui.export import convert
from o2utui.export.changes import REVIEWER, Change, Changes, Rules, plan_changes
from o2utui.export.same_format import Written, check_table, write_folders, write_npz, write_table
from o2utui.export.tree import Tree, check_destination, staging
from o2utui.runs.dataset import open_dataset, present_source
from o2utui.runs.folder import RunFolder

__all__ = ["FORMATS", "Change", "Exported", "Rules", "export"]

FORMATS = ("folders", "csv", "tsv", "jsonl", "parquet", "xlsx", "npz")
_OWN_FORMS = {"folders": write_folders, "table": write_table, "npz": write_npz}
_CHANGES_HEADER = ("id", "action", "old_label", "new_label", "by", "rule", "new_id")


@dataclass(frozen=True)
class Exported:
    changes: list[Change]
    samples: int  # training samples that remain
    warnings: list[str]
    source: Source | None  # how to scan it; None after a dry run, or with nothing to scan


def export(
    run: RunFolder,
    dest: Path,
    rules: Rules | None = None,
    *,
    format: str | None = None,
    copy: bool = False,
    dry_run: bool = False,
    moved_to: Path | None = None,
) -> Exported:
    """Fill the new folder `dest`, in the dataset's own form unless `format` names another."""
    if format not in (None, *FORMATS):
        raise UserError(f"Unknown --format {format!r}. Choose from: {', '.join(FORMATS)}.")
    if dest.suffix.lower() in (*TABLE_SUFFIXES, ".npz"):
        raise UserError(
            f"An export is a folder, holding the dataset and {CHANGES_FILE}. "
            f"Give one, such as {dest.with_suffix('')}; --format chooses the kind of file."
        )
    check_destination(dest, [])
    ranking, source = run.read_ranking(), present_source(run, moved_to, with_test=False)
    dataset, rows = open_dataset(run, moved_to, ranking, with_test=False)
    origin = dataset.origin
    assert origin is not None
    check_destination(dest, [origin.image_folder] if origin.image_folder else [])
    changes, warnings = plan_changes(run, ranking, dataset, rows, rules or Rules())
    warnings += _emptied(dataset, changes)

    format = _conversion(dataset, origin, format)
    if format is None and origin.form == "table":
        check_table(origin, changes)
    remaining = len(dataset.train.ids) - sum(change.new is None for change in changes.values())
    if dry_run:
        return Exported(list(changes.values()), remaining, warnings, None)
    try:
        with staging(dest) as folder:
            written = _write(dataset, origin, changes, Tree(folder, copy), format)
            _write_changes(folder / CHANGES_FILE, changes, written.ids)
    except OSError as error:
        raise UserError(f"Nothing was exported to {dest}: {error}") from error

    data = str(dest / written.data)
    scan: Source | None = Source(path=data)
    if format is None:
        scan = replace(source, path=data)
    elif dataset.train.images is None and format != "npz":
        scan = None
    if format is not None and dataset.train.groups is not None:
        warnings.append("The groups are not carried over: only the dataset's own form keeps them.")
    return Exported(list(changes.values()), remaining, warnings + written.warnings, scan)


def _conversion(dataset: Dataset, origin: Origin, format: str | None) -> str | None:
    """The format to convert to, or None to keep the dataset's own form."""
    if format == "folders" and dataset.train.images is None:
        raise UserError("Embeddings cannot go in class folders. Use --format npz or csv.")
    if origin.form == "benchmark":
        return format or ("csv" if isinstance(dataset.train.images, FileImages) else "npz")
    own = origin.path.suffix[1:].lower() if origin.form == "table" else origin.form
    return None if format == own and not origin.paths_need_labels else format


def _write(
    dataset: Dataset, origin: Origin, changes: Changes, tree: Tree, format: str | None
) -> Written:
    if format is None:
        return _OWN_FORMS[origin.form](dataset, origin, changes, tree)
    if format == "folders":
        return convert.to_folders(dataset, changes, tree)
    if format == "npz":
        return convert.to_npz(dataset, changes, tree)
    return convert.to_table(dataset, changes, tree, format)


def _emptied(dataset: Dataset, changes: Changes) -> list[str]:
    names = [*map(class_key, dataset.classes), ""]
    sizes = Counter(names[label] for label in dataset.train.labels.tolist())
    sizes.subtract(class_key(change.old) for change in changes.values())
    sizes.update(class_key(change.new) for change in changes.values() if change.new)
    empty = [name for name in dataset.classes if not sizes[class_key(name)]]
    if len(empty) == len(dataset.classes):
        raise UserError("That would drop every labelled image.")
    return [f"No training image is left in: {some(empty)}."] if empty else []


def _write_changes(path: Path, changes: Changes, new_ids: dict[int, str]) -> None:
    rows = (
        (
            as_cell(change.id),
            "drop" if change.new is None else "relabel",
            as_cell(change.old),
            as_cell(change.new or ""),
            *((REVIEWER, "") if change.cause == REVIEWER else ("rule", change.cause.lstrip("-"))),
            "" if change.new is None else as_cell(new_ids.get(row, change.id)),
        )
        for row, change in changes.items()
    )
    write_csv(path, _CHANGES_HEADER, rows)
