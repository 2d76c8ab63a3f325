"""DST (Wei et al., arXiv 2103.00813): two networks divide the data for each other.

A sample is correctly labelled, correctly predicted or wrong, and its target follows from which.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from o2utui.core.engine.batches import Batch
from o2utui.core.engine.learner import Learner
from o2utui.core.engine.observations import Sets, Suspicion
from o2utui.core.engine.trainer import Trainer, TrainingStep
from o2utui.core.methods.base import Method, Outcome, one_hot, plain_loss
from o2utui.core.methods.co_training import (
    class_prior,
    epoch_samples,
    mix_up,
    mixing_weights,
    phases,
    regulariser,
    sharpen,
    warm_up,
)
from o2utui.core.methods.loss_mixture import scale_to_unit, three_state_posteriors
from o2utui.core.settings import DST as DSTSettings


@dataclass(frozen=True)
class Division:
    losses: Tensor  # l_nis
    predicted: Tensor
    points: np.ndarray  # scaled l_nis and l_prd


def run(trainer: Trainer) -> Outcome:
    return co_train(trainer, warm_up(trainer))


def co_train(trainer: Trainer, networks: list[Learner]) -> Outcome:
    settings = trainer.settings.dst
    # [w_r, w_prd] of each sample for each network. Until a mixture fits, labels are trusted.
    posteriors = [torch.stack([trainer.zeros() + 1, trainer.zeros()], 1) for _ in networks]
    pairs = list(zip(networks, posteriors, strict=True))

    for epoch in trainer.epochs("dst", *networks, *posteriors):
        among = epoch_samples(trainer)
        divisions = [divide(trainer, *pair, among) for pair in pairs]
        _show(trainer, epoch, among, divisions, posteriors)
        for network, peer, peers in zip(networks, networks[::-1], posteriors[::-1], strict=True):
            trainer.sweep(training_step(trainer, network, peer, peers), among)

    everything = torch.arange(len(trainer.data))
    divisions = [divide(trainer, *pair, everything) for pair in pairs]
    return Outcome(
        networks=networks,
        score=suspicion(divisions, posteriors),
        state=which_set(torch.stack(posteriors).mean(0), settings),
        may_flag=trainer.predictions(networks) != trainer.data.labels,
    )


def divide(trainer: Trainer, network: Learner, posteriors: Tensor, among: Tensor) -> Division:
    """Updates `posteriors` from the network's two losses, unless the mixture cannot be fitted."""

    def two_losses(batch: Batch) -> Tensor:
        logits = network.predict(batch.view())
        best, predicted = logits.log_softmax(1).max(1)
        return torch.stack([plain_loss(logits, batch), -best, predicted], 1)

    settings = trainer.settings.dst
    measured = trainer.infer(two_losses, trainer.data.subset(among))
    points = scale_to_unit(measured[:, :2].cpu().numpy())
    fitted = three_state_posteriors(points, settings.tolerance, settings.mixture_samples)
    if fitted is None:
        trainer.note("DST's mixture did not fit: kept the last one.")
    else:
        posteriors[among] = torch.tensor(fitted[:, :2], dtype=torch.float32, device=trainer.device)
    return Division(measured[:, 0], measured[:, 2].long(), points)


def refine(labels: Tensor, guess: Tensor, posteriors: Tensor, settings: DSTSettings) -> Tensor:
    """Eq. 3: how far to move each one-hot label towards the networks' guess."""
    w_r, w_prd = posteriors.unbind(1)
    share = torch.rand_like(w_r)
    if settings.predicted_set:
        share = torch.where(w_prd >= settings.predicted_threshold, w_prd, share)
    if settings.labelled_set:
        share = torch.where(w_r >= settings.labelled_threshold, 1 - w_r, share)
    return labels.lerp(guess, share[:, None])


def training_step(
    trainer: Trainer, network: Learner, peer: Learner, posteriors: Tensor
) -> TrainingStep:
    settings = trainer.settings.dst
    prior, weights = class_prior(trainer), mixing_weights(trainer)

    def step(batch: Batch) -> Tensor:
        inputs = batch.view()
        with torch.no_grad():
            guess = network(inputs).softmax(1)
            if peer is not network:
                guess = (guess + peer.predict(inputs).softmax(1)) / 2
        labels = one_hot(batch.labels, trainer.classes)
        targets = refine(labels, guess, posteriors[batch.index], settings)
        targets = sharpen(targets, settings.temperature)
        if settings.mixup:
            inputs, targets = mix_up(inputs, targets, weights[batch.index[:1]])
        logits = network(inputs)
        losses = cross_entropy(logits, targets, reduction="none")
        network.update(losses.mean() + regulariser(logits, prior))
        return losses

    return step


def which_set(posteriors: Tensor, settings: DSTSettings) -> Tensor:
    """The wrong set is what the two thresholds leave, not the third component."""
    otherwise = torch.where(posteriors[:, 1] >= settings.predicted_threshold, 1, 2)
    return torch.where(posteriors[:, 0] >= settings.labelled_threshold, 0, otherwise)


def suspicion(divisions: list[Division], posteriors: list[Tensor]) -> Tensor:
    """1 - w_r, which saturates; the label's loss settles the ties."""
    losses = torch.stack([division.losses for division in divisions]).mean(0)
    return 1 - torch.stack(posteriors).mean(0)[:, 0] + 1e-3 * losses


def _show(
    trainer: Trainer, epoch: int, among: Tensor, divisions: list[Division], posteriors: list[Tensor]
) -> None:
    first, posteriors = divisions[0], [each[among] for each in posteriors]
    score = suspicion(divisions, posteriors)
    sets = [which_set(each, trainer.settings.dst) for each in posteriors]
    trainer.show(Sets(trainer.phase, epoch, among, sets, first.points, first.predicted, score))
    if not trainer.settings.dst.epoch_samples:
        trainer.show(Suspicion(score, first.predicted))


DST = Method(run, partial(phases, name="dst", cost=2))
