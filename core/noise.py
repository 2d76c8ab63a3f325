"""Label noise, injected once from a seed, as the papers define it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from o2utui.core.dataset import UNLABELLED, Dataset
from o2utui.core.errors import UserError

KINDS = ("sym", "sym-all", "pair", "asym")

_CIFAR10 = "airplane automobile bird cat deer dog frog horse ship truck".split()  # noqa: SIM905
_CIFAR10_FLIPS = {9: 1, 2: 0, 4: 7, 3: 5, 5: 3}
# fmt: off
_CIFAR100_SUPERCLASSES = (
    (4, 30, 55, 72, 95), (1, 32, 67, 73, 91), (54, 62, 70, 82, 92), (9, 10, 16, 28, 61),
    (0, 51, 53, 57, 83), (22, 39, 40, 86, 87), (5, 20, 25, 84, 94), (6, 7, 14, 18, 24),
    (3, 42, 43, 88, 97), (12, 17, 37, 68, 76), (23, 33, 49, 60, 71), (15, 19, 21, 31, 38),
    (34, 63, 64, 66, 75), (26, 45, 77, 79, 99), (2, 11, 35, 46, 98), (27, 29, 44, 78, 93),
    (36, 50, 65, 74, 80), (47, 52, 56, 59, 96), (8, 13, 48, 58, 90), (41, 69, 81, 85, 89),
)
# fmt: on


def parse_noise(text: str) -> tuple[str, float]:
    kind, _, rate = text.partition(":")
    try:
        if kind in KINDS and 0 <= float(rate) <= 1:
            return kind, float(rate)
    except ValueError:
        pass
    raise UserError(
        f"`noise` {text}: give a kind ({', '.join(KINDS)}) and a rate from 0 to 1, as in sym:0.2."
    )


def inject_noise(labels: np.ndarray, classes: Sequence[str], noise: str, seed: int) -> np.ndarray:
    """A corrupted copy of `labels`. Unlabelled samples stay so."""
    kind, rate = parse_noise(noise)
    random = np.random.default_rng(seed)
    known = labels != UNLABELLED
    clean = labels[known]
    size, count = len(clean), len(classes)
    independently = random.random(size) < rate
    exactly = random.permutation(size) < int(rate * size + 1e-9)

    if kind == "sym":
        chosen, moved = independently, (clean + random.integers(1, count, size)) % count
    elif kind == "sym-all":
        chosen, moved = exactly, random.integers(0, count, size)
    elif kind == "pair":
        chosen, moved = independently, (clean + 1) % count
    else:
        chosen, moved = exactly if count == 10 else independently, _look_alikes(classes)[clean]

    noisy = labels.copy()
    noisy[known] = np.where(chosen, moved, clean)
    return noisy


def with_noise(dataset: Dataset, noise: str | None, seed: int) -> Dataset:
    """The training labels spoiled, and the old ones kept as the truth."""
    if noise is None:
        return dataset
    train = dataset.train
    noisy = inject_noise(train.labels, dataset.classes, noise, seed)
    truth = train.labels if train.truth is None else train.truth
    return replace(dataset, train=replace(train, labels=noisy, truth=truth))


def _look_alikes(classes: Sequence[str]) -> np.ndarray:
    """Where `asym` sends each class. Both CIFAR releases number their classes alphabetically."""
    order = np.argsort([name.lower() for name in classes])
    names = [classes[i].lower() for i in order]
    if names == _CIFAR10:
        flips = _CIFAR10_FLIPS
    elif len(names) == 100 and (names[0], names[-1]) == ("apple", "worm"):
        flips = {a: group[i - 4] for group in _CIFAR100_SUPERCLASSES for i, a in enumerate(group)}
    else:
        raise UserError(
            "asym noise is defined by the class names of CIFAR-10 and CIFAR-100. Use pair instead."
        )
    target = np.arange(len(classes))
    target[order[list(flips)]] = order[list(flips.values())]
    return target
