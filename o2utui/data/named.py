"""Benchmarks by name. Only a download loads torchvision."""

import sys
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np

from o2utui.core.errors import UserError
from o2utui.core.inputs.cache import cache_folder
from o2utui.data.arrays import array_part
from o2utui.data.layouts import (
    CIFAR_FOLDERS,
    CIFAR_N_FILES,
    find_idx,
    read_cifar,
    read_cifar_n,
    read_idx,
    read_layout,
)
from o2utui.data.listing import Disk
from o2utui.data.origin import Origin, Source
from o2utui.data.reading import Reading

NAMES = (
    *("digits", "cifar10", "cifar100", "cifar10n", "cifar100n", "mnist", "fashion-mnist"),
    *("mini-imagenet", "clothing1m"),
)
DEBIAN_FASHION = Path("/usr/share/datasets/fashion-mnist")


def benchmark_named(text: str) -> str | None:
    """`CIFAR-10` and `fashion_mnist` are names too."""
    plain = text.lower().replace("-", "").replace("_", "")
    return next((name for name in NAMES if name.replace("-", "") == plain), None)


def read_named(name: str, source: Source) -> Reading:
    reading = _read_named(name, source)
    reading.origin = Origin(form="benchmark", path=_home())
    return reading


def read_crowd_labels(path: Path, source: Source) -> Reading:
    """A CIFAR-10N or CIFAR-100N label file, with the images beside it or else in the cache."""
    classes = 100 if "100" in path.name else 10
    beside = path.with_name(CIFAR_FOLDERS[classes])
    reading = read_cifar_n(path, beside if beside.is_dir() else _cifar_folder(classes), source)
    reading.origin = Origin(form="benchmark", path=path)
    return reading


def _read_named(name: str, source: Source) -> Reading:
    match name:
        case "digits":
            return _digits()
        case "cifar10" | "cifar100":
            return read_cifar(_cifar_folder(int(name[5:])))
        case "cifar10n" | "cifar100n":
            path = _home() / CIFAR_N_FILES[int(name[5:-1])]
            if not path.exists():
                raise UserError(
                    f"Put {path.name}, from the data folder of "
                    f"https://github.com/UCSC-REAL/cifar-10-100n, in {path.parent}."
                )
            return read_crowd_labels(path, source)
        case "fashion-mnist" if find_idx(DEBIAN_FASHION, "train-images"):
            return read_idx(DEBIAN_FASHION)
        case "mnist" | "fashion-mnist":
            title = "MNIST" if name == "mnist" else "FashionMNIST"
            folder = _home() / title / "raw"
            stems = ("train-images", "train-labels", "t10k-images", "t10k-labels")
            if not all(find_idx(folder, stem) for stem in stems):
                _download(title, f"Put its four *-ubyte.gz files in {folder}")
            return read_idx(folder)
    if reading := read_layout(_home() / name, source, Disk()):
        return reading
    raise UserError(
        f"{name} has no public download. Put its files in {_home() / name}, or give their folder."
    )


def _home() -> Path:
    return cache_folder() / "datasets"


def _digits() -> Reading:
    from sklearn.datasets import load_digits

    digits = load_digits()
    pixels = (digits.images * (255 / 16)).round().astype(np.uint8)
    return Reading(parts={"train": array_part(pixels, digits.target)})


def _cifar_folder(classes: int) -> Path:
    folder = _home() / CIFAR_FOLDERS[classes]
    if not folder.is_dir():
        archive = f"cifar-{classes}-python.tar.gz"
        _download(f"CIFAR{classes}", f"Put {archive}, or the {folder.name} in it, in {_home()}")
    return folder


def _download(title: str, by_hand: str) -> None:
    import filelock
    from torchvision import datasets

    _home().mkdir(exist_ok=True)
    try:
        # Standard output may be promised to --json.
        with filelock.FileLock(_home() / "download.lock"), redirect_stdout(sys.stderr):
            getattr(datasets, title)(str(_home()), download=True)
    except (OSError, RuntimeError, EOFError) as error:
        cause = str(error).strip().rpartition("\n")[2]
        raise UserError(f"{title} could not be downloaded ({cause}). {by_hand}.") from error
