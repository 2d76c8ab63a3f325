"""The default: O2U-Net, then DST. The pipeline weighs them with the held-out evidence."""

from dataclasses import replace

import torch
from torch import Tensor

from o2utui.core.batches import Batch
from o2utui.core.engine import Job
from o2utui.core.learner import Learner
from o2utui.core.methods.base import Corrections, Method, Outcome, train_one
from o2utui.core.methods.dst import DST
from o2utui.core.methods.o2u import O2U


def run(job: Job) -> Outcome:
    o2u_score = O2U.run(job).score
    return replace(DST.run(job), o2u_score=o2u_score, may_flag=None)


def retrain(job: Job, corrections: Corrections) -> list[Learner]:
    """Against each sample's likely true classes, so that no image is thrown away."""

    def loss(logits: Tensor, batch: Batch) -> Tensor:
        likely = logits.log_softmax(1).gather(1, corrections.candidates[batch.index])
        return -torch.linalg.vecdot(likely, corrections.probabilities[batch.index])

    return train_one(job, "retrain", loss).networks


AUTO = Method(run, lambda settings: O2U.phases(settings) | DST.phases(settings), retrain)
