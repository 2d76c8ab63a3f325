"""O2U-Net (Huang et al., ICCV 2019): swing between underfitting and overfitting, rank by loss.

A network fits wrong labels last and forgets them first, so their loss stays high on average.
"""

from dataclasses import replace

from o2utui.core.config import Settings
from o2utui.core.engine import Job
from o2utui.core.learner import Learner
from o2utui.core.methods.base import Corrections, Method, Outcome, minimise
from o2utui.core.schedules import Phase, cyclical_rates, stage_phase


def pretrain(job: Job) -> Learner:
    """Step 1."""
    network = job.learner("o2u")
    for _ in job.epochs("pretrain", network, settle=job.settings.o2u.pretrain.settle):
        job.sweep(minimise(network))
    network.reset_optimiser()
    return network


def detect(job: Job) -> Outcome:
    """Steps 1 and 2."""
    settings = job.settings.o2u
    network, score = pretrain(job), job.zeros()
    for epoch in job.epochs("cycles", network, score):
        losses = job.sweep(minimise(network))
        centred = losses - losses.mean()
        score.lerp_(centred, 1 if settings.last_epoch_only else 1 / (epoch + 1))  # a running mean
        job.monitor.losses(losses, score)
        if (epoch + 1) % settings.cycle_length == 0:
            job.monitor.suspects(score, job.predictions([network]))
    return Outcome(networks=[network], score=score, o2u_score=score)


def retrain(job: Job, corrections: Corrections) -> list[Learner]:
    """Step 3."""
    network = pretrain(job) if job.settings.o2u.warm_start else job.learner("classifier")
    kept = (~corrections.flagged).nonzero()[:, 0]
    for _ in job.epochs("retrain", network, settle=job.settings.train.settle):
        job.sweep(minimise(network), among=kept)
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
