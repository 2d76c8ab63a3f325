"""From a file's bytes to an upright RGB picture."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import IO, Any

import numpy as np
from PIL import Image, ImageOps, ImageStat, UnidentifiedImageError

from o2utui.core.dataset import UnreadableImage
from o2utui.data.limits import MAX_PIXELS

# Named, because Pillow would also hand a file to Ghostscript if it looked like PostScript.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "AVIF", "PPM", "JPEG2000")
_HEIC_BRANDS = (b"heic", b"heix", b"hevc", b"mif1", b"msf1")
_TOO_LARGE = f"over the limit of {MAX_PIXELS // 10**6} megapixels"


class _PillowLimit:
    """Lifts Pillow's pixel limit to ours while any thread decodes, and then puts it back.

    That limit is process-wide, and below what a phone can take.
    """

    def __init__(self) -> None:
        self._lock, self._decoding, self._before = threading.Lock(), 0, Image.MAX_IMAGE_PIXELS

    def __enter__(self) -> None:
        with self._lock:
            if not self._decoding:
                self._before = before = Image.MAX_IMAGE_PIXELS
                Image.MAX_IMAGE_PIXELS = None if before is None else max(before, MAX_PIXELS)
            self._decoding += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._decoding -= 1
            if not self._decoding:
                Image.MAX_IMAGE_PIXELS = self._before


_LIFTED_LIMIT = _PillowLimit()


@contextmanager
def opened(file: IO[bytes]) -> Iterator[Image.Image]:
    """The image with only its header read. Any fault within becomes `UnreadableImage`."""
    head = file.read(64)
    try:
        with _LIFTED_LIMIT:
            image = _identify(file, head)
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise UnreadableImage(_TOO_LARGE) from None
    except UnidentifiedImageError:
        raise UnreadableImage(_what_it_is(head)) from None
    except MemoryError:
        raise
    except Exception as error:  # Pillow's decoders raise many types on damaged input
        raise UnreadableImage(f"damaged image: {error}") from error


def decode(file: IO[bytes], size: int) -> Image.Image:
    """Reduced where that saves time, but never below `size` on the shorter side."""
    with opened(file) as image:
        image.draft(None, (size, size))
        image.load()
        with suppress(Exception):  # damaged EXIF is no reason to lose the picture
            ImageOps.exif_transpose(image, in_place=True)
        picture = to_rgb(image)
    # Box reduction aliases, so leave the last factor of two to the caller's filter.
    factor = min(picture.size) // (2 * size)
    return picture.reduce(factor) if factor > 1 else picture


def to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        pixels = np.asarray(image)
        image = Image.fromarray(to_bytes(pixels, *finite_range(pixels)))
    elif image.has_transparency_data:
        return _composite(image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def finite_range(pixels: np.ndarray) -> tuple[float, float]:
    finite = pixels[np.isfinite(pixels)] if pixels.dtype.kind == "f" else pixels
    return (float(finite.min()), float(finite.max())) if finite.size else (0, 0)


def to_bytes(pixels: np.ndarray, black: float, white: float) -> np.ndarray:
    scaled = (pixels.astype(np.float32) - black) * (255 / ((white - black) or 1))
    return np.nan_to_num(scaled).clip(0, 255).round().astype(np.uint8)


def _composite(image: Image.Image) -> Image.Image:
    """On white, unless the ink itself is white."""
    alpha = image.getchannel("A")
    ink = ImageStat.Stat(image.convert("L"), alpha)
    ground = Image.new("RGB", image.size, "black" if ink.extrema[0][0] > 230 else "white")
    ground.paste(image, mask=alpha)
    return ground


def _identify(file: IO[bytes], head: bytes) -> Image.Image:
    try:
        return Image.open(file, formats=_FORMATS)
    except UnidentifiedImageError:
        if head[8:12] in _HEIC_BRANDS and (reader := _heic_reader()):
            file.seek(0)
            with suppress(SyntaxError):  # a Pillow plugin's word for "not my format"
                return reader(file)
        raise


@cache
def _heic_reader() -> Any:
    """The plugin's class, or None. Registering it would change the caller's `Image.open` too."""
    try:
        from pillow_heif import HeifImageFile
    except ImportError:
        return None
    return HeifImageFile


def _what_it_is(head: bytes) -> str:
    if not head:
        return "empty file"
    if head.startswith(b"version https://git-lfs"):
        return "a Git LFS pointer, not the image: run `git lfs pull`"
    if head.lstrip().startswith(b"<"):
        return "a web page or other markup, not an image"
    if head[8:12] in _HEIC_BRANDS and not _heic_reader():
        return "HEIC needs an extra: pip install 'o2utui[heic]'"
    return "not an image in a known format"
