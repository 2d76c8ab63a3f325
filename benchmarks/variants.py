"""Photos as shaky frames, turned copies and mirrored crops, for quality.py."""

from dataclasses import replace

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from o2utui.data.images import ArrayImages


def shaky(picture, random):
    """A hand-held camera's next frame: moved, turned a little, and lit a little differently."""
    shift = tuple(random.uniform(-0.05, 0.05, 2) * picture.size)
    moved = picture.rotate(random.uniform(-3, 3), Image.Resampling.BILINEAR, translate=shift)
    cropped = ImageOps.crop(moved, round(0.06 * min(picture.size)))
    return ImageEnhance.Brightness(cropped).enhance(random.uniform(0.9, 1.1))


def turned(picture, random):
    return picture.rotate(random.uniform(5, 15) * random.choice([-1, 1]), Image.Resampling.BILINEAR)


def mirrored(picture, random):
    return ImageOps.mirror(ImageOps.crop(picture, round(random.uniform(0.02, 0.1) * picture.width)))


def shifted(picture, random):
    return Image.fromarray(np.roll(picture, random.choice([-2, -1, 1, 2], 2), (0, 1)))


def with_variants(dataset, change, count):
    """Each training image, and `count` changed ones with its label."""
    random, split, pictures = np.random.default_rng(0), dataset.train, []
    for row in range(len(split.ids)):
        picture = split.images.open(row, 224)
        pictures += [picture, *(change(picture, random) for _ in range(count))]
    grown = split.take(np.arange(len(split.ids)).repeat(count + 1))
    ids = [f"{name}/{number % (count + 1)}" for number, name in enumerate(grown.ids)]
    images = ArrayImages([np.asarray(picture) for picture in pictures])
    return replace(dataset, train=replace(grown, ids=ids, images=images))
