"""The default scan on data of awkward shapes."""

import numpy as np
import pytest
import torch

import o2utui
from o2utui.core.evidence.depths import weigh_depths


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


def test_later_rounds_do_not_wear_small_classes_away(blobs):
    embeddings, truth = blobs([120] * 3 + [6] * 8, spread=1.6)
    given = np.where((np.arange(408) % 4 == 0) & (truth < 3), (truth + 1) % 3, truth)
    settings = {"checks": False, "optimiser.min_steps": 2}
    ranking = o2utui.scan(embeddings, given, settings=settings).ranking
    assert not ranking.unrecognised and ranking.given_confidence[truth >= 3].mean() > 0.35
    assert ranking.flagged[given != truth].mean() > 0.9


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


def spoiled(truth, every=10):
    return np.where(np.arange(len(truth)) % every == 0, (truth + 1) % (truth.max() + 1), truth)


@pytest.mark.parametrize("method", ["auto", "o2u"])
def test_flags_and_ranks_agree_with_the_probability(blobs, method):
    ranking = o2utui.scan(*blobs([300] * 4, spread=2), noise="sym:0.2", method=method).ranking
    assert (ranking.flagged == (ranking.wrong_probability > 0.5)).all()
    assert (np.diff(ranking.wrong_probability[ranking.order]) <= 1e-9).all()


def test_the_probability_is_calibrated(blobs):
    ranking = o2utui.scan(*blobs([1000] * 8, spread=1.7), noise="sym:0.2").ranking
    stated, wrong = ranking.wrong_probability, ranking.given != ranking.truth
    for low, high in (0, 0.1), (0.1, 0.5), (0.5, 0.9), (0.9, 1):
        some = (stated >= low) & (stated <= high)
        assert some.sum() > 100 and abs(stated[some].mean() - wrong[some].mean()) < 0.08


@pytest.mark.parametrize(
    ("spread", "evidence", "most"), [(1, "good", 0), (3, "weak", 0.05), (30, "blind", 0)]
)
def test_the_classifiers_own_doubt_is_not_taken_for_noise(blobs, spread, evidence, most):
    result = o2utui.scan(*blobs([300] * 5, spread=spread))
    assert result.summary["evidence"] == evidence and result.ranking.flagged.mean() <= most


def test_clusters_that_are_not_the_classes_are_blind_and_train_on_the_labels(blobs):
    embeddings, truth = blobs([300] * 4)
    result = o2utui.scan(embeddings, np.random.default_rng(0).permutation(truth))
    assert result.summary["evidence"] == "blind" and result.summary["flagged"] == 0
    assert result.ranking.wrong_probability.max() < 0.5


def test_a_class_whose_labels_are_all_suspect_is_reported_and_not_flagged(blobs):
    embeddings, truth = blobs([300] * 3)
    given = np.where(np.arange(900) % 75 == 1, 3, spoiled(truth))
    result = o2utui.scan(embeddings, given)
    assert result.summary["unrecognised_classes"] == ["3"]
    ranking = result.ranking
    assert not ranking.flagged[given == 3].any() and ranking.flagged[::10].all()
    assert set(ranking.order[90:102]) == set(np.flatnonzero(given == 3))


def test_held_out_labels_are_ranked_and_leaks_do_not_count(blobs):
    (embeddings, truth), (fresh, fresh_truth) = blobs(), blobs((50, 50, 50), seed=1)
    test = np.r_[fresh, embeddings[::9]], np.r_[spoiled(fresh_truth), truth[::9]]
    result = o2utui.train(embeddings, truth, test=test)
    assert set(np.flatnonzero(result.held_out["test"].flagged)) == set(range(0, 150, 10))
    assert result.summary["held_out"]["test"] == {"samples": 200, "flagged": 15, "leaked": 50}
    assert result.summary["test_accuracy"] == pytest.approx(135 / 150)
    assert result.summary["test_accuracy_with_leaks"] == pytest.approx(185 / 200)


def test_the_depth_that_sees_the_classes_weighs_most(blobs):
    useful, labels = blobs([100] * 4, spread=1.5)
    useless = np.random.default_rng(1).normal(size=useful.shape)
    parts = [torch.tensor((x - x.mean(0)) / x.std() / 7).float() for x in (useful, useless)]
    assert weigh_depths(parts, (1, 0.25), labels)[0] > 0.9
    assert weigh_depths(parts, (0.25, 1), labels)[0] > 0.8


@pytest.mark.parametrize(
    ("sizes", "wrong"),
    [
        ((0, 60, 0), range(5)),
        ((2, 2, 1), [0]),
        ((1, 0, 0), [0]),
        ((80, 80, 80), range(80)),
        ((3, 3, 3), []),
    ],
)
def test_small_and_odd_test_sets_are_judged_too(blobs, sizes, wrong):
    embeddings, labels = blobs(sizes, seed=1)
    labels[list(wrong)] = 2
    ranking = o2utui.scan(*blobs(), test=(embeddings, labels)).held_out["test"]
    assert np.flatnonzero(ranking.flagged).tolist() == list(wrong) and ranking.evidence == "good"
