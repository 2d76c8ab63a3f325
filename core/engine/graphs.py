"""Training steps replayed as one CUDA graph: small batches are bound by kernel launches."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import torch

from o2utui.core.engine.batches import Batch

_EAGER_STEPS = 2  # these create the optimiser's state and let cuDNN choose its kernels


class GraphRunner:
    """Captures anew on each pass, so a step may close over that epoch's rate and tensors."""

    def __init__(self) -> None:
        self.stream = torch.cuda.Stream()
        self.graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, step: Callable[[Batch], None], batches: Iterable[Batch]) -> None:
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            size, slot = 0, None
            for number, batch in enumerate(batches):
                size = size or len(batch.index)
                if number < _EAGER_STEPS or len(batch.index) != size:
                    step(batch)
                    continue
                if slot is None:
                    copies = {name: getattr(batch, name).clone() for name in _INPUTS}
                    slot = replace(batch, **copies)
                    graph = self._capture(step, slot)
                for name in _INPUTS:
                    getattr(slot, name).copy_(getattr(batch, name))
                graph.replay()
        torch.cuda.current_stream().wait_stream(self.stream)

    def _capture(self, step: Callable[[Batch], None], slot: Batch) -> torch.cuda.CUDAGraph:
        graph = torch.cuda.CUDAGraph()
        pool = self.graph.pool() if self.graph else None  # reuses the last graph's memory
        graph.capture_begin(pool=pool, capture_error_mode="thread_local")
        try:
            step(slot)
        finally:
            graph.capture_end()
        self.graph = graph
        return graph


_INPUTS = ("index", "labels", "stored")
