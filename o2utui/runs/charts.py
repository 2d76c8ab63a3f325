"""What the dashboard's charts and the report's share: their series, and round ticks."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from o2utui.core.events import SETS, Epoch
from o2utui.runs.state import RunState, fold_of

METRICS = {"precision": "precision at k", "accuracy": "test accuracy"}
SOUND_GROUPS = ("clean", "the rest", "all images")


class History(NamedTuple):
    points: dict[str, np.ndarray]  # by name, [N, 2]: the run's epoch from 1, and the value
    extent: tuple[int, int]  # the first and last planned epoch of the phases that they are from


def losses(state: RunState) -> tuple[History, bool]:
    """Each group's loss and True; or, where the method has no groups, the mean loss and False."""
    if (groups := _history(state, lambda epoch: epoch.get("groups", {}))).points:
        return groups, True
    return _history(state, lambda epoch: {"all images": epoch["loss"]}), False


def metrics(state: RunState) -> History:
    return _history(state, lambda epoch: {key: x for key, x in epoch.items() if key in METRICS})


def rate_stairs(state: RunState) -> np.ndarray:
    """[2 * epochs, 2]: the start and the end of each planned epoch, with its learning rate."""
    each = [rate for phase in state.rates.values() for rate in phase]
    return np.c_[np.repeat(np.arange(len(each) + 1), 2)[1:-1], np.repeat(each, 2)]


def mixture(state: RunState) -> list[np.ndarray]:
    """For each of DST's sets, [N, 2]: its samples' losses of the label and of the prediction."""
    points = np.reshape(state.scatter, (-1, 3))
    return [points[points[:, 2] == index, :2] for index in range(len(SETS))]


def finite(points: ArrayLike) -> np.ndarray:
    """[N, 2]: the points that hold neither NaN nor infinity."""
    points = np.asarray(points, float).reshape(-1, 2)
    return points[np.isfinite(points).all(1)]


def round_step(least: float) -> float:
    """The smallest of 1, 2 or 5 times a power of ten that is at least `least`."""
    unit = 10.0 ** math.floor(math.log10(least))
    return next(unit * n for n in (1, 2, 5, 10) if unit * n >= least)


def ticks(low: float, high: float, step: float) -> list[float]:
    """The multiples of `step` from `low` to `high`."""
    first, last = math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9)
    return [round(n * step, 12) for n in range(first, last + 1)]


def _history(state: RunState, values: Callable[[Epoch], Mapping[str, Any]]) -> History:
    first, rates, points, phases = state.first_epochs, state.rates, defaultdict(list), set()
    fold = state.fold
    for (phase, number), epoch in state.epochs.items():
        for name, value in values(epoch).items() if fold_of(phase) == fold else ():
            points[name].append((first.get(phase, 0) + number + 1, value))
            phases.add(phase)
    start = min((first[p] + 1 for p in phases & first.keys()), default=1)
    end = max((first[p] + len(rates[p]) for p in phases & first.keys()), default=1)
    return History({name: np.array(points[name], float) for name in points}, (start, end))
