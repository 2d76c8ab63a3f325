"""Co-teaching (Han et al., NeurIPS 2018): each network trains on the other's small losses.

Co-teaching+ (Yu et al., ICML 2019) does so only where the two predict different classes.
"""

from functools import partial

import torch
from torch import Tensor

from o2utui.core.batches import Batch
from o2utui.core.config import Settings
from o2utui.core.engine import Job
from o2utui.core.learner import Learner
from o2utui.core.methods.base import Method, Outcome, plain_loss
from o2utui.core.schedules import Phase, stage_phase


def run(job: Job, on_disagreement: bool) -> Outcome:
    settings, epochs = job.settings, job.settings.train.epochs
    networks, losses = [job.learner("network 0"), job.learner("network 1")], job.zeros()
    for epoch in job.epochs("train", *networks, losses):
        # The papers' milestones, at epochs 9, 20 and 80 of 200, follow the length of the run.
        forget = (settings.remove or 0) * min(epoch / (0.045 * epochs), 1)
        disagreeing = on_disagreement and epoch >= 0.1 * epochs
        if settings.train.schedule == "linear-tail" and epoch >= 0.4 * epochs:
            for network in networks:
                network.configure(betas=(0.1, 0.999))
        losses.copy_(job.sweep(partial(step, networks, forget, disagreeing)))
        job.monitor.losses(losses, losses)
    return Outcome(networks=networks, score=losses)


def step(networks: list[Learner], forget: float, disagreeing: bool, batch: Batch) -> Tensor:
    inputs = batch.view()
    logits = [network(inputs) for network in networks]
    losses = [plain_loss(each, batch) for each in logits]
    differ = logits[0].argmax(1) != logits[1].argmax(1)
    eligible = differ if disagreeing else torch.ones_like(differ)
    for network, own, peers in zip(networks, losses, losses[::-1], strict=True):
        chosen = small_losses(peers.detach(), eligible, forget)
        network.update((own * chosen).sum() / chosen.sum().clamp(min=1))
    return (losses[0] + losses[1]) / 2


def small_losses(losses: Tensor, eligible: Tensor, forget: float) -> Tensor:
    """A mask, since a count read back from the device would stall it."""
    keep = ((1 - forget) * eligible.sum() + 1e-4).floor()
    places = losses.where(eligible, torch.inf).argsort().argsort()
    return eligible & ((places < keep) | (keep == 0))


def phases(settings: Settings) -> dict[str, Phase]:
    return {"train": stage_phase(settings.train, "train", cost=2)}


COTEACHING = Method(partial(run, on_disagreement=False), phases)
COTEACHING_PLUS = Method(partial(run, on_disagreement=True), phases)
