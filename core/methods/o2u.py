"""O2U-Net (Huang et al., ICCV 2019): swing between underfitting and overfitting, rank by loss.

A network fits wrong labels last and forgets them first, so their loss stays high on average.
"""

from dataclasses import replace

from torch import Tensor

from o2utui.core.engine.learner import Learner
from o2utui.core.engine.observations import Losses, Suspicion
from o2utui.core.engine.schedules import Phase, cyclical_rates, stage_phase
from o2utui.core.engine.trainer import Trainer
from o2utui.core.errors import UserError
from o2utui.core.methods.base import Method, Outcome, minimise
from o2utui.core.ranking import Beliefs
from o2utui.core.settings import Settings


def pretrain(trainer: Trainer) -> Learner:
    """Step 1."""
    network = trainer.learner("o2u")
    for _ in trainer.epochs("pretrain", network, settle=trainer.settings.o2u.pretrain.settle):
        trainer.sweep(minimise(network))
    network.reset_optimiser()
    return network


def detect(trainer: Trainer) -> Outcome:
    """Steps 1 and 2."""
    settings = trainer.settings.o2u
    network, score = pretrain(trainer), trainer.zeros()
    for epoch in trainer.epochs("cycles", network, score):
        losses = trainer.sweep(minimise(network))
        centred = losses - losses.mean()
        score.lerp_(centred, 1 if settings.last_epoch_only else 1 / (epoch + 1))  # a running mean
        trainer.show(Losses(losses, score))
        if (epoch + 1) % settings.cycle_length == 0:
            trainer.show(Suspicion(score, trainer.predictions([network])))
    return Outcome(networks=[network], score=score, o2u_score=score)


def retrain(trainer: Trainer, flagged: Tensor, beliefs: Beliefs) -> list[Learner]:
    """Step 3."""
    kept, warm = (~flagged).nonzero()[:, 0], trainer.settings.o2u.warm_start
    if len(kept) < trainer.fewest_samples:
        raise UserError("Too few samples are left to train on. Flag fewer with `remove`.")
    network = pretrain(trainer) if warm else trainer.learner("classifier")
    for _ in trainer.epochs("retrain", network, settle=trainer.settings.train.settle):
        trainer.sweep(minimise(network), among=kept)
    return [network]


def phases(settings: Settings) -> dict[str, Phase]:
    o2u = settings.o2u
    rates = cyclical_rates(o2u.cycles, o2u.cycle_length, o2u.high_rate, o2u.low_rate)
    return {
        "pretrain": stage_phase(o2u.pretrain, "o2u.pretrain"),
        "cycles": Phase(rates, o2u.batch, "o2u.high_rate"),
    }


def constant_phases(settings: Settings) -> dict[str, Phase]:
    """The paper's control: step 2 at the lowest rate throughout."""
    return phases(replace(settings, o2u=replace(settings.o2u, high_rate=settings.o2u.low_rate)))


O2U = Method(detect, phases, retrain)
CONSTANT = Method(detect, constant_phases, retrain)
