"""Class names: which spellings mean the same, and their order."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from o2utui.data.cells import as_cell

_INVISIBLE = re.compile("[\u200b\ufeff]")


@dataclass(frozen=True)
class LabelTexts:
    """Sample i is labelled `names[codes[i]]`, as its source spells it. Empty means none."""

    names: list[str]
    codes: np.ndarray

    @classmethod
    def of(cls, texts: Sequence[str]) -> "LabelTexts":
        index = {text: code for code, text in enumerate(dict.fromkeys(texts))}
        return cls(list(index), np.fromiter(map(index.__getitem__, texts), np.int64, len(texts)))

    def take(self, rows: list[int]) -> "LabelTexts":
        return LabelTexts(self.names, self.codes[rows])

    def spellings(self) -> dict[str, Counter[str]]:
        """How often each class is spelled each way, by `class_key`."""
        found: dict[str, Counter[str]] = defaultdict(Counter)
        counts = np.bincount(self.codes, minlength=len(self.names)).tolist()
        for name, count in zip(self.names, counts, strict=True):
            if count:
                found[class_key(name)][name] += count
        return dict(found)


def tidy(name: str) -> str:
    name = " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", name)).split())
    return name[1:] if as_cell(name[1:]) == name else name


def class_key(name: str) -> str:
    """Equal for names that differ only in case, spacing or Unicode form."""
    return tidy(name).casefold()


def commonest(spellings: Counter[str]) -> str:
    return min(spellings, key=lambda name: (-spellings[name], name != tidy(name), name))


def natural(name: str) -> tuple[list[str | tuple[int, str]], str]:
    """A sort key that puts 2 before 10."""
    pieces = re.split("([0-9]+)", name.casefold())
    pieces[1::2] = [(len(digits.lstrip("0")), digits.lstrip("0")) for digits in pieces[1::2]]
    return pieces, name


def some(names: Iterable[str], most: int = 8) -> str:
    """A list short enough for a message."""
    names = list(names)
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
