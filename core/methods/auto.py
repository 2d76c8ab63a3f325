"""The default: O2U-Net, then DST, and a ranking by the held-out evidence. See docs/methods.md."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from o2utui.core.engine.batches import Batch
from o2utui.core.engine.learner import Learner
from o2utui.core.engine.schedules import Phase
from o2utui.core.engine.trainer import Trainer
from o2utui.core.methods.base import Method, Outcome, train_one
from o2utui.core.methods.dst import DST
from o2utui.core.methods.o2u import O2U
from o2utui.core.ranking import Beliefs
from o2utui.core.settings import Settings


def run(trainer: Trainer) -> Outcome:
    o2u_score = O2U.run(trainer).score
    return replace(DST.run(trainer), o2u_score=o2u_score, may_flag=None)


def combine(beliefs: Beliefs, o2u_score: np.ndarray, settings: Settings) -> np.ndarray:
    """The held-out log-odds that the label is wrong, moved by O2U-Net's score if there is one."""
    known = o2u_score[np.isfinite(o2u_score)]
    o2u = np.nan_to_num(o2u_score) / (known.std() + 1e-12) if len(known) else 0
    return beliefs.log_odds + settings.evidence.o2u_weight * o2u


def retrain(trainer: Trainer, flagged: Tensor, beliefs: Beliefs) -> list[Learner]:
    """Against each sample's likely true classes, so that no image is thrown away."""
    candidates = torch.tensor(beliefs.candidates, device=trainer.device)
    probabilities = torch.tensor(beliefs.probabilities, device=trainer.device)

    def loss(logits: Tensor, batch: Batch) -> Tensor:
        likely = logits.log_softmax(1).gather(1, candidates[batch.index])
        return -torch.linalg.vecdot(likely, probabilities[batch.index])

    return train_one(trainer, "retrain", loss).networks


def phases(settings: Settings) -> dict[str, Phase]:
    return O2U.phases(settings) | DST.phases(settings)


AUTO = Method(run, phases, retrain, combine)
