"""From what a table's cells say to the files they mean."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from o2utui.core.errors import UserError
from o2utui.data.labels import class_key
from o2utui.data.listing import Disk, is_image, shared_folder, split_named

_SAMPLE = 200
_FOLDERS_TRIED = 64


class _Names:
    """Files by name: exactly, then without the extension, then ignoring case and Unicode form."""

    def __init__(self, names: list[str]) -> None:
        self.exact = set(names)

    def find(self, name: str) -> Sequence[str]:
        if name in self.exact:
            return (name,)
        if found := [name + suffix for suffix in self._suffixes if name + suffix in self.exact]:
            return found
        key = _loosely(name)
        forms = {key, *(key + suffix.lower() for suffix in self._suffixes)}
        found = [file for form in forms for file in self._respelled.get(form, ())]
        return found + [form for form in forms if form in self.exact]

    @cached_property
    def _suffixes(self) -> list[str]:
        return list(filter(is_image, {name[name.rfind(".") :] for name in self.exact}))

    @cached_property
    def _respelled(self) -> dict[str, list[str]]:
        """The names that are not their own loose form, by that form."""
        names = defaultdict(list)
        for name in self.exact:
            if (key := _loosely(name)) != name:
                names[key].append(name)
        return names


@dataclass(frozen=True)
class Rule:
    base: str  # the folder that paths start from
    cut: int = 0  # leading folders of each path to ignore, as of another machine
    anywhere: bool = False  # a path may start in any folder under the base

    def __str__(self) -> str:
        cut = f", without their first {self.cut} parts" if self.cut else ""
        return f"{'anywhere under' if self.anywhere else 'in'} {os.path.join(self.base, '')}{cut}"


class Resolver:
    def __init__(self, table: Path, disk: Disk) -> None:
        self.home, self._stem, self._disk = str(table.parent), table.stem.lower(), disk
        self._folders: dict[tuple[str, str], tuple[str, _Names]] = {}
        self._names: dict[str, _Names] = {}
        self._trees: dict[str, tuple[_Names, dict[str, list[str]]]] = {}

    def best_rules(self, cells: list[str]) -> tuple[int, list[Rule]]:
        """How many files the best rule finds for a sample of the cells, and those that tie."""
        sample = [cell for cell in map(str.strip, cells[:: len(cells) // _SAMPLE + 1]) if cell]
        sample = list(dict.fromkeys(sample))
        best: tuple[int, list[Rule]] = (0, [])
        for rules in self._tiers(sample):
            if best[0] == len(sample) or (best[0] and rules and rules[0].cut):
                break
            scores = [len({min(f) for c in sample if (f := self._find(r, c))}) for r in rules]
            if (top := max(scores, default=0)) > best[0]:
                best = top, [rule for rule, n in zip(rules, scores, strict=True) if n == top]
        bare = not any("/" in cell or "\\" in cell for cell in sample)
        if best[0] < len(sample) * (1 if bare else 0.5):
            rule = Rule(self.home, anywhere=True)
            found = [self._find(rule, cell) for cell in sample]
            # Names that repeat between folders are better served by a single folder.
            if sum(len(files) == 1 or (bool(files) and not best[0]) for files in found) > best[0]:
                return sum(map(bool, found)), [rule]
        return best

    def choose(self, rules: list[Rule], cells: list[str], hints: Sequence[list[str]]) -> Rule:
        """One of the rules that tie. `hints` are the columns of labels and of splits."""
        rules = list({os.path.realpath(rule.base): rule for rule in reversed(rules)}.values())[::-1]
        # Where folders are named after labels or splits, one of them can seem to serve all rows.
        base, values = rules[0].base, {value for hint in hints for value in set(hint)}
        if base.startswith(self.home + "/") and any(
            _stands_for(os.path.basename(base), v) for v in values
        ):
            return Rule(os.path.dirname(base), rules[0].cut, anywhere=True)
        split = split_named(self._stem) or "train"  # train.csv means train/
        named = [rule for rule in rules if split_named(os.path.basename(rule.base)) == split]
        if len(rules := named or rules) > 1:
            for cell in map(str.strip, cells):
                if len(files := [file for rule in rules for file in self._find(rule, cell)]) > 1:
                    raise _two_candidates(cell, files)
        return rules[0]

    def resolve(
        self, rule: Rule, cells: list[str], hints: Sequence[list[str]]
    ) -> tuple[list[str], set[int]]:
        """Each cell's file, or ""; and which hints it took to tell equal names apart."""
        files, needed = [], set()
        for row, cell in enumerate(cells):
            found = self._find(rule, cell)
            for at, hint in enumerate(hints if len(found) > 1 else ()):
                narrowed = [file for file in found if _under(file, hint[row])]
                if 0 < len(narrowed) < len(found):
                    found = narrowed
                    needed.add(at)
            if len(found) > 1:
                raise _two_candidates(cell, found)
            files.append(found[0] if found else "")
        for at in needed:  # a missing cat/1.jpg is not dog/1.jpg
            files = [
                file if _under(file, hint) else ""
                for file, hint in zip(files, hints[at], strict=True)
            ]
        return files, needed

    def is_image(self, rules: list[Rule], cell: str) -> bool:
        return any(is_image(file) for rule in rules for file in self._find(rule, cell))

    def _tiers(self, sample: list[str]) -> list[list[Rule]]:
        """Nearer folders first, and whole paths before cut ones."""
        children = self._inside([self.home])
        parent = os.path.dirname(self.home)
        beside = [
            folder
            for folder in self._inside([parent])
            if os.path.basename(folder).lower() in ("images", "imgs", "img", "jpegimages")
        ]
        places = [[self.home], children, self._inside(children), [parent], beside]
        shared = shared_folder([cell.replace("\\", "/") for cell in sample]).count("/")
        cuts = range(1, shared + 1)
        return [[Rule(base) for base in bases] for bases in places] + [
            [Rule(base, cut) for base in bases] for cut in cuts for bases in places[:2]
        ]

    def _inside(self, folders: list[str]) -> list[str]:
        found = [os.path.join(f, name) for f in folders for name in self._disk.list(f).folders]
        return found[:_FOLDERS_TRIED]

    def _find(self, rule: Rule, cell: str) -> Sequence[str]:
        path = cell.replace("\\", "/")
        if rule.cut:
            path = path.split("/", rule.cut)[-1]
        folder, slash, name = path.rpartition("/")
        if rule.anywhere:
            names, homes = self._trees.get(rule.base) or self._tree(rule.base)
            ending = f"/{folder}/" if folder else "/"
            return [
                home + file
                for file in names.find(name)
                for home in homes[file]
                if home.endswith(ending)
            ]
        key = (rule.base, folder + slash)
        prefix, names = self._folders.get(key) or self._folder(key)
        return [prefix + name] if name in names.exact else [prefix + f for f in names.find(name)]

    def _folder(self, key: tuple[str, str]) -> tuple[str, _Names]:
        path = self._as_on_disk(os.path.normpath(os.path.join(*key)))
        if path not in self._names:
            listing = self._disk.list(path)
            self._names[path] = _Names(listing.images + listing.others)
        self._folders[key] = os.path.join(path, ""), self._names[path]
        return self._folders[key]

    def _as_on_disk(self, folder: str) -> str:
        """A table from Windows or a Mac may spell a folder in another case or Unicode form."""
        parent, name = os.path.split(folder)
        if not name or os.path.isdir(folder) or not folder.startswith(self.home):
            return folder
        parent = self._as_on_disk(parent)
        alike = [f for f in self._disk.list(parent).folders if _loosely(f) == _loosely(name)]
        return os.path.join(parent, alike[0] if len(alike) == 1 else name)

    def _tree(self, base: str) -> tuple[_Names, dict[str, list[str]]]:
        """The names of all images under `base`, and the folders that hold each."""
        homes: dict[str, list[str]] = defaultdict(list)
        for image in self._disk.walk(base).images:
            home, _, name = os.path.join(base, image).rpartition("/")
            homes[name].append(home + "/")
        self._trees[base] = _Names(list(homes)), homes
        return self._trees[base]


def as_unicode(name: str) -> str:
    """A name that is not UTF-8, as a table can hold it: in the Windows-1252 that it likely is."""
    try:
        name.encode()
    except UnicodeEncodeError:
        return os.fsencode(name).decode("cp1252", errors="replace")
    return name


def _loosely(name: str) -> str:
    if name.isascii():
        return name.lower()
    return unicodedata.normalize("NFC", as_unicode(name)).casefold()


def _under(file: str, hint: str) -> bool:
    return any(_stands_for(folder, hint) for folder in file.split("/")[-3:-1])


@lru_cache(maxsize=4096)
def _stands_for(folder: str, hint: str) -> bool:
    split = split_named(hint)
    return class_key(folder) == class_key(hint) != "" or bool(
        split and split_named(folder) == split
    )


def _two_candidates(cell: str, files: Sequence[str]) -> UserError:
    first, second, *_ = sorted(files)
    return UserError(
        f"{cell!r} could be {first} or {second}. "
        "Give the full path in the table, or move one of them away."
    )
