"""The app around the dashboard and the list of runs."""

from o2utui.runs.folder import RunFolder
from o2utui.ui.dashboard.run_list import RunListScreen
from o2utui.ui.dashboard.screen import DashboardScreen
from o2utui.ui.theme import O2UApp


class WatchApp(O2UApp):
    TITLE = "o2u"

    def __init__(self, run: RunFolder | None) -> None:
        super().__init__()
        self.shown = run
        self.error: Exception | None = None

    def on_mount(self) -> None:
        self.push_screen(DashboardScreen(self.shown) if self.shown else RunListScreen())

    def on_run_list_screen_chosen(self, chosen: RunListScreen.Chosen) -> None:
        self.shown = chosen.run
        self.switch_screen(DashboardScreen(chosen.run))

    def on_dashboard_screen_unreadable(self, unreadable: DashboardScreen.Unreadable) -> None:
        self.error = unreadable.error
        self.exit()

    def action_list_runs(self) -> None:
        left, self.shown = self.shown, None
        self.switch_screen(RunListScreen(left))


def watch(run: RunFolder | None) -> RunFolder | None:
    """Show `run`, or the list of runs. Returns the run that was on screen when the user left."""
    app = WatchApp(run)
    app.run()
    if app.error:
        raise app.error
    if app.return_code:  # Textual has printed the traceback
        raise SystemExit(app.return_code)
    return app.shown
