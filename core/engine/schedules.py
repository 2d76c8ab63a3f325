"""Learning rates, one for each epoch."""

import math
from dataclasses import dataclass

from o2utui.core.settings import Stage


@dataclass(frozen=True)
class Phase:
    """A stretch of training, known before the run starts so that it can be drawn and timed."""

    rates: list[float]
    batch: int
    rate_setting: str  # what to lower if the loss diverges
    sweeps: int = 1  # over the data in an epoch
    cost: float = 1  # of an epoch, in plain training passes


def cyclical_rates(cycles: int, length: int, high: float, low: float) -> list[float]:
    """Eq. 1 of O2U-Net. `high` itself never occurs."""
    shares = [(1 + epoch % length) / length for epoch in range(cycles * length)]
    return [(1 - share) * high + share * low for share in shares]


def stage_rates(stage: Stage) -> list[float]:
    return [stage.rate * _factor(stage, epoch / stage.epochs) for epoch in range(stage.epochs)]


def stage_phase(stage: Stage, key: str, cost: float = 1) -> Phase:
    return Phase(stage_rates(stage), stage.batch, f"{key}.rate", cost=cost)


def _factor(stage: Stage, done: float) -> float:
    match stage.schedule:
        case "constant":
            return 1
        case "cosine":
            return (1 + math.cos(math.pi * done)) / 2
        case "steps":
            return stage.drop ** -math.floor(done * stage.steps + 1e-9)
        case "quarters":  # O2U-Net's official code
            return 1 if done < 0.25 else 0.5 if done < 0.5 else 0.1
