"""The question before a run is stopped."""

from textual.app import ComposeResult
from textual.binding import Binding
from textual.screen import ModalScreen
from textual.widgets import Static


class ConfirmStop(ModalScreen[bool]):
    BINDINGS = [
        Binding("y", "dismiss(True)", "stop the run"),
        Binding("n,escape,q,enter", "dismiss(False)", "keep it running"),
    ]

    def compose(self) -> ComposeResult:
        dialog = Static(
            "It saves its work first, and can continue from there later.\n"
            "[$text-muted]To leave it running instead, close this and press q.[/]\n\n"
            "[@click=screen.dismiss(True)][b $warning]y[/] stop the run[/]     "
            "[@click=screen.dismiss(False)][b $primary]n[/] keep it running[/]",
            classes="dialog",
        )
        dialog.border_title = "Stop this run?"
        yield dialog
