"""The row of pages on a small terminal."""

from rich.style import Style
from rich.text import Text
from textual.events import Click
from textual.widgets import Static

from o2utui.ui.theme import BLUE, MUTED


class PageTabs(Static):
    """One row, where Textual's Tabs takes two. The current page is reversed, for NO_COLOR."""

    def show(self, pages: dict[int, str], current: str) -> None:
        text = Text()
        for key, page in pages.items():
            look = Style.parse(f"bold reverse {BLUE}" if page == current else MUTED)
            text.append(f" {key} {page.title()} ", look + Style(meta={"page": page}))
            text.append(" ")
        self.update(text)

    async def on_click(self, click: Click) -> None:
        if page := click.style.meta.get("page"):
            await self.run_action(f"screen.page('{page}')")
