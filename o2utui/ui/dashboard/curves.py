"""Charts over the epochs: the learning rate, each group's loss, accuracy and precision."""

from collections.abc import Hashable
from itertools import cycle

import numpy as np

from o2utui.runs import charts
from o2utui.ui.dashboard.panel import Chart
from o2utui.ui.dashboard.plot import Figure, Series
from o2utui.ui.theme import AMBER, BLUE, FAINT, GREEN, RED, TEAL, VIOLET, WHITE

_SUSPECT_LOOKS = ((RED, "▲"), (AMBER, "■"), (VIOLET, "◆"), (BLUE, "▼"), (TEAL, "✚"))


class Schedule(Chart):
    BORDER_TITLE = "Learning rate"

    def is_relevant(self) -> bool:
        return bool(self.state.rates)

    def stamp(self) -> Hashable:
        return self.state.seen["plan"], self.state.fold, int(self._epochs_done())

    def _epochs_done(self) -> float:
        return sum(self.feed.phase_done(p) * len(rates) for p, rates in self.state.rates.items())

    def figure(self) -> Figure:
        rates, first = self.state.rates, self.state.first_epochs
        stairs = charts.rate_stairs(self.state)
        each = stairs[::2, 1]
        done = int(self._epochs_done())
        now = 2 * done + 1 if any(map(self.feed.phase_done, rates)) else 0
        series = [
            Series(stairs[:now], BLUE, name="━ so far"),
            Series(stairs[max(now - 1, 0) :], FAINT, name="─ planned" if done < len(each) else ""),
        ]
        if now and done < len(each):
            series.append(Series([(done, each[done])], WHITE, "●", f"now {each[done]:.2g}"))
        return Figure(
            series=series,
            x_range=(0, len(each)),
            x_label=f"epoch {min(done + 1, len(each)) if now else 0:,} of {len(each):,}",
            dividers=list(first.values())[1:],
            spans=[(first[phase], first[phase] + len(rates[phase]), phase) for phase in rates],
        )


class Losses(Chart):
    EVENTS = ("plan", "epoch")

    def is_relevant(self) -> bool:
        return bool(self.state.epochs)

    def figure(self) -> Figure:
        (groups, x_range), grouped = charts.losses(self.state)
        self.border_title = "Loss by group" if grouped else "Loss"
        looks = cycle(_SUSPECT_LOOKS)
        series = []
        for name, points in groups.items():
            colour, mark = (GREEN, "●") if name in charts.SOUND_GROUPS else next(looks)
            series.append(Series(points, colour, mark, name))
        restarts = np.flatnonzero(np.diff(charts.rate_stairs(self.state)[::2, 1]) > 0) + 2
        dividers = [epoch for epoch in restarts.tolist() if x_range[0] < epoch <= x_range[1]]
        return Figure(series=series, x_range=x_range, dividers=dividers)


class Metrics(Chart):
    BORDER_TITLE = "Against known labels"
    EVENTS = ("plan", "epoch")

    def is_relevant(self) -> bool:
        return bool(self.state.metrics)

    def figure(self) -> Figure:
        history, x_range = charts.metrics(self.state)
        looks = {"precision": (AMBER, "▲"), "accuracy": (TEAL, "●")}
        starts = self.state.first_epochs.values()
        lowest = min((min(points[:, 1]) for points in history.values()), default=0)
        return Figure(
            series=[Series(history[key], *looks[key], charts.METRICS[key]) for key in history],
            x_range=x_range,
            y_range=(min(np.floor(lowest * 10) / 10, 0.9), 1),
            y_text="{:.0%}".format,
            dividers=[n + 1 for n in starts if x_range[0] <= n < x_range[1]],
        )
