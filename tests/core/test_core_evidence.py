"""The default scan on data of awkward shapes."""

import numpy as np
import pytest
import torch

import o2utui
from o2utui.core.evidence.ridge import KernelRidge
from o2utui.core.ranking import Beliefs


def test_an_images_own_label_and_its_copies_never_reach_its_scores(blobs):
    embeddings, labels = blobs((40, 40, 40), spread=2)
    embeddings[1] = embeddings[0]
    teachers = torch.arange(120).masked_fill(torch.arange(120) == 1, 0)

    def margins(labels):
        generator = torch.Generator().manual_seed(0)
        ridge = KernelRidge(
            torch.tensor(embeddings),
            teachers=teachers,
            classes=3,
            landmarks=120,
            generator=generator,
        )
        ((_, fine, _),) = ridge.held_out(Beliefs(torch.tensor(labels)[:, None], torch.ones(120, 1)))
        return fine[:, 0] - fine[:, 1]

    change = (margins(labels) - margins(np.where(np.arange(120) < 2, 1, labels))).abs()
    # Only the classes' overall scale moves; neighbours, who do see the label, move far more.
    assert change[:2].max() < 0.03 < change[2:].max() / 2


@pytest.mark.parametrize("noise", ["sym:0.2", "sym:0.6", "pair:0.3"])
def test_the_count_is_found_without_being_told(blobs, noise):
    summary = o2utui.scan(*blobs([200] * 10), noise=noise).summary
    assert summary["f1"] > 0.97
    assert summary["flagged"] == pytest.approx(summary["wrong"], rel=0.03)


def test_clean_separable_labels_get_no_flags(blobs):
    assert o2utui.scan(*blobs((300, 100))).summary["flagged"] == 0


def test_rare_classes_are_not_flagged_wholesale(blobs):
    embeddings, truth = blobs((1000, 300, 40, 10), spread=1)
    given = np.where(np.arange(len(truth)) < 60, 1, truth)
    flagged = o2utui.scan(embeddings, given).ranking.flagged
    assert flagged[:60].mean() > 0.9
    assert flagged[truth >= 2].sum() <= 2


def test_a_class_too_small_to_judge_is_noted_and_spared(blobs):
    result = o2utui.scan(*blobs((50, 50, 1)))
    assert not result.ranking.flagged[-1]
    assert sum("Too small" in note for note in result.summary["notes"]) == 1


@pytest.mark.parametrize("count", [4, 40])
@pytest.mark.parametrize("spread", [0, 1])
def test_random_labels_give_finite_untied_scores(count, spread):
    random = np.random.default_rng(0)
    score = o2utui.scan(spread * random.normal(size=(count, 8)), np.arange(count) % 2).ranking.score
    assert np.isfinite(score).all() and len(set(score)) == count


def test_the_unlabelled_get_suggestions_and_come_last(blobs):
    embeddings, truth = blobs()
    labels = np.where(np.arange(450) % 10 == 0, "", truth.astype(str))
    ranking = o2utui.scan(embeddings, labels).ranking
    assert set(ranking.order[-45:]) == set(range(0, 450, 10))
    assert (ranking.suggested == truth).all() and not ranking.flagged.any()


def test_copies_cannot_vouch_for_each_other(blobs):
    embeddings, truth = blobs(width=64)
    given = np.where(np.arange(450) % 15 == 0, (truth + 1) % 3, truth)
    rows = np.r_[np.arange(450), [0] * 40]
    flagged = o2utui.scan(embeddings[rows], given[rows]).ranking.flagged
    assert flagged[rows == 0].all()


def test_removal_that_empties_a_class_is_pointed_out(blobs):
    embeddings, labels = blobs((100, 100))
    labels[[0, 50, 150]] = 2
    result = o2utui.scan(embeddings, labels, method="o2u", remove=0.05)
    assert result.summary["flagged"] == 10
    assert "Every image is flagged in: 2." in result.summary["notes"]
