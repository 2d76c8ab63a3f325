"""The widgets that show pictures."""

from concurrent.futures import Future

from PIL import Image
from textual.app import ComposeResult
from textual.content import Content
from textual.geometry import Region
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget
from textual.widgets import Static

from o2utui.text import printable
from o2utui.ui.review.painter import Drawing, Painter, Scene


class Picture(Widget):
    """Never shows an earlier scene: until the new one is drawn, it is blank."""

    ALLOW_SELECT = False

    class Resized(Message):
        """It needs showing again."""

    def __init__(self, painter: Painter, id: str | None = None) -> None:
        super().__init__(id=id)
        self._painter = painter
        self._drawing: Drawing = ""
        self._awaited: Future[Drawing] | None = None
        self._pixels = painter.graphics and painter.graphics()

    def compose(self) -> ComposeResult:
        if self._pixels is not None:
            yield self._pixels

    def show(self, scene: Scene | str) -> None:
        """A scene, or words in its place."""
        self._awaited = None
        if isinstance(scene, str) or not self.size.area:
            self._put(scene if isinstance(scene, str) else "")
        elif (drawing := self._painter.draw(scene, self.size)).done():
            self._put(drawing.result())
        else:
            self._put("")
            self._awaited = drawing
            drawing.add_done_callback(lambda done: self.call_later(self._arrived, done))

    def prepare(self, scene: Scene | str) -> None:
        if isinstance(scene, Scene) and self.size.area:
            self._painter.draw(scene, self.size)

    def on_resize(self) -> None:
        self.post_message(self.Resized())

    def _arrived(self, drawing: Future[Drawing]) -> None:
        if drawing is self._awaited and not drawing.cancelled():
            self._put(drawing.result())

    def _put(self, drawing: Drawing) -> None:
        if drawing is not self._drawing:
            self._drawing = drawing
            if self._pixels is not None:
                self._pixels.display = isinstance(drawing, Image.Image)
                self._pixels.image = drawing if self._pixels.display else None
            self.refresh()

    def render(self) -> Content:
        words = self._drawing if isinstance(self._drawing, str) else ""
        return Content("\n".join(map(printable, words.split("\n"))))

    def render_lines(self, crop: Region) -> list[Strip]:
        # Textual's own path would restyle and filter each of some thousands of cells again.
        strips = self._drawing
        if isinstance(strips, list) and (strips[0].cell_length, len(strips)) == self.size:
            return [strip.crop(crop.x, crop.right) for strip in strips[crop.y : crop.bottom]]
        return super().render_lines(crop)


class Label(Static):
    """Text in a box of fixed size, so that changing it needs no new layout."""

    def show(self, content: Content) -> None:
        self.update(content, layout=False)


class Tile(Widget):
    """A caption over a picture."""

    def __init__(self, painter: Painter) -> None:
        super().__init__()
        self.caption, self.picture = Label(classes="caption"), Picture(painter)

    def compose(self) -> ComposeResult:
        yield self.caption
        yield self.picture

    def show(self, caption: Content, scene: Scene | str) -> None:
        self.caption.show(caption)
        self.picture.show(scene)
