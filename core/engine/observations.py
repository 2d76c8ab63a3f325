"""What training shows as it goes. Nothing comes back, so no true label can steer a method."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from torch import Tensor

from o2utui.core.engine.batches import Samples


class Losses(NamedTuple):
    losses: Tensor  # [N] this epoch's
    score: Tensor  # [N] the ranking so far, which groups them


class Suspicion(NamedTuple):
    score: Tensor  # [N] the ranking so far
    predicted: Tensor  # [N]


class Sets(NamedTuple):
    """DST's division of the samples `among`. From `points` on, it is the first network's."""

    phase: str
    epoch: int
    among: Tensor  # [n] indices
    sets: list[Tensor]  # [n] into events.SETS, for each network
    points: np.ndarray  # [n, 2] the two scaled losses
    predicted: Tensor  # [n]
    score: Tensor  # [n]


class EpochEnd(NamedTuple):
    phase: str
    epoch: int
    loss: float
    accuracy_on: Callable[[Samples], float]


Show = Callable[[Losses | Suspicion | Sets | EpochEnd], None]
