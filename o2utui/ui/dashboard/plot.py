"""Axes and a legend around a braille canvas, compact enough for a quarter of 80x24."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from textual.geometry import Size
from textual.strip import Strip
from textual_hires_canvas import Canvas

from o2utui.runs import charts
from o2utui.ui.theme import FAINT, LINE, MUTED

_MARGIN = 6  # for the y labels; the same everywhere, so that stacked charts line up
_BRAILLE = frozenset(map(chr, range(0x2800, 0x2900)))
_HEADROOM = 0.6  # of a row: the highest point may lie in the upper half of the top one


def _short(value: float) -> str:
    text = f"{value:g}"
    if len(text) <= _MARGIN:
        return text
    return np.format_float_scientific(value, precision=1, exp_digits=1, trim="-")


@dataclass(frozen=True)
class Series:
    points: ArrayLike  # [N, 2]
    colour: str
    mark: str = ""  # tells it apart without colour
    name: str = ""  # in the legend
    kind: Literal["line", "dotted", "points"] = "line"


@dataclass(frozen=True, kw_only=True)
class Figure:
    series: Sequence[Series]
    x_range: tuple[float, float]
    x_label: str = "epoch"  # for the panel's border, to save a row
    y_range: tuple[float, float] | None = None  # by default, from zero to the highest point
    y_text: Callable[[float], str] = _short
    dividers: Sequence[float] = ()
    spans: Sequence[tuple[float, float, str]] = ()  # named stretches of x, in place of numbers
    legend: Sequence[Sequence[tuple[str, str]]] | None = None  # rows of (text, colour)


class Plot(Canvas):
    def show(self, figure: Figure, size: Size) -> None:
        self._width, self._height = size
        with self.batch_refresh():
            self.reset(size)
            self._plot(figure)

    def render_line(self, y: int) -> Strip:
        # Canvas leaves spare lines without a style, on which Textual's NO_COLOR filter raises.
        return super().render_line(y).apply_style(self.rich_style)

    def set_pixel(self, x: int, y: int, char: str = "█", style: str = "white") -> None:
        """A cell has one colour, so lines that run together take turns and neither is hidden."""
        if x % 2 and char in _BRAILLE:
            other, its_style = self.get_pixel(x, y)
            if other in _BRAILLE and its_style != style:
                return
        super().set_pixel(x, y, char, style)

    def _plot(self, figure: Figure) -> None:
        self._top = self._write_legend(figure)
        # A short chart has its x labels on the axis, not beneath it.
        self._label_row = self._height - 1
        self._rows = self._label_row - self._top - (self._height >= 11)
        self._columns = self._width - _MARGIN - 1
        if self._rows < 2 or self._columns < 8:
            return
        points = [charts.finite(series.points).T for series in figure.series]
        highest = max((y.max() for _, y in points if len(y)), default=0)
        self._x_range = figure.x_range[0], max(figure.x_range[1], figure.x_range[0] + 1)
        low, high = figure.y_range or (0.0, float(highest) or 1.0)
        step, rows_a_step = _scale(high - low, self._rows)
        self._low = low
        self._row_value = step / rows_a_step
        self._draw_y_axis(figure, rows_a_step)
        self._draw_x_axis(figure)
        placed = [(self._across(x), self._down(y)) for x, y in points]
        drawn = [(s, x, y) for s, (x, y) in zip(figure.series, placed, strict=True) if len(x)]
        for series, x, y in drawn:
            self._draw_series(series, x, y)
        self._marked: set[tuple[int, int]] = set()
        for place, (series, x, y) in enumerate(drawn):
            if series.mark and series.kind != "points":
                self._draw_marks(series, x, y, place)

    def _across(self, x: ArrayLike) -> np.ndarray:
        """From the first to the last column of braille dots, which are two to a cell."""
        edges = _MARGIN + 1.25, _MARGIN + self._columns + 0.75
        return np.interp(np.asarray(x, float), self._x_range, edges)

    def _down(self, y: np.ndarray) -> np.ndarray:
        """Each row's label is the value at its middle."""
        rows_up = (y - self._low) / self._row_value
        return self._top + self._rows - 0.5 - rows_up.clip(0, self._rows - _HEADROOM)

    def _write(self, x: int, y: int, text: str, colour: str) -> None:
        for offset, character in enumerate(text):
            self.set_pixel(x + offset, y, character, colour)

    def _write_legend(self, figure: Figure) -> int:
        """Above the plot, so that it hides no data. Returns its height."""
        named = [(f"{s.mark} {s.name}".strip(), s.colour) for s in figure.series if s.name]
        y = 0
        for row in filter(None, figure.legend or [named]):
            x = 0
            for text, colour in row:
                if x and x + len(text) > self._width:
                    x, y = 0, y + 1
                self._write(x, y, text, colour)
                x += len(text) + 2
            y += 1
        return y

    def _draw_y_axis(self, figure: Figure, rows_a_step: int) -> None:
        for up in range(self._rows):
            y, value = self._top + self._rows - 1 - up, round(self._low + up * self._row_value, 12)
            ticked = up % rows_a_step == 0 and not (figure.y_range and value > figure.y_range[1])
            self.set_pixel(_MARGIN, y, "┤" if ticked else "│", FAINT)
            if ticked:
                self._write(0, y, figure.y_text(value).rjust(_MARGIN), MUTED)

    def _draw_x_axis(self, figure: Figure) -> None:
        floor = self._top + self._rows
        self._write(_MARGIN, floor, "╰" + "─" * self._columns, FAINT)
        if len(figure.dividers) <= self._columns // 4:
            for x in self._across(figure.dividers).astype(int).tolist():
                self.set_pixels(((x, y) for y in range(self._top, floor)), "┊", LINE)
        labels = [((start + end) / 2, name) for start, end, name in figure.spans]
        if not labels:
            (low, high), too_many = self._x_range, max(self._columns // 9, 2) + 1 - 1e-9
            ticks = charts.ticks(low, high, charts.round_step((high - low) / too_many))
            whole = figure.x_label == "epoch"
            labels = [(tick, f"{tick:g}") for tick in ticks if not whole or tick == int(tick)]
            self.set_pixels(((int(self._across(x)), floor) for x, _ in labels), "┬", FAINT)
        free = _MARGIN + 1
        for centre, text in labels:
            x = int(self._across(centre)) - (len(text) - 1) // 2
            x = min(max(x, free), self._width - len(text))
            if x >= free:
                self._write(x, self._label_row, text, MUTED)
                free = x + len(text) + 1

    def _draw_series(self, series: Series, x: np.ndarray, y: np.ndarray) -> None:
        if series.kind == "line" and len(x) > 1:
            x, y = _thin(x, y)
            lines = np.column_stack([x[:-1], y[:-1], x[1:], y[1:]])
            self.draw_hires_lines(lines.tolist(), style=series.colour)
        elif series.kind == "points" and self.app.no_color:
            cells = np.column_stack([x, y]).astype(int)
            self.set_pixels(cells.tolist(), series.mark, series.colour)
        else:
            if series.kind == "dotted":
                every_cell = np.arange(x[0], x[-1] + 0.01)
                x, y = every_cell, np.interp(every_cell, x, y)
            self.set_hires_pixels(np.column_stack([x, y]).tolist(), style=series.colour)

    def _draw_marks(self, series: Series, x: np.ndarray, y: np.ndarray, place: int) -> None:
        """At the newest point; without colour, also along the line, staggered between lines."""
        at = [x[-1], *(np.arange(x[0] + 2 * place, x[-1], 12) if self.app.no_color else ())]
        cells = np.column_stack([at, np.interp(at, x, y)]).astype(int)
        for column, row in cells.tolist():
            while (column, row) in self._marked and column > _MARGIN + 1:  # lines that end together
                column -= 1
            self._marked.add((column, row))
            self.set_pixel(column, row, series.mark, series.colour)


def _thin(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Only the highest and lowest point in each column of dots, in order, so spikes survive."""
    columns = np.floor(2 * x)
    order = np.lexsort((y, columns))
    edges = np.flatnonzero(np.diff(columns[order]))
    kept = np.unique(order[np.r_[0, edges, edges + 1, -1]])
    return x[kept], y[kept]


def _scale(extent: float, rows: int) -> tuple[float, int]:
    """A round step that is a whole number of rows, so that the y labels are evenly spaced.

    Of those that fit, the one that fills the most height.
    """
    unit = 10.0 ** math.floor(math.log10(extent) - 1)
    steps = (unit * power * n for power in (1, 10, 100) for n in (1, 2, 3, 4, 5))
    scales = [(step, min(int((rows - _HEADROOM) * step / extent), rows - 1)) for step in steps]
    spaced = [scale for scale in scales if 1 + (rows > 4) <= scale[1] <= max(rows // 3, 4)]
    return max(spaced, key=lambda scale: round(scale[1] / scale[0] * unit, 9))
