"""From scores and beliefs to a ranking: where the cut falls, and what is suggested."""

from dataclasses import dataclass

import numpy as np

from o2utui.core.dataset import SMALL_CLASS, UNLABELLED, Labels
from o2utui.core.inputs.loading import Loaded
from o2utui.core.ranking import Beliefs, Ranking


@dataclass(frozen=True)
class Scores:
    """For each readable training image; NaN, or -1 for `state`, where a method did not run."""

    score: np.ndarray
    o2u_score: np.ndarray
    state: np.ndarray
    may_flag: np.ndarray


def expected_errors(beliefs: Beliefs, labels: Labels) -> int:
    """The labels more likely wrong than right, and those that a reviewer threw out."""
    labelled = labels.given != UNLABELLED
    return int((labelled & (labels.excluded | (beliefs.log_odds > 0))).sum())


def rank(
    train: Loaded,
    classes: list[str],
    labels: Labels,
    scores: Scores,
    beliefs: Beliefs,
    *,
    count: int,
    exactly: bool,
) -> Ranking:
    """Flags the top `count`. Unless `exactly`, what cannot be judged among them is spared."""
    given, labelled = labels.given, labels.given != UNLABELLED
    upheld = labelled & (labels.trusted == given)
    rejected = labelled & ~upheld & (labels.excluded | (labels.trusted != UNLABELLED))
    too_small = np.bincount(given[labelled], minlength=len(classes))[given] < SMALL_CLASS

    own = beliefs.candidates == given[:, None]
    places = np.argsort(np.where(own, 1, -beliefs.probabilities), axis=1, kind="stable")
    places = places[:, : min(3, len(classes) - 1)]
    score = scores.score.astype(float)
    low, high = np.nanmin(score), np.nanmax(score)
    score = np.select([~labelled, upheld, rejected], [low - 2, low - 1, high + 1], score)
    order = np.argsort(-score, kind="stable")
    flagged = np.zeros(len(given), bool)
    flagged[order[:count]] = True
    if not exactly:
        flagged &= scores.may_flag & ~too_small
        # A class that the classifier never recognises is no proof that every label in it is wrong.
        flagged &= np.isin(given, given[~flagged])
    return Ranking(
        classes=classes,
        ids=train.split.ids,
        rows=train.rows,
        digests=train.digests,
        given=given,
        score=_without_ties(score, order),
        flagged=(flagged & labelled & ~upheld) | rejected,
        given_confidence=(beliefs.probabilities * own).sum(1),
        alternatives=np.take_along_axis(beliefs.candidates, places, 1).astype(np.int32),
        confidence=np.take_along_axis(beliefs.probabilities, places, 1),
        wrong_probability=np.where(labelled, 1 - (beliefs.probabilities * own).sum(1), np.nan),
        o2u_score=scores.o2u_score,
        state=scores.state,
        truth=train.split.truth,
    )


def emptied_classes(ranking: Ranking) -> list[str]:
    before = np.unique(ranking.given[ranking.flagged])
    return [ranking.classes[i] for i in np.setdiff1d(before, ranking.given[~ranking.flagged])]


def _without_ties(score: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Each score is lowered just enough to fall below the one before it."""
    steps = np.arange(len(score)) * 1e-12 * max(1, np.abs(score).max())
    untied = np.empty_like(score)
    untied[order] = np.minimum.accumulate(score[order] + steps) - steps
    return untied
