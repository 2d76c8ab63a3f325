"""Related pictures neither vouch for nor accuse each other."""

import numpy as np
import pytest
import torch
from torch.nn.functional import normalize

import o2utui
from o2utui.core.evidence import ridge
from o2utui.core.metrics import f1
from o2utui.core.ranking import Beliefs

QUICK = {"checks": False, "optimiser.min_steps": 2}


@pytest.fixture
def clips(blobs):
    """300 things in 3 classes, every tenth misfiled, as 8 frames each."""
    things, truth = blobs((100, 100, 100), width=64, spread=1.5)
    given = np.where(np.arange(300) % 10 == 0, (truth + 1) % 3, truth)
    clip = np.arange(300).repeat(8)
    frames = things[clip] + np.random.default_rng(1).normal(0, 0.4, (2400, 64))
    return frames, given[clip], truth[clip], clip


@pytest.mark.parametrize("landmarks", [10, 60])  # under and over the size of the largest group
def test_leaving_a_group_out_is_exact(blobs, landmarks, monkeypatch):
    monkeypatch.setattr(ridge, "_PENALTIES", (1,))
    embeddings, labels = blobs((30, 30, 30), spread=2)
    unit, random = normalize(torch.tensor(embeddings)), np.random.default_rng(0)
    groups = random.permutation(np.r_[[0] * 20, [1] * 5, [2] * 5, 3:63])
    weights = torch.tensor(random.uniform(0.2, 1, 90)).float()
    model = ridge.KernelRidge(
        unit.__getitem__,
        groups=groups,
        weights=weights,
        classes=3,
        landmarks=landmarks,
        generator=torch.Generator().manual_seed(0),
    )
    scores = torch.empty(90, 3)
    for rows, some in model.fit(Beliefs(labels[:, None], np.ones((90, 1), np.float32))):
        scores[rows] = some.plain

    features, targets = (
        (model._expand(unit.__getitem__, torch.arange(90)) @ model.basis).double(),
        torch.eye(3)[labels].double(),
    )
    for group in range(6):  # against a fit that really lacks the group
        weighted = features.T * weights * torch.tensor(groups != group)
        solution = torch.linalg.solve(
            weighted @ features + torch.eye(landmarks + 1), weighted @ targets
        )
        assert scores[groups == group] == pytest.approx(
            features[groups == group] @ solution, abs=2e-3
        )


def test_frames_are_grouped_by_default(clips):
    frames, given, truth, clip = clips

    def score(settings=None, **options):
        ranking = o2utui.scan(frames, given, settings=QUICK | (settings or {}), **options).ranking
        return f1(ranking.flagged, given != truth)

    alone = {"evidence.infer_groups": False}
    assert score(alone) < 0.5
    assert score() > 0.9 and score(alone, groups=clip) > 0.9


def test_frames_labelled_one_by_one_still_have_their_shared_errors_found(clips):
    frames, given, truth, _ = clips
    given = np.where(np.arange(2400) % 13 == 0, (given + 1) % 3, given)
    assert f1(o2utui.scan(frames, given, settings=QUICK).ranking.flagged, given != truth) > 0.9


def test_relatives_do_not_accuse_the_one_that_is_right(clips):
    frames, given, truth, clip = clips
    given[0] = truth[0]
    flagged = o2utui.scan(frames, given, groups=clip, settings=QUICK).ranking.flagged
    assert flagged[:8].tolist() == [False] + [True] * 7


def test_relatives_add_no_flags_to_right_labels(clips):
    frames, _, truth, _ = clips
    assert o2utui.scan(frames, truth, settings=QUICK).ranking.flagged.mean() <= 0.01


def test_a_wide_named_group_does_not_hide_one_wrong_label(blobs):
    embeddings, truth = blobs()
    given = np.where(np.arange(450) % 15 == 0, (truth + 1) % 3, truth)
    flagged = o2utui.scan(embeddings, given, groups=np.arange(450) % 4).ranking.flagged
    assert (flagged == (given != truth)).all()


def test_a_class_that_lies_in_one_group_is_not_judged(blobs):
    embeddings, truth = blobs((200, 200, 200, 30))
    given = np.where((np.arange(630) % 10 == 0) & (truth < 3), (truth + 1) % 3, truth)
    groups = np.where(truth == 3, 0, np.arange(630) + 1)
    result = o2utui.train(
        embeddings, given, groups=groups, test=(embeddings[600:] + 0.1, truth[600:])
    )
    assert (result.ranking.flagged == (given != truth)).all()
    assert result.summary["test_accuracy_with_leaks"] > 0.9


def test_small_tight_classes_are_not_taken_for_clips(blobs):
    summary = o2utui.scan(
        *blobs([12] * 60, width=64, spread=0.3), noise="sym:0.1", settings=QUICK
    ).summary
    assert summary["f1"] > 0.95


def test_a_long_clip_is_one_group(clips):
    frames, given, truth, clip = clips
    rows = np.r_[np.arange(2400), [0] * 300]
    drift = np.random.default_rng(2).normal(0, 0.4, (2700, 64)) * (np.arange(2700) >= 2400)[:, None]
    flagged = o2utui.scan(frames[rows] + drift, given[rows], settings=QUICK).ranking.flagged
    assert given[0] != truth[0] and flagged[clip[rows] == 0].all()


def test_a_wrong_training_label_does_not_vouch_for_its_copy_in_the_test_set(clips):
    frames, given, truth, _ = clips
    first = np.arange(2400) % 8 == 0
    result = o2utui.scan(
        frames[~first], given[~first], test=(frames[first], given[first]), settings=QUICK
    )
    assert f1(result.held_out["test"].flagged, (given != truth)[first]) > 0.9
