"""The corrected dataset. See docs/export.md."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from o2utui.core.dataset import Dataset
from o2utui.core.errors import UserError
from o2utui.data import read_dataset
from o2utui.data.cells import as_cell, write_csv
from o2utui.data.images import FileImages
from o2utui.data.labels import class_key, some
from o2utui.data.listing import CHANGES_FILE
from o2utui.data.origin import Origin, Source
from o2utui.data.tables.rows import TABLE_SUFFIXES
from o2utui.export import convert
from o2utui.export.changes import REVIEWER, Change, Changes, Place, Rules, plan_changes
from o2utui.export.same_format import Edited, Written, edited_splits, write_own_form
from o2utui.export.tree import Tree, check_destination, staging
from o2utui.runs.dataset import open_dataset, present_source
from o2utui.runs.folder import RunFolder
from o2utui.runs.verdicts import read_verdicts

__all__ = ["FORMATS", "Change", "Exported", "Rules", "export"]

FORMATS = ("folders", "csv", "tsv", "jsonl", "parquet", "xlsx", "npz")
_CHANGES_HEADER = ("id", "action", "old_label", "new_label", "by", "rule", "new_id", "split")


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
    rankings, verdicts = run.read_rankings(), read_verdicts(run)
    source = present_source(run, moved_to, any(verdict.split == "test" for verdict in verdicts))
    dataset, _ = open_dataset(run, moved_to, rankings["train"], with_test=bool(source.test))
    if (run.config["source"] or {}).get("test") and not source.test:
        rankings.pop("test", None)  # a test split in the dataset itself is not the one ranked
    origin = dataset.origin
    assert origin is not None
    wholes = [origin, *(each.whole for each in dataset.held_out_origins.values() if each.whole)]
    check_destination(dest, [each.image_folder for each in wholes if each.image_folder])
    changes, warnings = plan_changes(run, rankings, dataset, verdicts, rules or Rules())
    warnings += _emptied(dataset, changes)
    if source.test and not any(split == "test" for split, _ in changes):
        source = replace(source, test=None)
        dataset = read_dataset(source)

    format = _conversion(dataset, origin, format)
    edited = [] if format else edited_splits(dataset, changes)
    dropped = sum(change.split == "train" and change.new is None for change in changes.values())
    remaining = len(dataset.train.ids) - dropped
    if dry_run:
        return Exported(list(changes.values()), remaining, warnings, None)
    try:
        with staging(dest) as folder:
            if format:
                written = [_convert(dataset, changes, Tree(folder, copy), format)]
            else:
                written = _write_sources(origin, edited, folder, copy)
            ids = {place: name for each in written for place, name in each.ids.items()}
            _write_changes(folder / CHANGES_FILE, changes, ids)
    except OSError as error:
        raise UserError(f"Nothing was exported to {dest}: {error}") from error

    data, *test = (str(dest / each.data) for each in written)
    scan: Source | None = Source(path=data)
    if format is None:
        scan = replace(source, path=data, test=next(iter(test), None))
    elif dataset.train.images is None and format != "npz":
        scan = None
    if format is not None and dataset.train.groups is not None:
        warnings.append("The groups are not carried over: only the dataset's own form keeps them.")
    return Exported(list(changes.values()), remaining, warnings + written[0].warnings, scan)


def _conversion(dataset: Dataset, origin: Origin, format: str | None) -> str | None:
    """The format to convert to, or None to keep the dataset's own form."""
    if format == "folders" and dataset.train.images is None:
        raise UserError("Embeddings cannot go in class folders. Use --format npz or csv.")
    if origin.form == "benchmark":
        return format or ("csv" if isinstance(dataset.train.images, FileImages) else "npz")
    own = origin.path.suffix[1:].lower() if origin.form == "table" else origin.form
    return None if format == own and not origin.paths_need_labels else format


def _write_sources(origin: Origin, edited: list[Edited], folder: Path, copy: bool) -> list[Written]:
    """The dataset; or, if a separate test set has changes, the two in train/ and test/."""
    if (separate := edited[-1].origin.whole) is None:
        return [write_own_form(origin, edited, Tree(folder, copy))]
    written = []
    for name, whole, splits in ("train", origin, edited[:-1]), ("test", separate, edited[-1:]):
        one = write_own_form(whole, splits, Tree(folder / name, copy))
        written.append(replace(one, data=f"{name}/{one.data}"))
    return written


def _convert(dataset: Dataset, changes: Changes, tree: Tree, format: str) -> Written:
    if format == "folders":
        return convert.to_folders(dataset, changes, tree)
    if format == "npz":
        return convert.to_npz(dataset, changes, tree)
    return convert.to_table(dataset, changes, tree, format)


def _emptied(dataset: Dataset, changes: Changes) -> list[str]:
    names = [*map(class_key, dataset.classes), ""]
    sizes = Counter(names[label] for label in dataset.train.labels.tolist())
    trained = [change for change in changes.values() if change.split == "train"]
    sizes.subtract(class_key(change.old) for change in trained)
    sizes.update(class_key(change.new) for change in trained if change.new)
    empty = [name for name in dataset.classes if not sizes[class_key(name)]]
    if len(empty) == len(dataset.classes):
        raise UserError("That would drop every labelled image.")
    return [f"No training image is left in: {some(empty)}."] if empty else []


def _write_changes(path: Path, changes: Changes, new_ids: dict[Place, str]) -> None:
    rows = (
        (
            as_cell(change.id),
            "drop" if change.new is None else "relabel",
            as_cell(change.old),
            as_cell(change.new or ""),
            *((REVIEWER, "") if change.cause == REVIEWER else ("rule", change.cause.lstrip("-"))),
            "" if change.new is None else as_cell(new_ids.get(place, change.id)),
            change.split,
        )
        for place, change in changes.items()
    )
    write_csv(path, _CHANGES_HEADER, rows)
