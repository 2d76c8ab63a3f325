"""The parts of the evidence, each against values worked out by hand."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.special import expit

from o2utui.core.dataset import Groups, Labels, Split
from o2utui.core.evidence import judge
from o2utui.core.evidence.depths import sample_rows
from o2utui.core.evidence.diagnosis import Diagnosis
from o2utui.core.evidence.ridge import Scores as RidgeScores
from o2utui.core.evidence.signals import gather
from o2utui.core.judging.flags import Scores, judgeable, rank
from o2utui.core.judging.weighing import _labelled_one_by_one
from o2utui.core.methods import auto
from o2utui.core.ranking import Beliefs
from o2utui.runs.presets import resolve


def labels_of(given, trusted=None, excluded=()):
    given, vouched = np.array(given), np.full(len(given), -1)
    vouched[list(trusted or {})] = list((trusted or {}).values())
    return Labels(given, vouched, np.isin(np.arange(len(given)), excluded))


def beliefs_of(given, log_odds):
    given, wrong = np.array(given).clip(0), expit(np.array(log_odds, float))
    return Beliefs(np.c_[given, 1 - given], np.c_[1 - wrong, wrong])


def ranked(labels, log_odds, sight="good", share=None, may_flag=True):
    count, beliefs = len(log_odds), beliefs_of(labels.given, log_odds)
    split = Split(ids=list(map(str, range(count))), labels=labels.given)
    loaded = SimpleNamespace(split=split, rows=np.arange(count), digests=None)
    scores = Scores(beliefs.log_odds, None, None, np.ones(count, bool) & may_flag, True)
    evidence = judge.Judgement(beliefs, sight, None, None)
    return rank(loaded, ["a", "b"], labels, scores, beliefs, evidence, share)


def test_the_cut_is_at_even_odds_and_verdicts_overrule_it():
    labels = labels_of([0, 0, 0, 1, 1, 1, 1, -1], trusted={0: 0, 3: 0}, excluded=[4])
    ranking = ranked(labels, [3, 0.1, -0.1, -4, -4, -2, 2, 5])
    assert np.flatnonzero(ranking.flagged).tolist() == [1, 3, 4, 6]
    expected = [0, expit(0.1), expit(-0.1), 1, 1, expit(-2), expit(2), np.nan]
    assert ranking.wrong_probability == pytest.approx(expected, nan_ok=True)
    assert ranking.order.tolist() == [3, 4, 6, 1, 2, 5, 0, 7]


def test_what_is_spared_falls_just_under_the_flags_unless_a_share_is_asked_for():
    labels, log_odds = labels_of([0, 0, 0, 1, 1, 1]), [5, 1, -1, 4, 2, -3]
    ranking = ranked(labels, log_odds, may_flag=np.array([0, 1, 1, 0, 1, 1], bool))
    assert ranking.order.tolist() == [4, 1, 0, 3, 2, 5] and ranking.flagged.sum() == 2
    assert not ranked(labels, log_odds, "blind").flagged.any()
    assert np.flatnonzero(ranked(labels, log_odds, "blind", share=0.5).flagged).tolist() == [
        0,
        3,
        4,
    ]


@pytest.mark.parametrize(
    ("verdicts", "lost"), [({}, [0]), ({"excluded": [0]}, [0]), ({"trusted": {0: 0}}, [])]
)
def test_only_an_upheld_label_makes_a_class_recognised(verdicts, lost):
    ranking = ranked(labels_of([0, 0, 0, 1, 1], **verdicts), [3, 3, 3, -3, -3])
    assert ranking.unrecognised == lost and ranking.flagged[1] == (not lost)


def test_four_of_a_class_must_lie_outside_the_group():
    labels = labels_of([0] * 5 + [1] * 4 + [2] * 6)
    groups = np.r_[0:9, 9, 9, 9, 10, 10, 11]
    assert judgeable(labels, groups).tolist() == [True] * 5 + [False] * 7 + [True] * 3


def test_related_images_with_one_label_count_once():
    labels = labels_of([0, 0, 1, 0, 0, 0, -1], trusted={4: 1}, excluded=[5])
    claims = judge.Claims(labels, np.array([0, 0, 0, 1, 1, 2, 3]))
    assert claims.weights.tolist() == [0.5, 0.5, 1, 1, 1, 0, 0]
    assert claims.given[claims.of].tolist() == [0, 0, 1, 0, 0, -1, -1]
    stray = judge.Claims(labels_of([0] * 9), np.array([0] * 8 + [1]))
    assert stray.weights.tolist() == [1 / 8] * 8 + [1 / 4]


def test_a_claim_is_scored_by_its_mean_with_its_own_label_first():
    scores = torch.tensor([[0.8, 0.1, 0.3], [0.4, 0.1, 0.5], [0.1, 0.2, 0.9]])
    scored = [(torch.arange(3), RidgeScores(scores, scores, scores))]
    found = gather(scored, np.array([0, 0, 1]), np.array([1, 1]), torch.ones(3) / 3)
    assert found.classes.tolist() == [[1, 0, 2], [1, 2, 0]] and found.far.tolist() == [True, False]
    assert found.signals[0, :3, 0] == pytest.approx([0.2, 1.2, 0.8])
    assert found.signals[0, :3, 1] == pytest.approx(np.arcsinh([1, 6, 4]))


def test_cooling_divides_the_log_odds_but_leaves_a_verdict_certain():
    beliefs = beliefs_of([0, 0, 0], [6, -3, 1])
    beliefs.pin(np.array([2]), np.array([0]))
    judge._cooled(judge.Judgement(beliefs, "good", Diagnosis(1, 1, 3, False), None))
    assert beliefs.log_odds[:2] == pytest.approx([2, -1])
    assert beliefs.probabilities[2].tolist() == [1, 0]


@pytest.mark.parametrize(("odd", "expected"), [(0, False), (2, False), (5, True)])
def test_frames_whose_labels_differ_were_labelled_one_by_one(odd, expected):
    given, related = (np.arange(100) % 10 == 0) & (np.arange(100) < 10 * odd), np.arange(100) // 10
    groups = Groups(np.arange(100), related, related, frames=True)
    assert _labelled_one_by_one(labels_of(given.astype(int)), groups) == expected


def test_depths_are_weighed_on_labelled_images_of_different_groups():
    labels, groups = np.arange(90) % 3 - 1, np.arange(90) // 6
    rows = sample_rows(labels, groups, seed=0)
    assert sorted(groups[rows]) == list(range(15)) and (labels[rows] >= 0).all()


def test_o2u_net_moves_the_default_score_by_its_weight():
    beliefs, o2u_score = beliefs_of([0, 0], [1, 1]), np.array([-3.0, 3])
    assert auto.combine(beliefs, o2u_score, resolve()) == pytest.approx([1, 1])
    assert auto.combine(beliefs, o2u_score, resolve("cnn")) == pytest.approx([-3, 5])
