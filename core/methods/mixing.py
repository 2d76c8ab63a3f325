"""What DST takes over from DivideMix: the warm-up, sharpening, MixUp and the regulariser."""

import numpy as np
import torch
from torch import Tensor

from o2utui.core.batches import Batch
from o2utui.core.config import Settings
from o2utui.core.engine import Job
from o2utui.core.learner import Learner
from o2utui.core.methods.base import entropy, minimise, plain_loss
from o2utui.core.schedules import Phase, stage_rates


def phases(settings: Settings, name: str, cost: float) -> dict[str, Phase]:
    dst, rates = settings.dst, stage_rates(settings.dst)
    return {
        "warm-up": Phase(rates[: dst.warmup], dst.batch, "dst.rate", dst.networks, dst.networks),
        name: Phase(rates[dst.warmup :], dst.batch, "dst.rate", dst.networks, cost * dst.networks),
    }


def warm_up(job: Job) -> list[Learner]:
    def loss(logits: Tensor, batch: Batch) -> Tensor:
        penalty = entropy(logits) if job.settings.dst.confidence_penalty else 0
        return plain_loss(logits, batch) - penalty

    networks = [job.learner(f"network {number}") for number in range(job.settings.dst.networks)]
    for _ in job.epochs("warm-up", *networks):
        among = epoch_samples(job)
        for network in networks:
            job.sweep(minimise(network, loss), among)
    return networks


def epoch_samples(job: Job) -> Tensor:
    """All samples, or a class-balanced draw of them as for Clothing1M."""
    if not (count := job.settings.dst.epoch_samples):
        return torch.arange(len(job.data))
    order = job.shuffled(len(job.data))
    labels, each = job.data.labels.cpu()[order], max(1, count // job.classes)
    return torch.cat([order[labels == label][:each] for label in range(job.classes)])


def sharpen(targets: Tensor, temperature: float) -> Tensor:
    powers = targets ** (1 / temperature)
    return powers / powers.sum(1, keepdim=True)


def mixing_weights(job: Job) -> Tensor:
    """max(λ, 1 - λ) for each sample; a batch uses its first one's. Drawn ahead, off the device."""
    alpha, random = job.settings.dst.alpha, np.random.default_rng(int(torch.randint(2**31, ())))
    draws = random.beta(alpha, alpha, len(job.data))
    return torch.tensor(np.maximum(draws, 1 - draws), dtype=torch.float32, device=job.device)


def mix_up(inputs: Tensor, targets: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    partners = torch.rand(len(inputs), device=inputs.device).argsort()
    mixed = inputs[partners].lerp_(inputs, weight.to(inputs.dtype))
    return mixed, targets[partners].lerp_(targets, weight)


def class_prior(job: Job) -> Tensor:
    counts = torch.bincount(job.data.labels, minlength=job.classes).float()
    uniform = torch.full_like(counts, 1 / job.classes)
    priors = {"labels": counts / counts.sum(), "uniform": uniform, "none": 0 * uniform}
    return priors[job.settings.dst.prior]


def regulariser(logits: Tensor, prior: Tensor) -> Tensor:
    """Keeps the batch's mean prediction near the prior, so that no class takes over."""
    mean = logits.softmax(1).mean(0).clamp(min=1e-8)
    return (torch.xlogy(prior, prior) - prior * mean.log()).sum()
