"""DivideMix (Li et al., ICLR 2020): doubtful samples lose their label and train by MixMatch."""

from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from o2utui.core.engine.batches import Batch
from o2utui.core.engine.learner import Learner
from o2utui.core.engine.trainer import Trainer, TrainingStep
from o2utui.core.methods.base import Method, Outcome, one_hot, plain_loss
from o2utui.core.methods.co_training import (
    class_prior,
    mix_up,
    mixing_weights,
    phases,
    regulariser,
    sharpen,
    warm_up,
)
from o2utui.core.methods.loss_mixture import fit_mixture, scale_to_unit


def run(trainer: Trainer) -> Outcome:
    settings = trainer.settings.dst
    networks = warm_up(trainer)
    for epoch in trainer.epochs("dividemix", *networks):
        ramp = min((epoch + 0.5) / (settings.epochs * 16 / 300), 1)  # 16 of the paper's 300 epochs
        clean = [clean_probability(label_losses(trainer, network)) for network in networks]
        for network, peer, weights in zip(networks, networks[::-1], clean[::-1], strict=True):
            labelled, rest = (weights > 0.5).nonzero()[:, 0], (weights <= 0.5).nonzero()[:, 0]
            among = torch.cat([labelled.cpu(), trainer.resample(rest.cpu(), len(labelled))])
            step = training_step(trainer, network, peer, weights, ramp * settings.unlabelled_weight)
            trainer.sweep(step, among)
    losses = torch.stack([label_losses(trainer, network) for network in networks]).mean(0)
    return Outcome(networks=networks, score=losses)


def label_losses(trainer: Trainer, network: Learner) -> Tensor:
    return trainer.infer(lambda batch: plain_loss(network.predict(batch.view()), batch))


def clean_probability(losses: Tensor) -> Tensor:
    points = scale_to_unit(losses.cpu().numpy()[:, None])
    mixture = fit_mixture(points, n_components=2, max_iter=10, tol=0.01)
    low = mixture.predict_proba(points)[:, mixture.means_.argmin()]
    return torch.tensor(low, dtype=torch.float32, device=losses.device)


def training_step(
    trainer: Trainer, network: Learner, peer: Learner, clean: Tensor, unlabelled_weight: float
) -> TrainingStep:
    prior, weights = class_prior(trainer), mixing_weights(trainer)

    def step(batch: Batch) -> Tensor:
        views, trust = torch.cat([batch.view(), batch.view()]), clean[batch.index, None]
        with torch.no_grad():
            own = network(views).softmax(1).unflatten(0, (2, -1)).mean(0)
            peers = peer.predict(views).softmax(1).unflatten(0, (2, -1)).mean(0)
        refined = own.lerp(one_hot(batch.labels, trainer.classes), trust)
        targets = torch.where(trust > 0.5, refined, (own + peers) / 2)
        targets = sharpen(targets, trainer.settings.dst.temperature).repeat(2, 1)
        inputs, targets = mix_up(views, targets, weights[batch.index[:1]])
        logits = network(inputs)
        loss = mix_match_loss(logits, targets, (trust[:, 0] > 0.5).repeat(2), unlabelled_weight)
        network.update(loss + regulariser(logits, prior))
        return loss.expand(len(trust))

    return step


def mix_match_loss(logits: Tensor, targets: Tensor, labelled: Tensor, weight: float) -> Tensor:
    def mean(values: Tensor, mask: Tensor) -> Tensor:
        return (values * mask).sum() / mask.sum().clamp(min=1)

    supervised = mean(cross_entropy(logits, targets, reduction="none"), labelled)
    return supervised + weight * mean((logits.softmax(1) - targets).square().mean(1), ~labelled)


DIVIDEMIX = Method(run, partial(phases, name="dividemix", cost=3.7))
