"""What DST takes over from DivideMix: the warm-up, sharpening, MixUp and the regulariser."""

import numpy as np
import torch
from torch import Tensor

from o2utui.core.engine.batches import Batch
from o2utui.core.engine.learner import Learner
from o2utui.core.engine.schedules import Phase, stage_rates
from o2utui.core.engine.trainer import Trainer
from o2utui.core.methods.base import entropy, minimise, plain_loss
from o2utui.core.settings import Settings


def phases(settings: Settings, name: str, cost: float) -> dict[str, Phase]:
    dst, rates = settings.dst, stage_rates(settings.dst)
    return {
        "warm-up": Phase(rates[: dst.warmup], dst.batch, "dst.rate", dst.networks, dst.networks),
        name: Phase(rates[dst.warmup :], dst.batch, "dst.rate", dst.networks, cost * dst.networks),
    }


def warm_up(trainer: Trainer) -> list[Learner]:
    settings = trainer.settings.dst

    def loss(logits: Tensor, batch: Batch) -> Tensor:
        penalty = entropy(logits) if settings.confidence_penalty else 0
        return plain_loss(logits, batch) - penalty

    networks = [trainer.learner(f"network {number}") for number in range(settings.networks)]
    for _ in trainer.epochs("warm-up", *networks):
        among = epoch_samples(trainer)
        for network in networks:
            trainer.sweep(minimise(network, loss), among)
    return networks


def epoch_samples(trainer: Trainer) -> Tensor:
    """All samples, or a class-balanced draw of them as for Clothing1M."""
    if not (count := trainer.settings.dst.epoch_samples):
        return torch.arange(len(trainer.data))
    order = trainer.shuffled(len(trainer.data))
    labels, each = trainer.data.labels.cpu()[order], max(1, count // trainer.classes)
    return torch.cat([order[labels == label][:each] for label in range(trainer.classes)])


def sharpen(targets: Tensor, temperature: float) -> Tensor:
    powers = targets ** (1 / temperature)
    total = powers.sum(1, keepdim=True)
    # At a low temperature all of a row's powers can underflow; their logarithms cannot.
    return torch.where(total > 1e-30, powers / total, (targets.log() / temperature).softmax(1))


def mixing_weights(trainer: Trainer) -> Tensor:
    """max(λ, 1 - λ) for each sample; a batch uses its first one's. Drawn ahead, off the device."""
    alpha, random = trainer.settings.dst.alpha, np.random.default_rng(int(torch.randint(2**31, ())))
    draws = random.beta(alpha, alpha, len(trainer.data))
    return torch.tensor(np.maximum(draws, 1 - draws), dtype=torch.float32, device=trainer.device)


def mix_up(inputs: Tensor, targets: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    partners = torch.rand(len(inputs), device=inputs.device).argsort()
    mixed = inputs[partners].lerp_(inputs, weight.to(inputs.dtype))
    return mixed, targets[partners].lerp_(targets, weight)


def class_prior(trainer: Trainer) -> Tensor:
    counts = torch.bincount(trainer.data.labels, minlength=trainer.classes).float()
    uniform = torch.full_like(counts, 1 / trainer.classes)
    priors = {"labels": counts / counts.sum(), "uniform": uniform, "none": 0 * uniform}
    return priors[trainer.settings.dst.prior]


def regulariser(logits: Tensor, prior: Tensor) -> Tensor:
    """Keeps the batch's mean prediction near the prior, so that no class takes over."""
    mean = logits.softmax(1).mean(0).clamp(min=1e-8)
    return (torch.xlogy(prior, prior) - prior * mean.log()).sum()
