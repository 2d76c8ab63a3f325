"""Several depths of a backbone from its one pass: texture from early on, meaning from the end."""

import math
import threading
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import layer_norm

_pass = threading.local()  # threads share a network, each with a batch of its own


def tap(network: Any) -> None:
    """From now on `network` returns its embedding followed by pooled features of earlier stages.

    Its weights keep timm's names. After a pass, `network.parts` says what lies where.
    """
    stages, modules = getattr(network, "feature_info", []), dict(network.named_modules())
    count, prefix = len(stages), getattr(network, "num_prefix_tokens", 0)
    chosen = {math.ceil(share * count) for share in (0.25, 0.5, 0.75)} | {count - 1}
    for number in chosen & set(range(1, count)):
        if (module := modules.get(stages[number - 1]["module"])) is not None:
            channels = stages[number - 1]["num_chs"]
            module.register_forward_hook(partial(_pool, number / count, channels, prefix))
    network.register_forward_pre_hook(_begin)
    network.register_forward_hook(_join)


def _begin(*_: Any) -> None:
    _pass.found = []


def _pool(depth: float, channels: int, prefix: int, _: Any, __: Any, output: Any) -> None:
    if not isinstance(output, Tensor) or output.ndim < 3 or not hasattr(_pass, "found"):
        return
    if output.ndim == 3:  # tokens, of which a few are huge
        tokens = layer_norm(output[:, prefix:], output.shape[-1:])
        _pass.found.append((depth, tokens.mean(1, dtype=torch.float32)))
        if prefix and 0.5 <= depth <= 0.8:  # earlier it knows little; later, what the end does
            _pass.found.append((depth, layer_norm(output[:, 0].float(), output.shape[-1:])))
    else:
        axes = (2, 3) if output.shape[1] == channels else (1, 2)
        _pass.found.append((depth, output.mean(axes, dtype=torch.float32)))


def _join(network: Any, _: Any, embedding: Tensor) -> Tensor:
    found = [(1.0, embedding.float()), *vars(_pass).pop("found")]
    network.parts = [(vectors.shape[1], depth) for depth, vectors in found]
    return torch.cat([vectors for _, vectors in found], 1)
