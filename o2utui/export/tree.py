"""The folder that an export fills."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from o2utui.core.errors import UserError
from o2utui.data.listing import is_clutter

_LONGEST_NAME = 200  # bytes; file systems allow 255


class Tree:
    """Hands out names inside one new folder, each once, and puts images there."""

    def __init__(self, folder: Path, copy: bool) -> None:
        self.folder, self._copy = folder, copy
        self._taken: set[str] = set()
        self._numbers: dict[str, Iterator[int]] = {}
        self._made: set[str] = set()

    def claim(self, name: str) -> str:
        """`name`, or `name-2` and so on if it is taken."""
        stem, suffix = os.path.splitext(name)
        free = name
        while free in self._taken:
            free = f"{stem}-{next(self._numbers.setdefault(name, count(2)))}{suffix}"
        self._taken.add(free)
        return free

    def path(self, name: str) -> Path:
        """Where to write `name`, with its folders made."""
        if os.path.isabs(name) or ".." in name.split("/"):
            raise UserError(f"{name!r} would lie outside the export.")
        path = self.folder / name
        if (parent := os.path.dirname(name)) not in self._made:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._made.add(parent)
        return path

    def add_file(self, name: str, source: str) -> None:
        # Never a hard link, which would be the source itself. A dead link stays a dead link.
        if self._copy and os.path.exists(source):
            shutil.copyfile(source, self.path(name))
        else:
            self.path(name).symlink_to(source)


def safe_name(text: str) -> str:
    """Users' text as one visible file or folder name."""
    name = re.sub(r"[/\\\x00]", "_", text)
    if len(os.fsencode(name)) > _LONGEST_NAME:
        name = os.fsencode(name)[:_LONGEST_NAME].decode(errors="ignore")
    return "_" + name if not name or is_clutter(name) else name


def check_destination(dest: Path, protected: list[Path]) -> None:
    if os.path.lexists(dest) and (not dest.is_dir() or any(dest.iterdir())):
        raise UserError(f"{dest} already exists and is never overwritten. Choose another folder.")
    for folder in protected:
        if dest.resolve().is_relative_to(folder.resolve()):
            raise UserError(f"{dest} is inside the dataset, {folder}. Choose a folder outside it.")


@contextmanager
def staging(dest: Path) -> Iterator[Path]:
    """A hidden folder in `dest`, whose content moves up only once it is complete."""
    made = [folder for folder in (dest, *dest.parents) if not folder.exists()]
    hidden = dest / ".partial"
    moved = []
    hidden.mkdir(parents=True)  # fails if another export is writing here
    try:
        yield hidden
        for path in list(hidden.iterdir()):
            moved.append(path.rename(dest / path.name))
    except BaseException:
        for path in moved:
            path.rename(hidden / path.name)
        shutil.rmtree(hidden, ignore_errors=True)
        with suppress(OSError):
            for folder in made:
                folder.rmdir()
        raise
    hidden.rmdir()
