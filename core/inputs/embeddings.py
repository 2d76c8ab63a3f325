"""Embeddings of a frozen backbone, each computed once and cached by the image's content."""

import hashlib
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from o2utui.core.dataset import Images, Split, UnreadableImage
from o2utui.core.engine.hardware import Hardware
from o2utui.core.errors import UserError
from o2utui.core.inputs.cache import Store
from o2utui.core.inputs.pixels import Failures, Progress, decode
from o2utui.core.settings import Model

if TYPE_CHECKING:
    from o2utui.core.inputs.inference import Inference

_SAVE_EVERY = 256


class Embedder:
    def __init__(self, model: Model, hardware: Hardware) -> None:
        self.model, self.hardware = model, hardware
        if not (model.pretrained or model.weights):
            raise UserError("A frozen backbone needs weights. To train one, use `preset` cnn.")
        identity = hashlib.sha256(f"{model.backbone} {model.margin} {hardware.dtype}".encode())
        if model.weights:
            identity.update(Path(model.weights).read_bytes())
        self.store = Store(f"embeddings-{model.image_size}-{identity.hexdigest()[:16]}")

    def __call__(
        self, images: Images, digests: np.ndarray, progress: Progress
    ) -> tuple[np.ndarray, Failures]:
        """float32 [N, D], zero where an image cannot be read."""
        keys = [digest.tobytes() for digest in digests]
        row_of = {key: row for row, key in enumerate(keys)}  # copies are embedded once
        vectors = dict(self.store.get(list(row_of)))
        missing = self.hardware.once(lambda: [r for key, r in row_of.items() if key not in vectors])
        mine = missing[self.hardware.rank :: self.hardware.world]
        reasons: dict[bytes, str] = {}
        for new, failed in self.hardware.gather(self._embed(images, keys, mine, progress)):
            vectors |= new
            reasons |= {keys[row]: reason for row, reason in failed.items()}
        blank = bytes(len(next(iter(vectors.values()), b"")))
        joined = bytearray().join(vectors.get(key, blank) for key in keys)
        embeddings = np.frombuffer(joined, np.float32).reshape(len(keys), len(blank) // 4)
        return embeddings, {row: reasons[key] for row, key in enumerate(keys) if key in reasons}

    def _embed(
        self, images: Images, keys: list[bytes], rows: list[int], progress: Progress
    ) -> tuple[dict[bytes, bytes], Failures]:
        vectors, failures, size = dict[bytes, bytes](), Failures(), self.model.image_size
        # If only unreadable files are left from an earlier scan, the model need not load.
        for row in rows:
            if not (failed := decode(images, size, [row])[1]):
                break
            failures |= failed
        rows = rows[len(failures) :]
        done, unsaved = 0, dict[bytes, bytes]()
        try:
            for part, outputs, failed in self._encoder(images, rows) if rows else ():
                if not np.isfinite(outputs).all():
                    raise UserError(
                        "The backbone's output is not finite. Try model.precision=float32."
                    )
                pairs = zip(part, outputs, strict=True)
                unsaved |= {
                    keys[row]: output.tobytes() for row, output in pairs if row not in failed
                }
                failures |= failed
                done += len(part)
                if len(unsaved) >= _SAVE_EVERY * (16 if self.hardware.is_cuda else 1):
                    self.store.put(unsaved.items())
                    vectors |= unsaved
                    unsaved = {}
                progress(done / len(rows), len(part) * self.hardware.world)
        finally:
            if unsaved:
                self.store.put(unsaved.items())
        return vectors | unsaved, failures

    @cached_property
    def _encoder(self) -> "Inference":
        # timm takes seconds to import, and a scan of cached images never needs it.
        from o2utui.core.inputs.inference import Inference
        from o2utui.core.models.backbones import create_backbone

        return Inference(create_backbone(self.model), self.model, self.hardware)


def sized_for(model: Model, split: Split) -> Model:
    """Thumbnails have no detail for the full size to see, so they get the cheaper one."""
    if not (model.frozen and model.small_image_size and split.images):
        return model
    sides = []
    for row in np.linspace(0, len(split.ids) - 1, 32, dtype=int).tolist():
        try:
            sides.append(max(split.images.open(row, model.image_size).size))
        except UnreadableImage:
            continue
        if 2 * sides[-1] > model.small_image_size:
            return model
    return replace(model, image_size=model.small_image_size) if sides else model
