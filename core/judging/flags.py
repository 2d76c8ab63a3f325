"""From scores and beliefs to a ranking: where the cut falls, and what is suggested."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from o2utui.core.dataset import SMALL_CLASS, UNLABELLED, Labels
from o2utui.core.evidence.judge import Judgement
from o2utui.core.inputs.loading import Loaded
from o2utui.core.ranking import Beliefs, Ranking


@dataclass(frozen=True)
class Scores:
    """For each readable image; NaN, or -1 for `state`, where a method did not run."""

    score: np.ndarray
    o2u_score: np.ndarray
    state: np.ndarray
    may_flag: np.ndarray
    is_log_odds: bool = False  # as the default's is: then what is spared moves below the flags


def judgeable(labels: Labels, groups: np.ndarray) -> np.ndarray:
    """[N] whether enough of an image's class lies outside its group to judge it by."""
    given = labels.given + 1
    _, claim, inside = np.unique(
        groups * (given.max() + 1) + given, return_inverse=True, return_counts=True
    )
    return np.bincount(given)[given] - inside[claim] >= SMALL_CLASS - 1


def rank(
    loaded: Loaded,
    classes: list[str],
    labels: Labels,
    scores: Scores,
    beliefs: Beliefs,
    evidence: Judgement | None,
    share: float | None,
    spare_classes: bool = True,
) -> Ranking:
    """Flags the top `share` if it is given, and else the labels more likely wrong than right."""
    given, labelled = labels.given, labels.given != UNLABELLED
    upheld = labelled & (labels.trusted == given)
    rejected = labelled & ~upheld & (labels.excluded | (labels.trusted != UNLABELLED))
    score, log_odds = scores.score.astype(float), np.full(len(given), np.nan)
    unrecognised: list[int] = []
    if evidence:
        # The score says which labels are the most suspect, and the evidence how suspect those are.
        undecided = np.flatnonzero(labelled & ~upheld & ~rejected)
        ranked = undecided[np.argsort(score[undecided], kind="stable")]
        log_odds[ranked] = np.sort(evidence.beliefs.log_odds[undecided])
        spared = ~scores.may_flag | (evidence.sight == "blind")
        # A class that the classifier never recognises is no proof that every label in it is wrong.
        lost = np.setdiff1d(given[(log_odds > 0) & ~spared], given[upheld | (log_odds <= 0)])
        unrecognised = lost.tolist() if spare_classes else []
        spared = (spared | np.isin(given, unrecognised)) & (log_odds > 0)
        log_odds[spared] = -1 / (10 + log_odds[spared])  # in their order, just under even odds
        if scores.is_log_odds and share is None:
            score = log_odds

    own = beliefs.candidates == given[:, None]
    places = np.argsort(np.where(own, 1, -beliefs.probabilities), axis=1, kind="stable")
    places = places[:, : min(3, len(classes) - 1)]
    low, high = np.nanmin(score, initial=0), np.nanmax(score, initial=0)
    score = np.select([~labelled, upheld, rejected], [low - 2, low - 1, high + 1], score)
    order, flagged = np.argsort(-score, kind="stable"), log_odds > 0
    if share is not None:
        flagged = order.argsort() < round(share * labelled.sum())
    return Ranking(
        classes=classes,
        ids=loaded.split.ids,
        rows=loaded.rows,
        digests=loaded.digests,
        given=given,
        score=_without_ties(score, order),
        flagged=(flagged & labelled & ~upheld) | rejected,
        given_confidence=(beliefs.probabilities * own).sum(1),
        alternatives=np.take_along_axis(beliefs.candidates, places, 1).astype(np.int32),
        confidence=np.take_along_axis(beliefs.probabilities, places, 1),
        wrong_probability=np.select([upheld, rejected], [0, 1], expit(log_odds)),
        evidence=evidence.sight if evidence else None,
        unrecognised=unrecognised,
        o2u_score=scores.o2u_score,
        state=scores.state,
        truth=loaded.split.truth,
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
