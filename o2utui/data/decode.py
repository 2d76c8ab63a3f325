"""From a file's bytes to an upright RGB picture."""

import warnings
from contextlib import suppress
from functools import cache
from typing import IO

import numpy as np
from PIL import Image, ImageOps, ImageStat, UnidentifiedImageError

from o2utui.core.dataset import UnreadableImage
from o2utui.data.limits import MAX_PIXELS

# Named, because Pillow would also hand a file to Ghostscript if it looked like PostScript.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "AVIF", "PPM", "JPEG2000")
_HEIC_BRANDS = (b"heic", b"heix", b"hevc", b"mif1", b"msf1")
_TOO_LARGE = f"over the limit of {MAX_PIXELS // 10**6} megapixels"

# Pillow's own limit is process-wide, and below what a phone can take.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def decode(file: IO[bytes], size: int) -> Image.Image:
    """Reduced where that saves time, but never below `size` on the shorter side."""
    head = file.read(64)
    try:
        heic = head[8:12] in _HEIC_BRANDS and _register_heic()
        image = Image.open(file, formats=(*_FORMATS, "HEIF") if heic else _FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        image.draft(None, (size, size))
        image.load()
        with suppress(Exception):  # damaged EXIF is no reason to lose the picture
            ImageOps.exif_transpose(image, in_place=True)
        picture = to_rgb(image)
    except Image.DecompressionBombError:
        raise UnreadableImage(_TOO_LARGE) from None
    except UnidentifiedImageError:
        raise UnreadableImage(_what_it_is(head)) from None
    except MemoryError:
        raise
    except Exception as error:  # Pillow's decoders raise many types on damaged input
        raise UnreadableImage(f"damaged image: {error}") from error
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


@cache
def _register_heic() -> bool:
    try:
        from pillow_heif import register_heif_opener
    except ImportError:
        return False
    register_heif_opener()
    return True


def _what_it_is(head: bytes) -> str:
    if not head:
        return "empty file"
    if head.startswith(b"version https://git-lfs"):
        return "a Git LFS pointer, not the image: run `git lfs pull`"
    if head.lstrip().startswith(b"<"):
        return "a web page or other markup, not an image"
    if head[8:12] in _HEIC_BRANDS and not _register_heic():
        return "HEIC needs an extra: pip install 'o2utui[heic]'"
    return "not an image in a known format"
