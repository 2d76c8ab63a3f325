"""The public samples that the benchmarks share. docs/benchmarks.md says how to make DATA."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from o2utui.core.dataset import split_digests, square
from o2utui.core.engine.hardware import use_hardware
from o2utui.core.inputs.embeddings import Embedder, sized_for
from o2utui.core.settings import Model
from o2utui.data import read_dataset
from o2utui.data.origin import Source

FASHION = Path("/usr/share/datasets/fashion-mnist")
CROWD_LABELS = ("aggre", "rand1", "worst")
_FIRST = {"train": 20_000, "test": 4_000}


def cifar10(data, column="clean"):
    return read_dataset(Source(path=str(data / "cifar10"), label_column=column))


def cifar10_pixels(data, count, column="clean"):
    split = cifar10(data, column).train
    rows = np.arange(count) % len(split.ids)
    images = np.stack([square(split.images.open(row, 32), 32) for row in range(rows.max() + 1)])
    return images[rows], split.labels[rows]


def embedded(data, name, weights=None):
    """DATA/embeddings/NAME.npz, made on first use with the default backbone."""
    path = data / "embeddings" / f"{name}.npz"
    if path.exists():
        return path
    folder = FASHION if name == "fashion" and not (data / name).exists() else data / name
    dataset = cifar10(data) if name == "cifar10" else read_dataset(Source(path=str(folder)))
    classes, arrays = np.array(dataset.classes), {}
    with use_hardware() as hardware:
        embedder = Embedder(sized_for(replace(Model(), weights=weights), dataset.train), hardware)
        for role, prefix in (("train", ""), ("test", "test_")):
            split = getattr(dataset, role)
            rows = range(min(len(split.ids), _FIRST[role]))
            vectors, _ = embedder(split.images, split_digests(split, rows), lambda *_: None)
            arrays[f"{prefix}embeddings"] = vectors.astype(np.float16)
            arrays[f"{prefix}labels"] = classes[split.labels[rows]]
    if name == "cifar10":
        arrays |= {column: classes[cifar10(data, column).train.labels] for column in CROWD_LABELS}
    path.parent.mkdir(exist_ok=True)
    np.savez_compressed(path, **arrays)
    return path
