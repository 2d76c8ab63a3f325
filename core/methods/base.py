"""What a method gives the pipeline, and the plain training step that most of them share."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from o2utui.core.engine.batches import Batch
from o2utui.core.engine.learner import Learner
from o2utui.core.engine.observations import Losses
from o2utui.core.engine.schedules import Phase, stage_phase
from o2utui.core.engine.trainer import Trainer, TrainingStep
from o2utui.core.ranking import Beliefs
from o2utui.core.settings import Settings

Loss = Callable[[Tensor, Batch], Tensor]  # logits and their batch -> each sample's loss


@dataclass(frozen=True, kw_only=True)
class Outcome:
    networks: list[Learner]
    score: Tensor  # for each sample; higher is more suspect
    o2u_score: Tensor | None = None
    state: Tensor | None = None  # into events.SETS
    may_flag: Tensor | None = None  # where the method allows a flag; everywhere by default


@dataclass(frozen=True)
class Method:
    run: Callable[[Trainer], Outcome]
    phases: Callable[[Settings], dict[str, Phase]] = lambda settings: {
        "train": stage_phase(settings.train, "train")
    }
    # Makes the classifier in a phase called "retrain", from each sample's flag and likely true
    # classes. Without it, `run`'s networks are kept.
    retrain: Callable[[Trainer, Tensor, Beliefs], list[Learner]] | None = None
    # From the held-out evidence and O2U-Net's score to the score that ranks. Without it, the
    # outcome's own score ranks, and its networks make the suggestions.
    combine: Callable[[Beliefs, np.ndarray, Settings], np.ndarray] | None = None


def plain_loss(logits: Tensor, batch: Batch) -> Tensor:
    return cross_entropy(logits, batch.labels, reduction="none")


def minimise(network: Learner, loss: Loss = plain_loss) -> TrainingStep:
    def step(batch: Batch) -> Tensor:
        losses = loss(network(batch.view()), batch)
        network.update(losses.mean())
        return losses

    return step


def train_one(trainer: Trainer, phase: str, loss: Loss = plain_loss) -> Outcome:
    """One network on the `train` schedule, scored by its last epoch's losses."""
    network, losses = trainer.learner("classifier"), trainer.zeros()
    for _ in trainer.epochs(phase, network, losses, settle=trainer.settings.train.settle):
        losses.copy_(trainer.sweep(minimise(network, loss)))
        trainer.show(Losses(losses, losses))
    return Outcome(networks=[network], score=losses)


def entropy(logits: Tensor) -> Tensor:
    return -(logits.softmax(1) * logits.log_softmax(1)).sum(1)


def one_hot(labels: Tensor, classes: int) -> Tensor:
    """As floats, and without the range check that makes torch's own wait for the device."""
    return torch.zeros(len(labels), classes, device=labels.device).scatter_(1, labels[:, None], 1.0)
