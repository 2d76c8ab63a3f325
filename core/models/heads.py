"""The small network that trains on embeddings, and the scaling of its input."""

from collections.abc import Sequence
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

    centre: np.ndarray  # [D]
    scale: np.ndarray  # [D]

    @classmethod
    def of(cls, embeddings: np.ndarray, widths: Sequence[int]) -> "Scaling":
        """Parts of these `widths` count alike. Among several, loud values are also damped."""
        rows = np.random.default_rng(0).permutation(len(embeddings))[:_SAMPLE]
        sample, scales = embeddings[np.sort(rows)].astype(np.float64), []
        for variance in np.split(sample.var(0), np.cumsum(widths)[:-1]):
            loudness = variance * (len(widths) > 1) + (variance.mean() or 1)
            total = (variance / loudness).sum() * len(widths) / sum(widths)
            scales.append(1 / np.sqrt(loudness * (total or 1)))
        return cls(sample.mean(0).astype(np.float32), np.concatenate(scales, dtype=np.float32))

    def weighted(self, widths: Sequence[int], weights: np.ndarray) -> "Scaling":
        factors = np.repeat(np.sqrt(weights * len(weights)), widths)
        return Scaling(self.centre, (self.scale * factors).astype(np.float32))

    def on(self, device: torch.device, dtype: torch.dtype) -> Prepare:
        """Scales a batch at a time: a scaled copy of the whole would be a scan's largest array."""
        centre, scale = (torch.tensor(each, device=device) for each in (self.centre, self.scale))
        return lambda stored, _: (stored.float() - centre).mul_(scale).to(dtype)
