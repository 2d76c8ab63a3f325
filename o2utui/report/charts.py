"""The run's charts. Each is left out where the run has nothing for it."""

from collections import defaultdict
from itertools import accumulate, cycle

import numpy as np

from o2utui.core.dataset import UNLABELLED
from o2utui.core.events import SETS
from o2utui.core.metrics import precision_recall
from o2utui.core.ranking import Ranking
from o2utui.report.plot import AMBER, BLUE, GREEN, PINK, RED, SKY, Axis, Chart, Series
from o2utui.runs.state import RunState

_EPOCH = Axis("Epoch", whole=True)
_SET_COLOURS = (GREEN, RED, AMBER)
_SOUND_GROUPS = ("clean", "the rest", "all images")
_CURVE_POINTS = 600


def charts(state: RunState, ranking: Ranking) -> list[Chart]:
    rates = state.plan["rates"] if state.plan else {}
    rates = {phase: each for phase, each in rates.items() if each}
    starts = dict(zip(rates, accumulate(map(len, rates.values()), initial=0), strict=False))
    every = (
        _precision_recall(ranking),
        _learning_rate(rates, starts),
        _losses(state, starts),
        _mixture(state),
        _known_labels(state, starts),
    )
    return [chart for chart in every if any(len(series.finite) for series in chart.series)]


def _share(title: str) -> Axis:
    return Axis(title, "{:.0%}", (0, 1))


def _dividers(starts: dict[str, int]) -> list[tuple[float, str]]:
    return [(start, phase) for phase, start in starts.items()]


def _precision_recall(ranking: Ranking) -> Chart:
    series = []
    if ranking.truth is not None:
        known = ranking.labelled & (ranking.truth != UNLABELLED)
        wrong, flagged = (ranking.given != ranking.truth)[known], ranking.flagged[known]
        if wrong.any():
            precision, recall = precision_recall(ranking.score[known], wrong)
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


def _learning_rate(rates: dict[str, list[float]], starts: dict[str, int]) -> Chart:
    each = [rate for phase in rates.values() for rate in phase]
    stairs = [(epoch + end, rate) for epoch, rate in enumerate(each) for end in (0, 1)]
    return Chart(
        "Learning rate",
        "Each jump makes the model forget labels that it had only memorised.",
        _EPOCH,
        Axis("Rate", "{:.3g}"),
        [Series("as planned", BLUE, stairs)],
        _dividers(starts),
    )


def _losses(state: RunState, starts: dict[str, int]) -> Chart:
    grouped = any(epoch.get("groups") for epoch in state.epochs.values())
    history = defaultdict(list)
    for (phase, number), epoch in state.epochs.items():
        losses = epoch.get("groups", {}) if grouped else {"all images": epoch["loss"]}
        for name, loss in losses.items():
            history[name].append((starts.get(phase, 0) + number + 1, loss))
    colours = cycle((RED, AMBER, PINK, BLUE, SKY))
    return Chart(
        "Loss by group" if grouped else "Loss",
        "Wrong labels are learnt last and forgotten first, so their loss stays high."
        if grouped
        else "The mean training loss of each epoch.",
        _EPOCH,
        Axis("Mean loss", "{:.3g}"),
        [
            Series(name, GREEN if name in _SOUND_GROUPS else next(colours), history[name])
            for name in history
        ],
    )


def _mixture(state: RunState) -> Chart:
    points = np.array(state.scatter).reshape(-1, 3)
    names = ("label trusted", "prediction trusted", "neither trusted")
    return Chart(
        "DST mixture",
        "A sample of the images in the last epoch, by how badly the given label and the model's "
        "own prediction fit them.",
        Axis("Loss of the given label (scaled)", limits=(0, 1)),
        Axis("Loss of the prediction (scaled)", limits=(0, 1)),
        [
            Series(f"{name}: {meaning}", colour, points[points[:, 2] == index, :2], dot=3.5)
            for index, (name, meaning, colour) in enumerate(
                zip(SETS, names, _SET_COLOURS, strict=True)
            )
        ],
    )


def _known_labels(state: RunState, starts: dict[str, int]) -> Chart:
    series = []
    for key, name, colour in (
        ("precision", "precision at k", AMBER),
        ("accuracy", "test accuracy", BLUE),
    ):
        points = [
            (starts.get(phase, 0) + number + 1, dict(epoch)[key])
            for (phase, number), epoch in state.epochs.items()
            if key in epoch
        ]
        if points:
            series.append(Series(name, colour, np.array(points)))
    return Chart(
        "Against known labels",
        "Measured after each epoch. The known labels play no part in training.",
        _EPOCH,
        _share("Share"),
        series,
    )
