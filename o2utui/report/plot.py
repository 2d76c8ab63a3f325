"""A chart's geometry, for templates/chart.html to draw as SVG."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from o2utui.runs.charts import finite, round_step, ticks

# Okabe and Ito's colours, which readers with any kind of colour blindness can tell apart.
BLUE, GREEN, RED = "#0072b2", "#009e73", "#d55e00"
AMBER, PINK, SKY = "#e69f00", "#cc79a7", "#56b4e9"
_MOST_STEPS = 6  # on an axis


@dataclass(frozen=True)
class Series:
    name: str
    colour: str
    points: ArrayLike  # [N, 2]
    dot: float = 0  # the dots' diameter; 0 for a line

    @cached_property
    def finite(self) -> np.ndarray:
        return finite(self.points)


@dataclass(frozen=True)
class Axis:
    title: str
    format: str = "{:,g}"
    limits: tuple[float, float] | None = None
    whole: bool = False  # ticks only at whole numbers


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    x: Axis
    y: Axis
    series: Sequence[Series]
    dividers: Sequence[tuple[float, str]] = ()  # named places along x

    left, right, top, bottom = 62, 506, 18, 238

    def place(self, axis: int, value: ArrayLike) -> np.ndarray:
        pixels = ((self.left, self.right), (self.bottom, self.top))[axis]
        return np.interp(np.asarray(value, float), self._limits[axis], pixels).round(1)

    def ticks(self, axis: int) -> list[tuple[float, str]]:
        (low, high), style = self._limits[axis], (self.x, self.y)[axis]
        values = ticks(low, high, max(round_step((high - low) / _MOST_STEPS), style.whole))
        return [(float(self.place(axis, value)), style.format.format(value)) for value in values]

    def path(self, series: Series) -> str:
        """With round ends, a stroke of no length is a dot."""
        x, y = (self.place(axis, series.finite[:, axis]).tolist() for axis in (0, 1))
        steps = [f"{across:g} {down:g}" for across, down in zip(x, y, strict=True)]
        return "M" + ("h0M" if series.dot else "L").join(steps) + "h0" if steps else ""

    @cached_property
    def _limits(self) -> list[tuple[float, float]]:
        points = np.concatenate([series.finite for series in self.series])
        low, high = points.min(0), points.max(0)
        step = round_step((high[1] or 1) / _MOST_STEPS)
        return [
            self.x.limits or (low[0], max(high[0], low[0] + 1)),
            self.y.limits or (0, step * max(np.ceil(high[1] / step), 1)),
        ]
