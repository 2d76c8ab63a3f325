"""A picture as lines of ▀, two pixels a cell."""

from functools import lru_cache

import numpy as np
from PIL import Image
from rich.color import Color
from rich.console import Console
from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip

from o2utui.ui.theme import BACKGROUND

_CLEAR = -1
_FIRST_FIXED = 16  # terminal themes change the colours below
_XTERM = np.array([Color.from_ansi(number).get_truecolor() for number in range(_FIRST_FIXED, 256)])
_YCBCR = np.array([[0.3, 0.587, 0.114], [-0.17, -0.33, 0.5], [0.5, -0.42, -0.08]]).T
# Of squared errors in Y, Cb, Cr and saturation. The last gives back most of what Cb and Cr charge
# for a paler shade, so that brightness and hue, which shapes are seen by, come first.
_WEIGHTS = np.array([4, 4, 4, -3], np.float32)


def half_blocks(image: Image.Image, console: Console, grey: bool) -> list[Strip]:
    """`image` is RGBA, and of even height."""
    rgb = np.asarray((image.convert("L") if grey else image).convert("RGB"))
    indexed = console.color_system == "256"
    pixels = _nearest_xterm(rgb) if indexed else rgb @ np.array([1 << 16, 1 << 8, 1])
    pixels[np.asarray(image.getchannel("A")) == 0] = _CLEAR

    strips = []
    for upper, lower in zip(pixels[0::2], pixels[1::2], strict=True):
        starts = np.flatnonzero(np.diff(upper, prepend=-2) | np.diff(lower, prepend=-2))
        lengths = np.diff(starts, append=image.width)
        runs = zip(upper[starts].tolist(), lower[starts].tolist(), lengths.tolist(), strict=True)
        segments = [
            Segment((" " if a == b else "▀") * n, _style(a, b, indexed)) for a, b, n in runs
        ]
        strips.append(Strip(segments, image.width))
        strips[-1].render(console)  # kept by the strip, so the interface's thread need not
    return strips


@lru_cache(4096)
def _style(upper: int, lower: int, indexed: bool) -> Style:
    return Style.from_color(_colour(upper, indexed), _colour(lower, indexed))


@lru_cache(4096)
def _colour(pixel: int, indexed: bool) -> Color:
    if pixel == _CLEAR:
        return Color.parse(BACKGROUND)
    return Color.from_ansi(pixel) if indexed else Color.from_rgb(*pixel.to_bytes(3))


def _nearest_xterm(rgb: np.ndarray) -> np.ndarray:
    """Rich would round each channel by itself, which breaks muted cloth into blotches."""
    pixels, palette = _as_seen(rgb), _as_seen(_XTERM)
    distance = palette**2 @ _WEIGHTS - pixels @ (2 * palette * _WEIGHTS).T
    return distance.argmin(-1) + _FIRST_FIXED


def _as_seen(rgb: np.ndarray) -> np.ndarray:
    y, cb, cr = np.moveaxis(rgb @ _YCBCR, -1, 0)
    return np.stack([y, cb, cr, np.hypot(cb, cr)], -1, dtype=np.float32)
