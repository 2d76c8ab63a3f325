"""The small network that trains on embeddings, and the scaling of its input."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from o2utui.core.engine.batches import Prepare

_SAMPLE = 4096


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
        rows = np.random.default_rng(0).permutation(len(embeddings))[:_SAMPLE]
        sample = embeddings[np.sort(rows)].astype(np.float64)
        centre = sample.mean(0)
        return cls(centre.astype(np.float32), 1 / (float(np.sqrt(sample.var(0).mean())) or 1))

    def on(self, device: torch.device, dtype: torch.dtype) -> Prepare:
        """Scales a batch at a time: a scaled copy of the whole would be a scan's largest array."""
        centre = torch.tensor(self.centre, device=device)
        return lambda stored, _: (stored.float() - centre).mul_(self.scale).to(dtype)
