"""The API leaves its caller's process as it was."""

import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image

from o2utui.data.images import FileImages

CALLER = """
import os, sys, warnings

# What the libraries do when they are imported is not o2u's doing.
import pillow_heif, sklearn.mixture, timm, torch, torch._dynamo
from PIL import Image

def watched(add_filter):
    def add(*args, **kwargs):
        add_filter(*args, **kwargs)
        if sys._getframe(1).f_globals["__name__"].startswith("o2utui"):
            own_filters.add(warnings.filters[0])
    return add

own_filters = set()
warnings.filterwarnings = watched(warnings.filterwarnings)
warnings.simplefilter = watched(warnings.simplefilter)
warnings.simplefilter("error", Image.DecompressionBombWarning)
Image.MAX_IMAGE_PIXELS = 100  # below every picture here
torch.set_num_threads(3)

def state():
    return {
        "pixel limit": Image.MAX_IMAGE_PIXELS,
        "HEIF": "HEIF" in Image.OPEN,
        "filters": own_filters.intersection(warnings.filters),
        "cudnn": torch.backends.cudnn.benchmark,
        "threads": torch.get_num_threads(),
        **os.environ,
    }

before = state()

def check(step):
    now = state()
    changed = [key for key in before | now if before.get(key) != now.get(key)]
    assert not changed, f"{step} changed {changed}"

import o2utui, o2utui.process
o2utui.process.take_over = lambda: sys.exit("take_over was called")
import o2utui.api
check("import")
pictures, weights = sys.argv[1:]
options = {"backbone": "test_vit", "image_size": 32, "weights": weights}
pillow_heif.from_pillow(Image.new("RGB", (32, 32), "red")).save(f"{pictures}/red/a.heic")
assert not o2utui.scan(pictures, **options).skipped
check("scan")
o2utui.train(pictures, out="run", **options)
check("train")
model = o2utui.load_model("run")
check("load_model")
predictions, skipped = o2utui.predict(model, [pictures])
assert (len(predictions), skipped) == (73, [])
check("predict")
"""


def test_the_api_leaves_the_process_as_it_was(pictures, tiny_backbone, tmp_path):
    pytest.importorskip("pillow_heif")
    command = [sys.executable, "-c", CALLER, pictures, tiny_backbone["weights"]]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "GIF"])
def test_threads_read_pictures_over_pillows_limit_without_a_warning(tmp_path, monkeypatch, kind):
    """Pillow checks a TIFF again as it loads, by when another thread may have finished."""
    Image.new("L", (300, 300), 99).save(tmp_path / "a", kind)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    images = FileImages([str(tmp_path / "a")])
    with warnings.catch_warnings(action="error"), ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: images.open(0, 300).size, range(200))) == {(300, 300)}
    assert Image.MAX_IMAGE_PIXELS == 1000
