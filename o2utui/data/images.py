"""The places where a split's pictures can be: files, an array, or some of another's."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from o2utui.core.dataset import Images, SomeImages, UnreadableImage, array_digests
from o2utui.data.decode import decode, to_bytes, to_rgb
from o2utui.data.digests import file_digests


@dataclass(frozen=True)
class FileImages:
    paths: list[str]  # absolute

    def open(self, index: int, size: int) -> Image.Image:
        path = self.paths[index]
        try:
            with open(path, "rb") as file:
                return decode(file, size)
        except FileNotFoundError:
            gone = "a link to nothing" if os.path.islink(path) else "file not found"
            raise UnreadableImage(gone) from None
        except OSError as error:
            raise UnreadableImage(f"cannot be read: {error.strerror}") from error

    def digests(self, indices: Sequence[int]) -> list[bytes]:
        return file_digests([self.paths[index] for index in indices])


@dataclass(frozen=True, eq=False)
class ArrayImages:
    """Each is [H, W], or has 1, 3 or 4 channels last or first."""

    pixels: np.ndarray | Sequence[np.ndarray]
    black: float = 0
    white: float = 255

    def open(self, index: int, size: int) -> Image.Image:
        pixels = channels_last(self.pixels[index])
        if pixels.dtype != np.uint8 or self.white != 255:
            pixels = to_bytes(pixels, self.black, self.white)
        return to_rgb(Image.fromarray(pixels))

    def digests(self, indices: Sequence[int]) -> list[bytes]:
        return array_digests(self.pixels, indices)


def take_images(images: Images, rows: list[int]) -> Images:
    if isinstance(images, FileImages):
        return FileImages([images.paths[row] for row in rows])
    if isinstance(images, SomeImages):
        return SomeImages(images.whole, [images.rows[row] for row in rows])
    return SomeImages(images, rows)


def channels_last(pixels: np.ndarray) -> np.ndarray:
    """[H, W] or [H, W, 3 or 4]. Raises ValueError for what is no picture."""
    if pixels.ndim == 3 and pixels.shape[2] not in (1, 3, 4):
        pixels = pixels.transpose(1, 2, 0)
    if not pixels.size or pixels.ndim < 2 or pixels.shape[2:] not in ((), (1,), (3,), (4,)):
        raise ValueError
    return pixels[:, :, 0] if pixels.shape[2:] == (1,) else pixels
