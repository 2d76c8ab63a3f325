"""Which device to use, in what precision, and with which other processes."""

import gc
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from typing import Any, TypeVar

import scipy.linalg  # noqa: F401  (loads its BLAS, so that it can be limited)
import torch
import torch.distributed as distributed
from threadpoolctl import ThreadpoolController
from torch.backends import cudnn

from o2utui.core.errors import UserError

T = TypeVar("T")


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    dtype: torch.dtype
    rank: int = 0
    world: int = 1

    def __str__(self) -> str:
        name = torch.cuda.get_device_name(self.device) if self.is_cuda else self.device.type
        count = f"{self.world} x " if self.world > 1 else ""
        return f"{count}{name}, {str(self.dtype).removeprefix('torch.')}"

    @property
    def is_cuda(self) -> bool:
        return self.device.type == "cuda"

    def autocast(self) -> torch.autocast:
        reduced = self.dtype != torch.float32
        # Cached casts would outlive the CUDA graph that made them.
        return torch.autocast(
            self.device.type, self.dtype if reduced else None, reduced, cache_enabled=False
        )

    @contextmanager
    def fast_matmul(self) -> Iterator[None]:
        """Float32 products whose inputs, but not sums, are rounded to bfloat16 on a CPU with it."""
        backend = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
        before = backend.fp32_precision
        if self.device.type == "cpu" and self.dtype == torch.bfloat16:
            backend.fp32_precision = "bf16"
        try:
            yield
        finally:
            backend.fp32_precision = before

    def has_room_for(self, size: int) -> bool:
        """Whether data of this many bytes can live on the device and leave room to train."""
        if self.is_cuda:
            return size < torch.cuda.mem_get_info(self.device)[0] / 3
        return self.device.type == "cpu" or size < torch.mps.recommended_max_memory() / 4

    def gpu_load(self) -> dict[str, float]:
        free, total = torch.cuda.mem_get_info(self.device)
        load: dict[str, float] = {"memory": total - free, "total": total}
        if _reports_use(self.device):
            load["use"] = torch.cuda.utilization(self.device) / 100
        return load

    def total(self, tensor: torch.Tensor) -> torch.Tensor:
        """Sum over processes, in place."""
        if self.world > 1:
            distributed.all_reduce(tensor)
        return tensor

    def gather(self, part: T) -> list[T]:
        parts: list[Any] = [part] * self.world
        if self.world > 1:
            distributed.all_gather_object(parts, part)
        return parts

    def once(self, work: Callable[[], T]) -> T:
        """The first process does the work and all get its result, so that they cannot disagree."""
        result: list[Any] = [work() if self.rank == 0 else None]
        if self.world > 1:
            distributed.broadcast_object_list(result)
        return result[0]


@contextmanager
def use_hardware(name: str = "auto", precision: str = "auto") -> Iterator[Hardware]:
    """Joins torchrun's process group if there is one, and restores every setting afterwards."""
    device = _choose_device(name)
    dtype = _fastest_dtype(device) if precision == "auto" else getattr(torch, precision)
    rank, world = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    gpus = [device] if device.type == "cuda" else []
    joins = world > 1 and not distributed.is_initialized()
    try:
        # NumPy's and SciPy's idle BLAS threads spin, and would take the cores from torch's.
        their_blas = ThreadpoolController().select(prefix="libscipy_openblas")
        with ExitStack() as stack:
            stack.enter_context(torch.random.fork_rng(gpus))
            stack.enter_context(their_blas.limit(limits=1))
            if gpus:
                stack.enter_context(torch.cuda.device(device))
                stack.callback(setattr, cudnn, "benchmark", cudnn.benchmark)
                cudnn.benchmark = True
            if joins:
                # The others wait while one process decodes or checks a large dataset.
                backend = "nccl" if gpus else "gloo"
                distributed.init_process_group(backend, timeout=timedelta(hours=6))
                stack.callback(distributed.destroy_process_group)
                # A network left in a reference cycle keeps the group's threads running until the
                # interpreter exits, which can abort it.
                stack.callback(gc.collect)
            yield Hardware(device, dtype, rank, world)
    except torch.OutOfMemoryError as error:
        raise UserError(
            "The GPU ran out of memory. Free it and resume, or start again with a smaller "
            "`model.image_size` or batch (train.batch, o2u.batch, o2u.pretrain.batch, dst.batch)."
        ) from error


def _choose_device(name: str) -> torch.device:
    present = {"cuda": torch.cuda.device_count(), "mps": torch.mps.device_count(), "cpu": 1}
    if name == "auto":
        name = next(kind for kind, count in present.items() if count)
    kind, _, number = name.partition(":")
    number = number or (os.environ.get("LOCAL_RANK", "0") if kind == "cuda" else "0")
    if not number.isdigit() or int(number) >= present.get(kind, 0):
        choices = [f"cuda:{i}" for i in range(present["cuda"])] + ["mps"] * present["mps"]
        raise UserError(f"`device` {name} is not here. There is: {', '.join([*choices, 'cpu'])}.")
    return torch.device(kind, int(number)) if kind == "cuda" else torch.device(kind)


def _fastest_dtype(device: torch.device) -> torch.dtype:
    # Emulated bfloat16 is several times slower than float32, and the usual checks say yes to it.
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device) >= (8, 0)
        return torch.bfloat16 if native else torch.float16
    abilities = torch.cpu.get_capabilities()
    native = device.type == "cpu" and any(map(abilities.get, ("avx512_bf16", "amx_bf16")))
    return torch.bfloat16 if native else torch.float32


@cache
def _reports_use(device: torch.device) -> bool:
    try:
        torch.cuda.utilization(device)
    except Exception:  # NVML has its own errors, for MIG slices and containers among others
        return False
    return True
