"""What a scan concludes about each image."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from o2utui.core.dataset import UNLABELLED
from o2utui.core.events import Suspects

Sight = Literal["good", "weak", "blind"]  # how well the features see the classes


@dataclass(frozen=True)
class Beliefs:
    """Each image's likeliest true classes. A labelled image's own label is the first."""

    candidates: np.ndarray  # [N, K]
    probabilities: np.ndarray  # [N, K]

    def take(self, rows: np.ndarray | slice) -> "Beliefs":
        return Beliefs(self.candidates[rows], self.probabilities[rows])

    def pin(self, rows: np.ndarray, labels: np.ndarray) -> None:
        """Make `labels` certain for `rows`, in place."""
        absent = (self.candidates[rows] != labels[:, None]).all(1)
        self.candidates[rows[absent], -1] = labels[absent]
        self.probabilities[rows] = self.candidates[rows] == labels[:, None]

    @property
    def likeliest(self) -> np.ndarray:
        return np.take_along_axis(self.candidates, self.probabilities.argmax(1)[:, None], 1)[:, 0]

    @property
    def log_odds(self) -> np.ndarray:
        """That the label is wrong."""
        wrong, right = self.probabilities[:, 1:].sum(1), self.probabilities[:, 0]
        return np.log(wrong + 1e-30, dtype=float) - np.log(right + 1e-30, dtype=float)


@dataclass(frozen=True, kw_only=True)
class Ranking:
    """One entry for each readable image of a split, in the dataset's order.

    Classes are indices into `classes`. A table that lists a path twice has two entries.
    """

    classes: list[str]
    ids: list[str]
    rows: np.ndarray  # position in the dataset's split
    digests: np.ndarray  # uint8 [N, 16] of each image's content, or of its embedding
    given: np.ndarray  # after any injected noise; UNLABELLED where there is none
    score: np.ndarray  # float64, higher is more suspect, no ties; the unlabelled are lowest
    flagged: np.ndarray
    given_confidence: np.ndarray  # the probability that the given label is the true one
    alternatives: np.ndarray  # [N, up to 3] the likeliest other classes, best first
    confidence: np.ndarray  # the probability of each alternative
    o2u_score: np.ndarray  # NaN where O2U-Net did not run
    state: np.ndarray  # into events.SETS; -1 where DST did not run
    wrong_probability: np.ndarray  # calibrated, and in the order of `score`; NaN without a label
    evidence: Sight | None = None  # None where it was not weighed
    unrecognised: Sequence[
        int
    ] = ()  # classes whose every label is suspect, so that none is flagged
    truth: np.ndarray | None = None

    @cached_property
    def order(self) -> np.ndarray:
        """Entries from most to least suspect."""
        return np.argsort(-self.score, kind="stable")

    @cached_property
    def labelled(self) -> np.ndarray:
        return self.given != UNLABELLED

    @cached_property
    def suggested(self) -> np.ndarray:
        """The best other class where the label is flagged or less likely, else the label."""
        doubted = self.flagged | ~self.labelled | (self.confidence[:, 0] > self.given_confidence)
        return np.where(doubted, self.alternatives[:, 0], self.given)

    def given_class(self, entry: int) -> str | None:
        return self.classes[self.given[entry]] if self.labelled[entry] else None

    def suspects(self) -> Suspects:
        flagged = self.order[self.flagged[self.order]]
        return list_suspects(
            self.ids, self.classes, flagged, self.given, self.suggested, self.score
        )


def list_suspects(
    ids: list[str],
    classes: list[str],
    flagged: np.ndarray,
    given: np.ndarray,
    suggested: np.ndarray,
    score: np.ndarray,
) -> Suspects:
    """The first of the `flagged` entries, and the commonest changes of class among them all."""
    pairs = Counter(zip(given[flagged].tolist(), suggested[flagged].tolist(), strict=True))
    return {
        "type": "suspects",
        "top": [
            (ids[i], classes[given[i]], classes[suggested[i]], float(score[i]))
            for i in flagged[:30]
        ],
        "pairs": [(classes[a], classes[b], count) for (a, b), count in pairs.most_common(15)],
    }
