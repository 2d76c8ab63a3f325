"""The files and folders around a table that none of its rows mention."""

import os
from collections import Counter
from dataclasses import replace
from functools import cache
from pathlib import Path

from o2utui.data.folders import read_split_folder, split_folder_origin
from o2utui.data.listing import Disk, is_image, shared_folder, split_named
from o2utui.data.reading import Reading
from o2utui.data.tables.rows import Rows


def unused_folders(home: Path, files: list[str], disk: Disk) -> list[str]:
    """The names of those beside the table that hold none of `files`."""
    prefix = os.path.join(home, "")
    folders = {file[: file.rfind("/") + 1] for file in files}
    used = {folder[len(prefix) :].split("/")[0] for folder in folders if folder.startswith(prefix)}
    return [name for name in disk.list(str(home)).folders if name not in used]


def add_split_folders(home: Path, unused: list[str], reading: Reading, disk: Disk) -> list[str]:
    """Class folders in an unused val/ or test/ are that split. Returns their files."""
    added: list[str] = []
    for name in unused:
        split = split_named(name)
        wanted = split in {"val", "test"} - reading.parts.keys()
        if split and wanted and (part := read_split_folder(home, name, disk)):
            reading.parts[split] = part
            reading.held_out_origins[split] = split_folder_origin(home, part)
            reading.notes.append(f"The {split} split is the class folders in {name}/.")
            added += [os.path.join(home, image) for image in part.ids]
    return added


def image_folder(rows: Rows) -> Path | None:
    """Where files without a row count as the table's own: not in some far-off pool of images."""
    if rows.rule is None:
        return None
    folder = Path(shared_folder([file for file in rows.files if file]))
    return folder if folder.is_relative_to(rows.rule.base) else None


def unlisted_files(folder: Path, listed: list[str], disk: Disk) -> list[str]:
    prefix, known = os.path.join(folder, ""), set(listed)
    images = disk.walk(str(folder)).images
    unlisted = [file for name in images if (file := prefix + name) not in known]
    real_folder = cache(os.path.realpath)

    def real(file: str) -> tuple[str, str]:
        home, _, name = file.rpartition("/")
        return real_folder(home), name

    # The table may reach a folder through a link that the walk did not take.
    names = {file.rpartition("/")[2] for file in unlisted}
    reached = {real(file) for file in known if file.rpartition("/")[2] in names} if names else set()
    return [file for file in unlisted if real(file) not in reached]


def with_unlisted(rows: Rows, unlisted: list[str]) -> Rows:
    """Files without a row get the id that a row for them would have."""
    assert rows.rule is not None
    example, base = rows.ids[rows.first_found], os.path.join(rows.rule.base, "")
    lead = base if rows.is_absolute(rows.first_found) else ""
    lead += "".join(part + "/" for part in example.replace("\\", "/").split("/")[: rows.rule.cut])
    ids = [lead + file.removeprefix(base) for file in unlisted]
    if is_image(rows.files[rows.first_found]) and not is_image(example):
        stems = Counter(file.rpartition(".")[0] for file in {*rows.files, *unlisted})
        ids = [
            name.rpartition(".")[0] if stems[file.rpartition(".")[0]] == 1 else name
            for name, file in zip(ids, unlisted, strict=True)
        ]
    blank = [""] * len(ids)
    return replace(
        rows,
        ids=rows.ids + ids,
        files=rows.files + unlisted,
        labels=rows.labels + blank,
        truth=None if rows.truth is None else rows.truth + blank,
        groups=None if rows.groups is None else rows.groups + blank,
    )
