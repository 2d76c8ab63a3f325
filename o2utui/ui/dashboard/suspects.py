"""The most suspect images, and the commonest changes of class among the flagged."""

from collections.abc import Hashable, Sequence
from typing import Any

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from o2utui.ui.dashboard.bars import Bar
from o2utui.ui.dashboard.panel import Panel
from o2utui.ui.text import printable
from o2utui.ui.theme import FAINT, GREEN, MUTED, RED, VIOLET


class _Listing(Panel):
    """As many rows as fit. The review has the rest."""

    COSTLY = True
    KEY: str

    @property
    def rows(self) -> Sequence[Sequence[Any]]:
        return (self.feed.summary or self.state.suspects or {}).get(self.KEY, [])  # type: ignore[return-value]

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
        rows = [("image", "given", "suggested"), *(row[:3] for row in self.rows)]
        rows = rows[: self.size.height]
        scores = ["score", *(f"{row[3]:.3f}" for row in self.rows)]
        changes = _changes([row[1:] for row in rows], self.size.width // 2)
        changes[0] = Text(changes[0].plain.replace("→", " "))
        room = self.size.width - changes[0].cell_len - 14
        lines = [
            Text.assemble(
                (f"{rank or '':>2} ", FAINT),
                _path(printable(row[0]), room),
                "  ",
                changes[rank],
                (f"{scores[rank]:>9}", MUTED),
            )
            for rank, row in enumerate(rows)
        ]
        lines[0] = Text.assemble((lines[0].plain, MUTED))
        return lines


class Pairs(_Listing):
    BORDER_TITLE = "Most confused classes"
    BORDER_SUBTITLE = "given → suggested"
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
