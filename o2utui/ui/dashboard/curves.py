"""Charts over the epochs: the learning rate, each group's loss, accuracy and precision."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from itertools import cycle

import numpy as np

from o2utui.core.events import Epoch
from o2utui.ui.dashboard.panel import Chart, Feed
from o2utui.ui.dashboard.plot import Figure, Series
from o2utui.ui.theme import AMBER, BLUE, FAINT, GREEN, RED, TEAL, VIOLET, WHITE

METRICS = {"precision": "precision at k", "accuracy": "test accuracy"}
_SOUND_GROUPS = ("clean", "the rest", "all images")
_SUSPECT_LOOKS = ((RED, "▲"), (AMBER, "■"), (VIOLET, "◆"), (BLUE, "▼"), (TEAL, "✚"))


class Schedule(Chart):
    BORDER_TITLE = "Learning rate"

    def is_relevant(self) -> bool:
        return bool(self.feed.rates)

    def stamp(self) -> Hashable:
        return self.state.seen["plan"], int(self._epochs_done())

    def _epochs_done(self) -> float:
        return sum(self.feed.phase_done(p) * len(rates) for p, rates in self.feed.rates.items())

    def figure(self) -> Figure:
        rates, first = self.feed.rates, self.feed.first_epochs
        each = np.concatenate(list(rates.values()))
        # The rate is set once an epoch, so it is drawn as stairs.
        x, y = np.repeat(np.arange(len(each) + 1), 2)[1:-1], np.repeat(each, 2)
        done = int(self._epochs_done())
        now = 2 * done + 1 if any(map(self.feed.phase_done, rates)) else 0
        series = [
            Series(x[:now], y[:now], BLUE, name="━ so far"),
            Series(
                x[max(now - 1, 0) :],
                y[max(now - 1, 0) :],
                FAINT,
                name="─ planned" if done < len(each) else "",
            ),
        ]
        if now and done < len(each):
            series.append(Series([done], [each[done]], WHITE, "●", f"now {each[done]:.2g}"))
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
        groups, x_range = _history(self.feed, lambda epoch: epoch.get("groups", {}))
        self.border_title = "Loss by group" if groups else "Loss"
        if not groups:
            groups, x_range = _history(self.feed, lambda epoch: {"all images": epoch["loss"]})
        looks = cycle(_SUSPECT_LOOKS)
        series = [
            Series(x, y, *((GREEN, "●") if name in _SOUND_GROUPS else next(looks)), name=name)
            for name, (x, y) in groups.items()
        ]
        rates = [rate for phase in self.feed.rates.values() for rate in phase]
        restarts = np.flatnonzero(np.diff(rates) > 0) + 2
        dividers = [epoch for epoch in restarts.tolist() if x_range[0] < epoch <= x_range[1]]
        return Figure(series=series, x_range=x_range, dividers=dividers)


class Metrics(Chart):
    BORDER_TITLE = "Against known labels"
    EVENTS = ("plan", "epoch")

    def is_relevant(self) -> bool:
        return bool(self.state.metrics)

    def figure(self) -> Figure:
        history, x_range = _history(
            self.feed, lambda epoch: {key: x for key, x in epoch.items() if key in METRICS}
        )
        looks = {"precision": (AMBER, "▲"), "accuracy": (TEAL, "●")}
        lowest = min((min(y) for _, y in history.values()), default=0)
        return Figure(
            series=[Series(*history[key], *looks[key], name=METRICS[key]) for key in history],
            x_range=x_range,
            y_range=(min(np.floor(lowest * 10) / 10, 0.9), 1),
            y_text="{:.0%}".format,
            dividers=[
                n + 1 for n in self.feed.first_epochs.values() if x_range[0] <= n < x_range[1]
            ],
        )


def _history(
    feed: Feed, values: Callable[[Epoch], Mapping[str, object]]
) -> tuple[dict[str, tuple[list, list]], tuple[int, int]]:
    """Each named value against the run's epoch, and the planned extent of their phases."""
    first, rates = feed.first_epochs, feed.rates
    history: dict[str, tuple[list, list]] = defaultdict(lambda: ([], []))
    phases = set()
    for (phase, number), epoch in feed.state.epochs.items():
        for name, value in values(epoch).items() if phase in first else ():
            history[name][0].append(first[phase] + number + 1)
            history[name][1].append(value)
            phases.add(phase)
    start = min((first[phase] + 1 for phase in phases), default=1)
    return history, (start, max((first[p] + len(rates[p]) for p in phases), default=1))
