"""Resumable state, a file for each name."""

import hashlib
import io
from pathlib import Path
from typing import Any

import torch

from o2utui.core.events import Emit
from o2utui.core.files import replacing

_CHECKSUM_BYTES = 32


class Checkpoints:
    """Without a folder nothing is kept. Only the process that `writes` saves; all may load."""

    def __init__(self, folder: Path | None, emit: Emit, writes: bool = True) -> None:
        self.folder, self.emit, self.writes = folder, emit, writes

    def save(self, name: str, state: Any) -> None:
        if self.folder is None or not self.writes:
            return
        # Through memory: torch.save to a file hides a full disk, and torch.load accepts damage.
        buffer = io.BytesIO()
        torch.save(state, buffer)
        self.folder.mkdir(exist_ok=True)
        with replacing(self.folder / name) as file:
            file.write(hashlib.sha256(buffer.getbuffer()).digest())
            file.write(buffer.getbuffer())

    def load(self, name: str) -> Any | None:
        if self.folder is None or not (self.folder / name).exists():
            return None
        with (self.folder / name).open("rb") as file:
            checksum, content = file.read(_CHECKSUM_BYTES), file.read()
        if hashlib.sha256(content).digest() != checksum:
            self.emit({"type": "note", "text": f"The checkpoint of {name} is damaged: redoing it."})
            return None
        return torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
