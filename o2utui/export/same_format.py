"""Writing a dataset again in the form it came in, with only the changes changed."""

import os
import shutil
import zipfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from o2utui.core.dataset import Split
from o2utui.core.errors import UserError
from o2utui.data.arrays import Npz
from o2utui.data.images import FileImages
from o2utui.data.labels import LabelTexts, class_key, commonest
from o2utui.data.listing import CHANGES_FILE, shared_folder
from o2utui.data.origin import Origin, SourcedDataset
from o2utui.data.tables.paths import as_unicode
from o2utui.data.tables.rows import open_table
from o2utui.data.tables.table import Edits
from o2utui.export.changes import Change, Changes, Place
from o2utui.export.tree import Tree, safe_name


@dataclass(frozen=True)
class Written:
    data: str = ""  # what to scan, within the export
    ids: dict[Place, str] = field(default_factory=dict)  # the new ids, where they differ
    warnings: list[str] = field(default_factory=list)


class Edited(NamedTuple):
    """A split that has changes, and where its labels are kept."""

    split: Split
    origin: Origin
    changes: dict[int, Change]  # by row of the split


def edited_splits(dataset: SourcedDataset, changes: Changes) -> list[Edited]:
    """Refuses changes that the dataset's own form cannot take."""
    assert dataset.origin is not None
    origins, edited = {"train": dataset.origin, **dataset.held_out_origins}, []
    for name, split in dataset.splits.items():
        own = {row: change for (of, row), change in changes.items() if of == name}
        if not own and name != "train":
            continue
        origin = origins[name]
        if origin.form == "benchmark":
            raise UserError(
                "The test set is a benchmark, which has no form to write. Use --format."
            )
        if origin.form == "table" and origin.path.name.lower() == CHANGES_FILE:
            raise UserError(
                f"An export has its own {CHANGES_FILE}. Rename the table, or use --format."
            )
        if origin.paths_need_labels and any(change.new for change in own.values()):
            raise UserError(
                f"In {origin.path} the label also says which folder a file is in, so a new label "
                "would mean another image. Use --format csv or --format folders."
            )
        edited.append(Edited(split, origin, own))
    return edited


def write_own_form(whole: Origin, edited: Sequence[Edited], tree: Tree) -> Written:
    """One source, with the changes to those of its splits that are in `edited`.

    Images are put where a table's cells say, so that no path needs rewriting.
    """
    if whole.form == "npz":
        return _write_npz(whole.path, edited, tree)
    leaving = Counter(
        files[row]
        for split, origin, changes in edited
        if (files := _files(split))
        for row, change in changes.items()
        if change.new is None or origin.form == "folders"
    )
    kept = list(Counter(whole.files) - leaving)
    is_table = whole.form == "table"
    root = shared_folder([str(whole.path), *kept]) if is_table else os.path.join(whole.path, "")
    for file in kept:  # first, so that they keep their names
        tree.add_file(tree.claim(file.removeprefix(root)), file)
    ids: dict[Place, str] = {}
    for each in edited:
        if each.origin.form == "folders":
            ids |= _move(each, root, tree)
    if not is_table:
        return Written(ids=ids)

    name = str(whole.path).removeprefix(root)
    folder = tree.path(name).parent
    by_table: dict[tuple[Path, ...], list[Edited]] = {}
    for each in edited:
        if each.origin.form == "table":
            by_table.setdefault(tuple(each.origin.tables), []).append(each)
    for untouched in {*whole.tables, *whole.other_tables}.difference(*by_table):
        shutil.copyfile(untouched, folder / untouched.name)
    for splits in by_table.values():
        _write_table(splits, folder)
    return Written(name, ids)


def _move(edited: Edited, root: str, tree: Tree) -> dict[Place, str]:
    """Puts each relabelled image in its new class folder. Returns their ids."""
    files, folders = _files(edited.split), edited.origin.class_folders
    home = os.path.join(edited.origin.path, "").removeprefix(root)
    above, ids = os.path.dirname(next(iter(folders.values()))), {}
    for row, change in edited.changes.items():
        if change.new is not None:
            folder = folders.get(class_key(change.new), os.path.join(above, safe_name(change.new)))
            name = tree.claim(os.path.join(home, folder, os.path.basename(files[row])))
            tree.add_file(name, files[row])
            ids[change.split, row] = name.removeprefix(home)
    return ids


