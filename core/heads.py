"""The small network that trains on embeddings, and the scaling of its input."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

_CHUNK = 2**12


class Head(nn.Sequential):
    def __init__(self, inputs: int, hidden: int, classes: int) -> None:
        super().__init__(
            nn.Linear(inputs, hidden), nn.ReLU(inplace=True), nn.Linear(hidden, classes)
        )

    def forward_features(self, embeddings: Tensor) -> Tensor:
        return self[1](self[0](embeddings))

    def forward_head(self, hidden: Tensor, pre_logits: bool = False) -> Tensor:
        return hidden if pre_logits else self[2](hidden)


@dataclass(frozen=True)
class Scaling:
    """Centres embeddings and gives them unit variance overall, so one rate suits any backbone."""

    centre: np.ndarray
    scale: float

    @classmethod
    def of(cls, embeddings: np.ndarray) -> "Scaling":
        rows = np.random.default_rng(0).permutation(len(embeddings))[:_CHUNK]
        sample = embeddings[np.sort(rows)].astype(np.float64)
        centre = sample.mean(0)
        return cls(centre.astype(np.float32), 1 / (float(np.sqrt(sample.var(0).mean())) or 1))

    def __call__(self, embeddings: np.ndarray) -> Tensor:
        """In float16, which halves the largest array of a scan."""
        scaled = torch.empty(embeddings.shape, dtype=torch.float16)
        for start in range(0, len(embeddings), _CHUNK):
            part = torch.from_numpy(embeddings[start : start + _CHUNK] - self.centre)
            scaled[start : start + _CHUNK] = part.mul_(self.scale).clamp_(-1e3, 1e3)
        return scaled
