"""Co-teaching (Han et al., NeurIPS 2018): each network trains on the other's small losses.

Co-teaching+ (Yu et al., ICML 2019) does so only where the two predict different classes.
"""

from functools import partial

import torch
from torch import Tensor

from o2utui.core.engine.batches import Batch
from o2utui.core.engine.learner import Learner
from o2utui.core.engine.observations import Losses
from o2utui.core.engine.schedules import Phase, stage_phase
from o2utui.core.engine.trainer import Trainer
from o2utui.core.methods.base import Method, Outcome, plain_loss
from o2utui.core.settings import Settings


def run(trainer: Trainer, on_disagreement: bool) -> Outcome:
    settings, epochs = trainer.settings, trainer.settings.train.epochs
    networks, losses = [trainer.learner("network 0"), trainer.learner("network 1")], trainer.zeros()
    for epoch in trainer.epochs("train", *networks, losses):
        # The papers' milestones, at epochs 9 and 20 of 200, follow the length of the run.
        forget = (settings.remove or 0) * min(epoch / (0.045 * epochs), 1)
        disagreeing = on_disagreement and epoch >= 0.1 * epochs
        losses.copy_(trainer.sweep(partial(step, networks, forget, disagreeing)))
        trainer.show(Losses(losses, losses))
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
