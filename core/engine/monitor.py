"""Turns what methods show into events. True labels and the test set go no further than this."""

from typing import Any

import numpy as np

from o2utui.core.dataset import UNLABELLED, Labels, Split
from o2utui.core.engine.batches import Samples
from o2utui.core.engine.observations import EpochEnd, Losses, Sets, Show, Suspicion
from o2utui.core.events import SETS, STATES, Division, Emit
from o2utui.core.metrics import precision_at
from o2utui.core.ranking import list_suspects

_SCATTER_POINTS = 2000
_NOISY_BANDS = {"noisy 0-20%": (0, 0.2), "noisy 20-40%": (0.2, 0.4), "noisy 40-60%": (0.4, 0.6)}
_RANK_BANDS = {"top 0-5%": (0, 0.05), "top 5-20%": (0.05, 0.2), "top 20-40%": (0.2, 0.4)}


class Monitor:
    def __init__(
        self, emit: Emit, split: Split, labels: Labels, classes: list[str], test: Samples | None
    ) -> None:
        self.emit, self.classes, self.test = emit, classes, test
        self.ids = [split.ids[entry] for entry in labels.trained]
        self.given = given = labels.training[labels.trained]
        self.truth = truth = None if split.truth is None else split.truth[labels.trained]
        self.wrong = None if truth is None else (truth != given) & (truth != UNLABELLED)
        self._details: dict[str, Any] = {}

    def window(self) -> Show:
        """A bare function, through which no attribute leads back here."""
        handlers: dict[type, Any] = {Losses: self._losses, Suspicion: self._suspects}
        handlers |= {Sets: self._division, EpochEnd: self._end_epoch}
        return lambda seen: handlers[type(seen)](seen)

    def _losses(self, seen: Losses) -> None:
        """This epoch's raw losses, to be grouped by the ranking so far."""
        loss, order = seen.losses.cpu().numpy(), seen.score.argsort(descending=True).cpu().numpy()
        if self.wrong is not None and self.wrong.any():
            groups, bands = {"clean": order[~self.wrong[order]]}, _NOISY_BANDS
            self._details["precision"] = float(self.wrong[order[: self.wrong.sum()]].mean())
            order = order[self.wrong[order]]
        else:
            groups, bands = {"the rest": order[round(0.4 * len(order)) :]}, _RANK_BANDS
        for name, (start, end) in bands.items():
            groups[name] = order[round(start * len(order)) : round(end * len(order))]
        self._details["groups"] = {
            name: round(float(loss[group].mean()), 4)
            for name, group in groups.items()
            if len(group)
        }

    def _suspects(self, seen: Suspicion) -> None:
        """The ranking so far, among the labels that the networks disagree with."""
        scores, suggested = seen.score.cpu().numpy(), seen.predicted.cpu().numpy()
        doubted = np.flatnonzero(suggested != self.given)
        doubted = doubted[np.argsort(-scores[doubted])]
        self.emit(list_suspects(self.ids, self.classes, doubted, self.given, suggested, scores))

    def _division(self, seen: Sets) -> None:
        among, predicted, score, *sets = (
            each.cpu().numpy() for each in (seen.among, seen.predicted, seen.score, *seen.sets)
        )
        shown = np.linspace(0, len(among) - 1, min(len(among), _SCATTER_POINTS), dtype=int)
        x, y = seen.points[shown].astype(float).round(3).T.tolist()
        event: Division = {
            "type": "division",
            "phase": seen.phase,
            "epoch": seen.epoch,
            "counts": [np.bincount(each, minlength=len(SETS)).tolist() for each in sets],
            "scatter": list(zip(x, y, sets[0][shown].tolist(), strict=True)),
        }
        if self.truth is not None and self.wrong is not None:
            wrong, agree = self.wrong[among], predicted == self.given[among]
            right = predicted == self.truth[among]
            states = np.select([~wrong & agree, ~wrong, right, agree], range(4), default=4)
            event["states"] = np.bincount(states, minlength=len(STATES)).tolist()
            if wrong.any():
                self._details["precision"] = precision_at(score, wrong, int(wrong.sum()))
        self.emit(event)

    def _end_epoch(self, end: EpochEnd) -> None:
        if self.test is not None:
            self._details["accuracy"] = end.accuracy_on(self.test)
        event: Any = {"type": "epoch", "phase": end.phase, "epoch": end.epoch}
        self.emit(event | {"loss": round(end.loss, 4)} | self._details)
        self._details = {}
