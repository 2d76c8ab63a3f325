"""How long reading a large dataset takes: python benchmarks/reading.py

Makes 200,000 empty files, a table of a million rows and a million embeddings in a temporary
folder. Reading opens no image, so empty files serve.
"""

import io
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image

from o2utui.core.dataset import split_digests
from o2utui.data import from_arrays, read_dataset
from o2utui.data.decode import decode
from o2utui.data.origin import Source

FILES, CLASSES, ROWS, WIDTH = 200_000, 5_000, 1_000_000, 384


@contextmanager
def timed(what: str) -> Iterator[None]:
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    print(f"{what:48} {time.perf_counter() - wall:6.2f} s, CPU {time.process_time() - cpu:6.2f} s")


def files_and_table(folder: Path) -> None:
    names = [f"class{n % CLASSES}/{n}.jpg" for n in range(FILES)]
    for n in range(CLASSES):
        (folder / f"images/class{n}").mkdir(parents=True)
    for name in names:
        (folder / "images" / name).touch()
    with timed(f"{FILES:,} files in {CLASSES:,} class folders"):
        train = read_dataset(Source(path=str(folder / "images"))).train
    for attempt in ("first", "remembered"):
        with timed(f"their digests, {attempt}"):
            split_digests(train, range(FILES))
    order = np.random.default_rng(0).permutation(ROWS).tolist()
    rows = (f"images/{names[n % FILES]},class{n % CLASSES}\n" for n in order)
    (folder / "labels.csv").write_text("path,label\n" + "".join(rows))
    with timed(f"a shuffled CSV of {ROWS:,} rows for those files"):
        read_dataset(Source(path=str(folder / "labels.csv")))


def embeddings() -> None:
    vectors = np.random.default_rng(0).random((ROWS, WIDTH), np.float32)
    with timed(f"{ROWS:,} x {WIDTH} float32 embeddings"):
        train = from_arrays(vectors, np.arange(ROWS) % CLASSES).train
    with timed("their digests"):
        split_digests(train, range(ROWS))


def photos() -> None:
    pixels = np.random.default_rng(0).integers(0, 256, (300, 400, 3), np.uint8)
    file = io.BytesIO()
    Image.fromarray(pixels).resize((4000, 3000)).save(file, "JPEG", quality=90)
    for size in (224, 3000):
        with timed(f"20 JPEGs of 12 megapixels, for {size} pixels"):
            for _ in range(20):
                decode(io.BytesIO(file.getvalue()), size)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["O2U_CACHE"] = str(Path(scratch, "cache"))
        files_and_table(Path(scratch))
    embeddings()
    photos()
