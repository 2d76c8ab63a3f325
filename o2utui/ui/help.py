"""The `?` screen: the keys of the screen beneath, taken from its bindings."""

from collections import defaultdict
from typing import Any

from rich.table import Table
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import VerticalScroll
from textual.screen import ModalScreen, Screen
from textual.widgets import Static


class HelpScreen(ModalScreen[None]):
    """Lists each binding that has a tooltip or shows in the footer, then the screen's HELP."""

    BINDINGS = [Binding("escape,q,question_mark,enter", "dismiss", "close")]

    def __init__(self, subject: Screen[Any]) -> None:
        super().__init__()
        self._about = subject.HELP
        self._keys: dict[str, list[str]] = defaultdict(list)
        for _, binding, _, _ in subject.active_bindings.values():
            if (binding.tooltip or binding.show) and not binding.system:
                keys = self._keys[binding.tooltip or binding.description]
                if (key := subject.app.get_key_display(binding)) not in keys:
                    keys.append(key)

    def compose(self) -> ComposeResult:
        table = Table.grid(padding=(0, 2))
        table.add_column(justify="right", style=f"bold {self.app.current_theme.primary}")
        for meaning, keys in self._keys.items():
            table.add_row(Text(" ".join(keys)), Text(meaning))
        with VerticalScroll(classes="dialog") as dialog:
            dialog.border_title, dialog.border_subtitle = "Keys", "↑↓ scroll · esc close"
            yield Static(table)
            if self._about:
                yield Static(self._about, classes="about")
