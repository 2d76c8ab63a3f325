"""Writing a dataset again in the form it came in, with only the changes changed."""

import os
import shutil
import zipfile
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from o2utui.core.dataset import Dataset
from o2utui.core.errors import UserError
from o2utui.data.arrays import Npz
from o2utui.data.images import FileImages
from o2utui.data.labels import LabelTexts, class_key, commonest
from o2utui.data.listing import CHANGES_FILE, shared_folder
from o2utui.data.origin import Origin
from o2utui.data.tables.paths import as_unicode
from o2utui.data.tables.rows import open_table
from o2utui.data.tables.table import Edits
from o2utui.export.changes import Changes
from o2utui.export.tree import Tree, safe_name


@dataclass(frozen=True)
class Written:
    data: str = ""  # what to scan, within the export
    ids: dict[int, str] = field(default_factory=dict)  # the new ids, by row, where they differ
    warnings: list[str] = field(default_factory=list)


def write_folders(dataset: Dataset, origin: Origin, changes: Changes, tree: Tree) -> Written:
    files, root = _files(dataset), os.path.join(origin.path, "")
    changed = {files[row] for row in changes}
    for file in origin.files:  # first, so that they keep their names
        if file not in changed:
            tree.add_file(tree.claim(file.removeprefix(root)), file)
    above = os.path.dirname(next(iter(origin.class_folders.values())))
    ids = {}
    for row, change in changes.items():
        if change.new is not None:
            fresh = os.path.join(above, safe_name(change.new))
            folder = origin.class_folders.get(class_key(change.new), fresh)
            ids[row] = tree.claim(os.path.join(folder, os.path.basename(files[row])))
            tree.add_file(ids[row], files[row])
    return Written(ids=ids)


def write_table(dataset: Dataset, origin: Origin, changes: Changes, tree: Tree) -> Written:
    """The images are put where the table's cells say, so that no path needs rewriting."""
    files = _files(dataset)
    dropped = Counter(files[row] for row, c in changes.items() if c.new is None and files)
    kept = list(Counter(origin.files) - dropped)
    root = shared_folder([str(origin.path), *kept])
    for file in kept:
        tree.add_file(file.removeprefix(root), file)
    name = str(origin.path).removeprefix(root)
    folder = tree.path(name).parent
    for other in origin.other_tables:
        shutil.copyfile(other, folder / other.name)

    assert origin.rows is not None
    table = open_table(origin.tables, origin.has_header)
    path_at = table.names.index(origin.path_column or "")
    label_at = table.names.index(origin.label_column or "")
    spellings = LabelTexts.of(table.column(label_at)).spellings()
    spelled = {key: commonest(found) for key, found in spellings.items()}
    labels, gone, added = {}, set(), []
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
    return Written(name)


def check_table(origin: Origin, changes: Changes) -> None:
    if origin.path.name.lower() == CHANGES_FILE:
        raise UserError(f"An export has its own {CHANGES_FILE}. Rename the table, or use --format.")
    if origin.paths_need_labels and any(change.new for change in changes.values()):
        raise UserError(
            f"In {origin.path} the label also says which folder a file is in, so a new label would "
            "mean another image. Use --format csv or --format folders."
        )


def write_npz(dataset: Dataset, origin: Origin, changes: Changes, tree: Tree) -> Written:
    """Every array that has a row for each training sample loses the dropped rows."""
    npz, train = Npz(origin.path), dataset.train
    keep = np.ones(len(train.ids), bool)
    keep[[row for row, change in changes.items() if change.new is None]] = False
    with (
        zipfile.ZipFile(origin.path) as old,
        zipfile.ZipFile(tree.path(origin.path.name), "w", old.infolist()[0].compress_type) as new,
    ):
        for member in old.namelist():
            name = member.removesuffix(".npy")
            with new.open(member, "w", force_zip64=True) as file:
                if name == origin.label_column:
                    np.save(file, _relabelled(npz[name], dataset, changes)[keep])
                elif not keep.all() and npz.is_by_sample(name, len(keep)):
                    np.save(file, npz[name][keep])
                else:
                    with old.open(member) as content:
                        shutil.copyfileobj(content, file)
        if not keep.all() and not npz.find(["ids"]):  # or the rows could not be told apart again
            with new.open("ids.npy", "w", force_zip64=True) as file:
                np.save(file, np.flatnonzero(keep))
    return Written(origin.path.name)


def _relabelled(labels: np.ndarray, dataset: Dataset, changes: Changes) -> np.ndarray:
    """A new label is copied from a sample that has it: as a number, a name or a one-hot row."""
    found, first = np.unique(dataset.train.labels, return_index=True)
    examples = {
        class_key(dataset.classes[label]): row
        for label, row in zip(found.tolist(), first.tolist(), strict=True)
        if label >= 0
    }
    relabelled = labels.copy()
    for row, change in changes.items():
        if change.new is not None:
            if class_key(change.new) not in examples:
                raise UserError(f"The dataset no longer has the class {change.new!r}. Scan again.")
            relabelled[row] = labels[examples[class_key(change.new)]]
    return relabelled


def _files(dataset: Dataset) -> list[str]:
    images = dataset.train.images
    return images.paths if isinstance(images, FileImages) else []
