"""What each baseline trains on, step by step, against its paper's formulas."""

import math
from collections import Counter

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy, one_hot

from o2utui.core.methods.baselines import curriculum, dividemix


def each_loss(logits, targets):
    return cross_entropy(logits, targets, reduction="none")


@pytest.mark.parametrize("kind", ["soft", "hard"])
def test_bootstrapping_mixes_the_label_with_the_prediction(record, kind):
    for step in record(f"bootstrap-{kind}").steps("train"):

        def loss(logits, step=step):
            label = one_hot(step.batch.labels, 3)
            if kind == "soft":
                targets = 0.95 * label + 0.05 * logits.softmax(1)  # with its gradient
            else:
                targets = 0.8 * label + 0.2 * one_hot(logits.argmax(1), 3)
            return -(targets * logits.log_softmax(1)).sum(1).mean()

        assert step.update.minimises(loss)


@pytest.mark.parametrize(("method", "from_epoch"), [("coteaching", 45), ("coteaching-plus", 5)])
def test_coteaching_forgets_ever_more_of_the_peers_large_losses(record, method, from_epoch):
    # So low a rate keeps the networks disagreeing on some samples.
    run = record(method, {"train.epochs": 45, "train.batch": 120, "train.rate": 1e-3})
    for sweep in run.sweeps("train"):
        (step,) = sweep.steps
        first, second = step.updates
        differ = first.logits.argmax(1) != second.logits.argmax(1)
        assert differ.sum() > 4 or sweep.epoch > 10
        eligible = differ.nonzero()[:, 0] if sweep.epoch >= from_epoch else torch.arange(120)
        forget = 0.25 * min(sweep.epoch / 45 * 200 / 9, 1)
        count = math.floor((1 - forget) * len(eligible)) or len(eligible)
        for own, peer in [(first, second), (second, first)]:
            labels = step.batch.labels
            chosen = eligible[each_loss(peer.logits, labels)[eligible].argsort()[:count]]
            assert own.minimises(
                lambda logits, to=labels, rows=chosen: (
                    each_loss(logits, to)[rows].sum() / max(len(rows), 1)
                )
            )
    last = (each_loss(first.logits, labels) + each_loss(second.logits, labels)) / 2
    assert run.result.ranking.score[step.batch.index] == pytest.approx(last.numpy(), abs=1e-5)


def test_curriculum_trains_a_new_network_from_the_dense_core_outwards(record):
    run = record("curriculum", {"train.schedule": "cosine"})
    first, labels = run.sweeps("train")[0].learner, run.trainer.data.labels
    features = run.trainer.infer(lambda batch: first.features(batch.view()))
    density, subset = torch.zeros(120), torch.zeros(120, dtype=torch.long)
    for members in (labels == label for label in range(3)):
        density[members] = curriculum.densities(features[members])
        subset[members] = curriculum.subsets(density[members])
    assert run.result.ranking.score == pytest.approx(-density.numpy(), abs=1e-6)

    stages = [run.sweeps(f"stage {number}") for number in (1, 2, 3)]
    (second,) = {sweep.learner for stage in stages for sweep in stage}
    assert second is not first and list(run.result.model.networks) == [second.network]
    for level in (0, 1):
        so_far = (subset <= level).nonzero()[:, 0].tolist()
        assert [sweep.samples for sweep in stages[level]] == [so_far] * 3
    assert [subset[sweep.samples].bincount().tolist() for sweep in stages[2]] == [[60, 30, 30]] * 3
    for stage in stages:
        assert [sweep.rate for sweep in stage] == pytest.approx([0.03, 0.0225, 0.0075])
        for step in (step for sweep in stage for step in sweep.steps):
            weights = torch.tensor([1, 0.5, 0.5])[subset[step.batch.index]]
            assert step.update.minimises(
                lambda logits, by=weights, to=step.batch.labels: (by * each_loss(logits, to)).mean()
            )


def test_dividemix_trains_by_mixmatch_on_the_peers_division(record, monkeypatch):
    divisions, mixes, mix_up = [], [], dividemix.mix_up
    random = torch.Generator().manual_seed(0)

    def plant(losses):
        """Real divisions are so alike that one could stand in for another unseen."""
        run = record.current
        learner = run.last_to_predict
        assert torch.allclose(losses, each_loss(run.logits(learner), run.trainer.data.labels))
        divisions.append((learner, torch.rand(120, generator=random) ** 0.5))
        return divisions[-1][1]

    def mix(inputs, targets, weight):
        mixes.append((targets, weight, *(mixed := mix_up(inputs, targets, weight))))
        return mixed

    monkeypatch.setattr(dividemix, "clean_probability", plant)
    monkeypatch.setattr(dividemix, "mix_up", mix)
    run = record("dividemix", {"dst.epochs": 30, "dst.warmup": 27, "dst.batch": 120})
    labels = run.trainer.data.labels
    prior = labels.bincount() / 120
    for sweep in run.sweeps("dividemix"):
        these = divisions[2 * sweep.epoch :][:2]
        ((peer, clean),) = [each for each in these if each[0] is not sweep.learner]
        seen, trusted = Counter(sweep.samples), (clean > 0.5).nonzero()[:, 0].tolist()
        assert {seen[i] for i in trusted} == {1} and seen.total() == 2 * len(trusted)
        # The weight ramps up over 16 of 300 epochs, here 1.6, and is taken in mid-epoch.
        unlabelled_weight = 25 * [0.5 / 1.6, 1.5 / 1.6, 1][sweep.epoch]
        for step in sweep.steps:
            (peers,), index = step.predictions, step.batch.index.repeat(2)
            assert peers.learner is peer
            own, w = step.forwards[0].logits.softmax(1), clean[index, None]
            refined = w * one_hot(labels[index], 3) + (1 - w) * own
            squared = torch.where(w > 0.5, refined, (own + peers.logits.softmax(1)) / 2) ** 2
            targets, weight, inputs, mixed = mixes.pop(0)
            assert torch.allclose(targets, squared / squared.sum(1, keepdim=True), atol=1e-5)
            assert 0.5 <= weight < 1 and step.update.inputs is inputs

            def loss(logits, to=mixed, labelled=w[:, 0] > 0.5, weight=unlabelled_weight):
                predicted = logits.softmax(1)
                return (
                    cross_entropy(logits[labelled], to[labelled])
                    + weight * (predicted - to)[~labelled].square().mean()
                    + (prior * (prior / predicted.mean(0)).log()).sum()
                )

            assert step.update.minimises(loss)
    final = [each_loss(run.logits(learner), labels).numpy() for learner, _ in divisions[:2]]
    assert run.result.ranking.score == pytest.approx(np.mean(final, 0), abs=1e-5)
