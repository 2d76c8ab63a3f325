"""The papers' definitions, against values worked out by hand."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import o2utui
from o2utui.core.engine.schedules import cyclical_rates, stage_rates
from o2utui.core.engine.trainer import Trainer
from o2utui.core.methods import co_training, dst
from o2utui.core.methods import loss_mixture as mixture
from o2utui.core.methods.baselines import bootstrap, coteaching, curriculum, dividemix
from o2utui.core.models.backbones import create_backbone
from o2utui.core.settings import DST, Model
from o2utui.runs.presets import resolve

LABEL, GUESS = torch.tensor([[1.0, 0, 0]]), torch.tensor([[0.2, 0.7, 0.1]])


def test_cyclical_rates_follow_equation_1():
    ten = [0.0091, 0.0082, 0.0073, 0.0064, 0.0055, 0.0046, 0.0037, 0.0028, 0.0019, 0.0010]
    assert cyclical_rates(2, 10, 0.01, 0.001) == pytest.approx(ten + ten)


def test_paper_schedules():
    rates = stage_rates(resolve("paper-dst-cifar10").dst)
    assert rates == pytest.approx([0.02] * 100 + [0.004] * 100 + [0.0008] * 100)
    rates = stage_rates(resolve("paper-o2u-cnn9", {"train.epochs": 8}).train)
    assert rates == pytest.approx([0.01] * 2 + [0.005] * 2 + [0.001] * 4)


@pytest.mark.parametrize(
    ("name", "count"),
    [("o2u_cnn9", 4_434_570), ("o2u_resnet101", 42_512_970), ("o2u_preact_resnet18", 11_171_274)],
)
def test_parameter_counts(name, count):
    with torch.device("meta"):
        network = create_backbone(Model(backbone=name, pretrained=False, image_size=32), 10)
        assert network(torch.zeros(2, 3, 32, 32)).shape == (2, 10)
    assert sum(parameter.numel() for parameter in network.parameters()) == count


def test_o2u_score_is_the_mean_of_centred_cyclical_losses(blobs, monkeypatch):
    recorded, sweep = [], Trainer.sweep

    def recording(trainer, *arguments):
        recorded.append(sweep(trainer, *arguments))
        return recorded[-1]

    monkeypatch.setattr(Trainer, "sweep", recording)
    settings = {"o2u.pretrain.epochs": 2, "o2u.cycles": 2, "o2u.cycle_length": 3}
    ranking = o2utui.scan(
        *blobs(), method="o2u", noise="sym:0.2", remove=0.1, settings=settings
    ).ranking
    losses = torch.stack(recorded[2:]).numpy()
    assert losses.shape == (6, 450) and (losses > 0).all()  # no sample is ever left out
    expected = (losses - losses.mean(1, keepdims=True)).mean(0)
    assert ranking.o2u_score == pytest.approx(expected, abs=1e-5)
    assert set(np.flatnonzero(ranking.flagged)) == set(np.argsort(-expected)[:45])


@pytest.mark.parametrize(
    ("posteriors", "refined", "sharpened"),
    [
        ((0.8, 0.2), (0.84, 0.14, 0.02), (0.9724, 0.0270, 0.0006)),
        ((0.1, 0.9), (0.28, 0.63, 0.09), (0.1622, 0.8211, 0.0168)),
    ],
)
def test_dst_equation_3_and_sharpening(posteriors, refined, sharpened):
    targets = dst.refine(LABEL, GUESS, torch.tensor([posteriors]), DST())
    assert targets[0].tolist() == pytest.approx(refined, abs=1e-6)
    assert co_training.sharpen(targets, 0.5)[0].tolist() == pytest.approx(sharpened, abs=1e-4)


@pytest.mark.parametrize(
    ("posteriors", "settings"),
    [
        ((0.3, 0.3), DST()),
        ((0.9, 0.1), DST(labelled_set=False)),
        ((0, 1), DST(predicted_set=False)),
    ],
)
def test_dst_wrong_set_draws_a_uniform_share_for_each_sample(posteriors, settings):
    torch.manual_seed(0)
    many = [x.repeat(4000, 1) for x in (LABEL, GUESS, torch.tensor([posteriors]).float())]
    shares = dst.refine(*many, settings)[:, 1] / 0.7
    assert np.quantile(shares, [0.1, 0.5, 0.9]) == pytest.approx([0.1, 0.5, 0.9], abs=0.03)


def test_mixture_names_its_three_states():
    random = np.random.default_rng(0)
    centres, sizes = [(0.03, 0.03), (0.8, 0.05), (0.4, 0.6)], [1500, 400, 200]
    points = np.repeat(centres, sizes, 0) + random.normal(0, 0.03, (sum(sizes), 2))
    states = mixture.three_state_posteriors(points).argmax(1)
    assert (states == np.repeat([0, 1, 2], sizes)).all()
    assert mixture.three_state_posteriors(np.zeros((50, 2))) is None
    assert mixture.scale_to_unit(np.array([[2, 5.0], [4, 5], [3, 5]])).tolist() == [
        [0, 0],
        [1, 0],
        [0.5, 0],
    ]


def test_mixup_mixes_inputs_and_targets_alike():
    torch.manual_seed(0)
    inputs, targets = co_training.mix_up(torch.eye(16) * 10, torch.eye(16), torch.tensor([0.7]))
    assert torch.allclose(inputs, targets * 10)
    assert sorted({round(x, 5) for x in targets.flatten().tolist()} - {1.0}) == [0, 0.3, 0.7]
    assert (targets.diagonal() >= 0.699).all()


def test_regulariser():
    logits = torch.tensor([[0.9, 0.1], [0.7, 0.3]]).log()
    expected = 0.5 * math.log(0.5 / 0.8) + 0.5 * math.log(0.5 / 0.2)
    assert co_training.regulariser(logits, torch.tensor([0.5, 0.5])).item() == pytest.approx(
        expected
    )
    assert co_training.regulariser(logits, torch.zeros(2)).item() == 0


def test_bootstrapping_losses():
    batch, entropy = (
        SimpleNamespace(labels=torch.tensor([0])),
        -sum(p * math.log(p) for p in (0.2, 0.7, 0.1)),
    )
    assert bootstrap.soft_loss(GUESS.log(), batch).item() == pytest.approx(
        -0.95 * math.log(0.2) + 0.05 * entropy
    )
    assert bootstrap.hard_loss(GUESS.log(), batch).item() == pytest.approx(
        -0.8 * math.log(0.2) - 0.2 * math.log(0.7)
    )


@pytest.mark.parametrize(
    ("eligible", "forget", "chosen"),
    [
        ([1, 1, 1, 1, 1], 0.4, [0, 1, 0, 1, 1]),
        ([1, 0, 1, 0, 1], 0.3, [0, 0, 1, 0, 1]),
        ([1, 0, 0, 0, 0], 0.5, [1, 0, 0, 0, 0]),  # a count of zero keeps them all
        ([0, 0, 0, 0, 0], 0.5, [0, 0, 0, 0, 0]),
    ],
)
def test_coteaching_keeps_the_small_losses(eligible, forget, chosen):
    losses = torch.tensor([5.0, 1, 4, 2, 3])
    assert (
        coteaching.small_losses(losses, torch.tensor(eligible).bool(), forget).int().tolist()
        == chosen
    )


def test_coteaching_trains_each_network_on_its_peers_choice():
    class Fixed:
        def __init__(self, own):
            self.logits = torch.tensor([[p, 1 - p] for p in own]).log()

        def __call__(self, _):
            return self.logits

        def update(self, loss):
            self.loss = loss.item()

    first, second = Fixed([0.9, 0.2]), Fixed([0.3, 0.8])
    coteaching.step(
        [first, second], 0.5, False, SimpleNamespace(labels=torch.tensor([0, 0]), view=list)
    )
    assert (first.loss, second.loss) == pytest.approx((-math.log(0.2), -math.log(0.3)))


def test_curriculum_densities_and_subsets():
    # Distances 1 1 1 2 2 3 7 8 9 10: the 60th percentile is 4.6.
    features = torch.tensor([[0.0], [1], [2], [3], [10]])
    assert (curriculum.densities(features) * 5).tolist() == pytest.approx([3, 3, 3, 3, 0])
    assert curriculum.subsets(torch.tensor([0.1, 0.9, 0.5, 0.88, 0.12])).tolist() == [2, 0, 1, 0, 2]
    assert curriculum.subsets(torch.tensor([0.1, 0.9, 0.9])).tolist() == [0, 0, 0]


def test_dividemix_loss_and_division():
    logits, targets = (
        torch.tensor([[0.8, 0.2], [0.6, 0.4]]).log(),
        torch.tensor([[1.0, 0], [0.1, 0.9]]),
    )
    loss = dividemix.mix_match_loss(logits, targets, torch.tensor([True, False]), 25)
    assert loss.item() == pytest.approx(-math.log(0.8) + 25 * 0.5**2)
    losses = torch.cat([torch.linspace(0, 0.3, 80), torch.linspace(2, 3, 20)])
    assert (dividemix.clean_probability(losses) > 0.5).tolist() == [True] * 80 + [False] * 20


def test_sharpening_survives_a_low_temperature_and_is_exact_at_the_default():
    targets = torch.tensor([[0.4, 0.35, 0.25, 0], [0.25] * 4])
    hard = torch.tensor([[1, 0, 0, 0], [0.25] * 4])
    assert torch.allclose(co_training.sharpen(targets, 0.005), hard)
    assert co_training.sharpen(targets, 0.5).equal(targets**2 / (targets**2).sum(1, keepdim=True))
