"""A bar whose length can be read without colour."""

from dataclasses import dataclass

from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

from o2utui.ui.theme import LINE


@dataclass(frozen=True)
class Bar:
    """Rich's own bars differ from their track by colour alone."""

    fraction: float
    colour: str
    track: str = " "

    def text(self, width: int) -> Text:
        whole, half = divmod(max(int(2 * width * self.fraction), self.fraction > 0), 2)
        filled = ("━" * whole + "╸" * half)[:width]
        return Text.assemble((filled, self.colour), (self.track * (width - len(filled)), LINE))

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield self.text(options.max_width)
