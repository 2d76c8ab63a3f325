"""DST's division of the images into the labelled, predicted and wrong sets."""

import numpy as np
from rich.table import Column, Table
from rich.text import Text

from o2utui.core.events import SETS, STATES, Division
from o2utui.runs.charts import mixture
from o2utui.runs.state import RunState
from o2utui.ui.dashboard.bars import Bar
from o2utui.ui.dashboard.panel import Chart, Panel
from o2utui.ui.dashboard.plot import Figure, Series
from o2utui.ui.theme import AMBER, GREEN, MUTED, RED

_COLOURS, _MARKS, _HOLLOW_MARKS = (GREEN, RED, AMBER), "●▲■", "○△□"
# Which of label and prediction is right, and the colour of the set that DST means it for.
_MEANINGS = (
    ("both right", GREEN),
    ("label right", AMBER),
    ("prediction right", RED),
    ("same mistake", AMBER),
    ("two mistakes", AMBER),
)


def _latest(state: RunState) -> Division | None:
    return next(reversed(state.divisions.values()), None)


class _MixtureChart(Chart):
    EVENTS = ("division",)

    def is_relevant(self) -> bool:
        return bool(self.state.divisions)


class SetSizes(_MixtureChart):
    BORDER_TITLE = "Images in each DST set"

    def figure(self) -> Figure:
        latest = _latest(self.state)
        assert latest
        first, phase = self.state.first_epochs, latest["phase"]
        divisions = [d for d in self.state.divisions.values() if d["phase"] == phase]
        x = [first.get(phase, 0) + division["epoch"] + 1 for division in divisions]
        counts = np.array([division["counts"] for division in divisions])
        series: list[Series] = []
        legend = [[(" " * 5, MUTED), *zip(SETS, _COLOURS, strict=True)]]
        for network, sizes in enumerate(latest["counts"]):
            legend.append([(f"net {network + 1}", MUTED)])
            for index, mark in enumerate(_HOLLOW_MARKS if network else _MARKS):
                points, colour = np.c_[x, counts[:, network, index]], _COLOURS[index]
                # The first network goes on top.
                series.insert(0, Series(points, colour, mark, kind="dotted" if network else "line"))
                legend[-1].append((f"{mark} {sizes[index]:,}".ljust(len(SETS[index])), colour))
        end = first.get(phase, 0) + len(self.state.rates.get(phase, ()))
        return Figure(
            series=series, x_range=(x[0], max(end, x[-1])), y_text=_thousands, legend=legend
        )


class Scatter(_MixtureChart):
    BORDER_TITLE = "DST mixture"

    def figure(self) -> Figure:
        sets = zip(mixture(self.state), _COLOURS, _MARKS, SETS, strict=True)
        return Figure(
            series=[Series(*each, kind="points") for each in sets],
            x_range=(0, 1),
            y_range=(0, 1),
            x_label="→ label loss  ↑ prediction loss",
        )


class States(Panel):
    BORDER_TITLE = "Label and prediction against the truth"
    EVENTS = ("division",)

    def is_relevant(self) -> bool:
        return "states" in (_latest(self.state) or {})

    def render(self) -> Table:
        latest = _latest(self.state)
        sizes = latest.get("states", []) if latest else []
        columns = Column(style=MUTED), Column(), Column(ratio=1), Column(justify="right")
        table = Table.grid(*columns, padding=(0, 1), expand=True)
        for name, (meaning, colour), size in zip(STATES, _MEANINGS, sizes, strict=False):
            table.add_row(name, meaning, Bar(size / max(*sizes, 1), colour), Text(f"{size:,}"))
        return table


def _thousands(count: float) -> str:
    return f"{count / 1000:g}k" if count >= 1000 else f"{count:g}"
