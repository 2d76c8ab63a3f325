"""What a method gives the pipeline, and the plain training step that most of them share."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from o2utui.core.batches import Batch
from o2utui.core.config import Settings
from o2utui.core.engine import Job, Step
from o2utui.core.learner import Learner
from o2utui.core.schedules import Phase, stage_phase

Loss = Callable[[Tensor, Batch], Tensor]  # logits and their batch -> each sample's loss


@dataclass(frozen=True, kw_only=True)
class Outcome:
    networks: list[Learner]
    score: Tensor  # for each sample; higher is more suspect
    o2u_score: Tensor | None = None
    state: Tensor | None = None  # into events.SETS
    may_flag: Tensor | None = None  # where the method allows a flag; everywhere by default


@dataclass(frozen=True)
class Corrections:
    """What the scan concluded, for the methods that train again on it."""

    flagged: Tensor
    candidates: Tensor  # [N, K] classes
    probabilities: Tensor  # [N, K] that each is the true one


@dataclass(frozen=True)
class Method:
    run: Callable[[Job], Outcome]
    phases: Callable[[Settings], dict[str, Phase]] = lambda settings: {
        "train": stage_phase(settings.train, "train")
    }
    # Makes the classifier in a phase called "retrain". Without it, `run`'s networks are kept.
    retrain: Callable[[Job, Corrections], list[Learner]] | None = None


def plain_loss(logits: Tensor, batch: Batch) -> Tensor:
    return cross_entropy(logits, batch.labels, reduction="none")


def minimise(network: Learner, loss: Loss = plain_loss) -> Step:
    def step(batch: Batch) -> Tensor:
        losses = loss(network(batch.view()), batch)
        network.update(losses.mean())
        return losses

    return step


def train_one(job: Job, phase: str, loss: Loss = plain_loss) -> Outcome:
    """One network on the `train` schedule, scored by its last epoch's losses."""
    network, losses = job.learner("classifier"), job.zeros()
    for _ in job.epochs(phase, network, losses, settle=job.settings.train.settle):
        losses.copy_(job.sweep(minimise(network, loss)))
        job.monitor.losses(losses, losses)
    return Outcome(networks=[network], score=losses)


def entropy(logits: Tensor) -> Tensor:
    return -(logits.softmax(1) * logits.log_softmax(1)).sum(1)


def one_hot(labels: Tensor, classes: int) -> Tensor:
    """As floats, and without the range check that makes torch's own wait for the device."""
    return torch.zeros(len(labels), classes, device=labels.device).scatter_(1, labels[:, None], 1.0)
