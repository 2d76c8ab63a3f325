"""The run's charts. Each is left out where the run has nothing for it."""

from itertools import cycle

import numpy as np

from o2utui.core.events import SETS
from o2utui.core.metrics import precision_recall
from o2utui.core.ranking import Ranking
from o2utui.report.plot import AMBER, BLUE, GREEN, PINK, RED, SKY, Axis, Chart, Series
from o2utui.runs.charts import METRICS, SOUND_GROUPS, losses, metrics, mixture, rate_stairs
from o2utui.runs.state import RunState
from o2utui.runs.summary import known_errors

_EPOCH = Axis("Epoch", whole=True)
_SET_COLOURS = (GREEN, RED, AMBER)
_CURVE_POINTS = 600


def charts(state: RunState, ranking: Ranking) -> list[Chart]:
    of_state = (_learning_rate, _losses, _mixture, _known_labels)
    every = [_precision_recall(ranking), *(chart(state) for chart in of_state)]
    return [chart for chart in every if any(len(series.finite) for series in chart.series)]


def _share(title: str) -> Axis:
    return Axis(title, "{:.0%}", (0, 1))


def _precision_recall(ranking: Ranking) -> Chart:
    series = []
    score, flagged, wrong = known_errors(ranking)
    if wrong.any():
        precision, recall = precision_recall(score, wrong)
        # Even steps in recall, since the curve is long and flat once every error is found.
        some = np.searchsorted(recall, np.linspace(recall[recall > 0][0], 1, _CURVE_POINTS))
        series.append(Series("the ranking", BLUE, np.c_[recall[some], precision[some]]))
        if flagged.any():
            cut = flagged[wrong].mean(), wrong[flagged].mean()
            name = f"the flags: {cut[1]:.1%} precision, {cut[0]:.1%} recall"
            series.append(Series(name, RED, [cut], dot=10))
    return Chart(
        "Precision and recall",
        "Going down the ranking: the share of images that are truly mislabelled, against the "
        "share of all wrong labels found so far.",
        _share("Recall"),
        _share("Precision"),
        series,
    )


def _learning_rate(state: RunState) -> Chart:
    return Chart(
        "Learning rate",
        "Each jump makes the model forget labels that it had only memorised.",
        _EPOCH,
        Axis("Rate", "{:.3g}"),
        [Series("as planned", BLUE, rate_stairs(state))],
        [(start, phase) for phase, start in state.first_epochs.items()],
    )


def _losses(state: RunState) -> Chart:
    (history, _), grouped = losses(state)
    colours = cycle((RED, AMBER, PINK, BLUE, SKY))
    return Chart(
        "Loss by group" if grouped else "Loss",
        "Wrong labels are learnt last and forgotten first, so their loss stays high."
        if grouped
        else "The mean training loss of each epoch.",
        _EPOCH,
        Axis("Mean loss", "{:.3g}"),
        [
            Series(name, GREEN if name in SOUND_GROUPS else next(colours), history[name])
            for name in history
        ],
    )


def _mixture(state: RunState) -> Chart:
    meanings = ("label trusted", "prediction trusted", "neither trusted")
    sets = zip(SETS, meanings, _SET_COLOURS, mixture(state), strict=True)
    return Chart(
        "DST mixture",
        "A sample of the images in the last epoch, by how badly the given label and the model's "
        "own prediction fit them.",
        Axis("Loss of the given label (scaled)", limits=(0, 1)),
        Axis("Loss of the prediction (scaled)", limits=(0, 1)),
        [
            Series(f"{name}: {means}", colour, points, dot=3.5)
            for name, means, colour, points in sets
        ],
    )


def _known_labels(state: RunState) -> Chart:
    history, colours = metrics(state).points, {"precision": AMBER, "accuracy": BLUE}
    series = [Series(METRICS[key], colours[key], history[key]) for key in METRICS if key in history]
    return Chart(
        "Against known labels",
        "Measured after each epoch. The known labels play no part in training.",
        _EPOCH,
        _share("Share"),
        series,
    )
