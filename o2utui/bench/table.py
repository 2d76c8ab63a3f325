"""A suite's results beside the published ones, for the terminal, Markdown and CSV."""

import statistics
from dataclasses import dataclass
from pathlib import Path

from rich.console import Group
from rich.table import Table
from rich.text import Text

from o2utui.bench.grid import Results
from o2utui.bench.suites import Published, Suite
from o2utui.core.files import replacing
from o2utui.data.cells import write_csv
from o2utui.text import printable

_TOLD = "As in the papers, every method but auto is told the noise rate."


@dataclass(frozen=True)
class Report:
    suite: Suite
    results: Results
    scale: str  # of our runs
    published: Published | None

    @property
    def caption(self) -> str:
        theirs = f" Paper: {self.published.scale}." if self.published else ""
        return f"{self.suite.about}, in percent. Ours: {self.scale}. {_TOLD}{theirs}"

    def terminal(self) -> Group:
        header, *rows = self._lines()
        table = Table(*header, box=None)
        for row in rows:
            table.add_row(*row)
        return Group(Text(printable(self.caption)), table)

    def write(self, folder: Path) -> list[Path]:
        markdown, csv = (folder / f"{self.suite.name}.{kind}" for kind in ("md", "csv"))
        header, *rows = self._lines()
        lines = [f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows)]
        with replacing(markdown, "w", encoding="utf-8") as file:
            file.write("\n".join([printable(self.caption), "", *lines, ""]))
        columns = ("row", "noise", "metric", "seeds", "mean", "deviation", "published")
        write_csv(csv, columns, map(self._record, self.results))
        return [markdown, csv]

    def _record(self, cell: tuple[str, str]) -> tuple[object, ...]:
        values = self.results[cell]
        theirs = self.published.figures.get(cell) if self.published else None
        mean = f"{statistics.mean(values):.5f}"
        deviation = f"{statistics.stdev(values):.5f}" if len(values) > 1 else ""
        paper = "" if theirs is None else f"{theirs / 100:.4f}"
        return *cell, self.suite.metric, len(values), mean, deviation, paper

    def _lines(self) -> list[list[str]]:
        theirs = self.published.figures if self.published else {}
        width = 2 if theirs else 1
        lines = [["", *(cell for noise in self.suite.noise for cell in (noise, "paper")[:width])]]
        for row in dict.fromkeys([*self.suite.rows, *(row for row, _ in theirs)]):
            lines.append([row])
            for noise in self.suite.noise:
                figure = f"{theirs[row, noise]:.1f}" if (row, noise) in theirs else ""
                lines[-1] += (_spread(self.results.get((row, noise), [])), figure)[:width]
        return lines


def _spread(values: list[float]) -> str:
    mean = f"{100 * statistics.mean(values):.1f}" if values else ""
    return f"{mean} ±{100 * statistics.stdev(values):.1f}" if len(values) > 1 else mean