def _write_table(splits: Sequence[Edited], folder: Path) -> None:
    """The one table that holds these splits."""
    first = splits[0].origin
    table = open_table(first.tables, first.has_header)
    path_at = table.names.index(first.path_column or "")
    label_at = table.names.index(first.label_column or "")
    spellings = LabelTexts.of(table.column(label_at)).spellings()
    spelled = {key: commonest(found) for key, found in spellings.items()}
    labels, gone, added = {}, set(), []
    for _, origin, changes in splits:
        assert origin.rows is not None
        for row, change in changes.items():
            at = int(origin.rows[row])
            label = change.new and spelled.get(class_key(change.new), change.new)
            if label is None:
                gone.add(at)
            elif at < 0:
                added.append({path_at: as_unicode(change.id), label_at: label})
            else:
                labels[at] = label
    edits = Edits(label_column=label_at, labels=labels, dropped=frozenset(gone - {-1}), added=added)
    table.write(folder, edits)


def _write_npz(path: Path, edited: Sequence[Edited], tree: Tree) -> Written:
    """Every array that has a row for each sample of a split loses its dropped rows."""
    npz, arrays, kept = Npz(path), {}, dict[str, np.ndarray]()
    names = npz.class_names()
    for _, origin, changes in edited:
        assert origin.rows is not None and origin.label_column is not None
        labels = npz[origin.label_column]
        keep = np.ones(len(labels), bool)
        for row, change in changes.items():
            if change.new is None:
                keep[origin.rows[row]] = False
            else:
                labels = _relabelled(labels, int(origin.rows[row]), change.new, names)
        arrays[origin.label_column] = labels[keep]
        if keep.all():
            continue
        kept |= {
            name: keep for name in npz.names if npz.is_by_sample(name, len(keep), origin.split)
        }
        if not npz.find(
            ["ids"], split := origin.split
        ):  # or the rows could not be told apart again
            rows = np.flatnonzero(keep)
            if split == "train":
                arrays["ids"] = rows
            else:
                arrays[f"{split}_ids"] = np.array([f"{split}/{row}" for row in rows], str)
    with (
        zipfile.ZipFile(path) as old,
        zipfile.ZipFile(tree.path(path.name), "w", old.infolist()[0].compress_type) as new,
    ):
        for member in dict.fromkeys([*old.namelist(), *(f"{name}.npy" for name in arrays)]):
            name = member.removesuffix(".npy")
            with new.open(member, "w", force_zip64=True) as file:
                if name in arrays:
                    np.save(file, arrays[name])
                elif name in kept:
                    np.save(file, npz[name][kept[name]])
                else:
                    with old.open(member) as content:
                        shutil.copyfileobj(content, file)
    return Written(path.name)


def _relabelled(labels: np.ndarray, row: int, label: str, names: list[str] | None) -> np.ndarray:
    """Writes the class as the array does: a name, a number or a one-hot row."""
    if labels.dtype.kind in "US":
        text = np.array(label if labels.dtype.kind == "U" else os.fsencode(label))
        labels = labels.astype(np.result_type(labels, text), copy=False)
        labels[row] = text
        return labels
    names = names or (["False", "True"] if label in ("False", "True") else None)
    try:
        number = [*map(class_key, names)].index(class_key(label)) if names else int(label)
        width = labels[row].size
        labels[row] = number if width == 1 else np.eye(1, width, range(width).index(number))[0]
    except (ValueError, OverflowError):
        raise UserError(
            f"The labels' array cannot hold the class {label!r}. Use another --format."
        ) from None
    return labels


def _files(split: Split) -> list[str]:
    return split.images.paths if isinstance(split.images, FileImages) else []
