"""The most suspect images, and the commonest changes of class among the flagged."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from o2utui.text import printable
from o2utui.ui.dashboard.bars import Bar
from o2utui.ui.dashboard.panel import Panel
from o2utui.ui.theme import FAINT, GREEN, RED, VIOLET


class _Listing(Panel):
    """As many rows as fit. The review has the rest."""

    BORDER_SUBTITLE = f"[{RED}]given[/] → [{GREEN}]suggested[/]"
    COSTLY = True
    KEY: str

    @property
    def rows(self) -> Sequence[Sequence[Any]]:
        latest: Mapping[str, Any] = self.feed.summary or self.state.suspects or {}
        return latest.get(self.KEY, [])

    def stamp(self) -> Hashable:
        return self.state.status, repr(self.rows)

    def lines(self) -> list[Text]:
        raise NotImplementedError

    def render(self) -> Text:
        if self.rows:
            return Text("\n", no_wrap=True).join(self.lines())
        why = "They appear as the ranking takes shape." if self.state.active else "None flagged."
        return Text(why, FAINT)


class TopSuspects(_Listing):
    BORDER_TITLE = "Top suspects"
    KEY = "top"

    def is_relevant(self) -> bool:
        return bool(self.rows or self.feed.summary or (self.state.active and self.state.epochs))

    def lines(self) -> list[Text]:
        """In two columns where the names are short, as an array's are."""
        width, height = self.size
        names = [printable(row[0]) for row in self.rows]
        changes = _changes([row[1:3] for row in self.rows], width // 2)
        beside_name = changes[0].cell_len + 5
        room = min(max(map(cell_len, names)), width - beside_name)
        cells = [
            Text.assemble((f"{rank:>2} ", FAINT), _path(name, room), "  ", change)
            for rank, (name, change) in enumerate(zip(names, changes, strict=True), 1)
        ]
        if room + beside_name < width // 2:
            for cell in cells:
                cell.align("left", width // 2)
            height = min(height, (len(cells) + 1) // 2)
            return [Text().join(cells[row : 2 * height : height]) for row in range(height)]
        return cells[:height]


class Pairs(_Listing):
    BORDER_TITLE = "Most confused classes"
    KEY = "pairs"

    def is_relevant(self) -> bool:
        return bool(self.rows)

    def lines(self) -> list[Text]:
        """In two columns where there is room."""
        height, columns = self.size.height, 2 if self.size.width >= 70 else 1
        rows = self.rows[: height * columns]
        width = (self.size.width - 3 * (columns - 1)) // columns
        most, digits = rows[0][2], len(f"{rows[0][2]:,}")
        changes = _changes([row[:2] for row in rows], width - digits - 5)
        cells = [
            Text.assemble(
                change,
                f" {row[2]:>{digits},} ",
                Bar(row[2] / most, VIOLET).text(width - change.cell_len - digits - 2),
            )
            for change, row in zip(changes, rows, strict=True)
        ]
        return [Text("   ").join(cells[row::height]) for row in range(height)]


def _changes(pairs: Sequence[Sequence[str]], room: int) -> list[Text]:
    """Each as "given → suggested", all of one width within `room`."""
    sides = []
    for names, colour in zip(zip(*pairs, strict=True), (RED, GREEN), strict=True):
        texts = [Text.assemble((printable(name), colour)) for name in names]
        width = max(min(max(text.cell_len for text in texts), (room - 3) // 2), 1)
        for text in texts:
            text.truncate(width, overflow="ellipsis", pad=True)
        sides.append(texts)
    return [Text.assemble(given, (" → ", FAINT), new) for given, new in zip(*sides, strict=True)]


def _path(path: str, width: int) -> str:
    """A long one keeps its end, where the file's name is."""
    if cell_len(path) > width:
        path = "…" + set_cell_size(path[::-1], width - 1)[::-1]
    return set_cell_size(path, width)
