"""From a scan to a classifier, and how it does on the test set."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from o2utui.core.dataset import SMALL_CLASS
from o2utui.core.engine.learner import Learner
from o2utui.core.engine.trainer import Trainer
from o2utui.core.methods import METHODS
from o2utui.core.methods.base import train_one
from o2utui.core.scan import Case, Scan, test_samples


def train(case: Case, scan: Scan) -> list[Learner]:
    trainer, ranking, trained = scan.trainer, scan.ranking, case.labels.trained
    if (retrain := METHODS[case.settings.method].retrain) is None:
        return scan.networks
    labels, beliefs = case.labels.training[trained], scan.beliefs.take(trained)
    # A reviewer's new label is flagged in the ranking, but is no longer in doubt.
    flagged = ranking.flagged[trained] & (labels == ranking.given[trained])
    too_small = np.bincount(labels)[labels, None] < SMALL_CLASS
    probabilities = np.where(
        too_small, beliefs.candidates == labels[:, None], beliefs.probabilities
    )
    beliefs = replace(beliefs, probabilities=probabilities)
    return retrain(trainer, torch.tensor(flagged, device=trainer.device), beliefs)


def evaluate(case: Case, trainer: Trainer, networks: list[Learner]) -> dict[str, Any]:
    """Accuracy overall and by class; nothing without a test set."""
    if (test := test_samples(case)) is None:
        return {}
    labels, classes = test.labels.cpu().numpy(), case.inputs.classes

    def right(networks: list[Learner]) -> np.ndarray:
        return trainer.predictions(networks, test).cpu().numpy() == labels

    robust = right(networks)
    sizes, hits = np.bincount(labels), np.bincount(labels, robust)
    results = {
        "test_accuracy": float(robust.mean()),
        "class_accuracy": {classes[i]: hits[i] / sizes[i] for i in np.flatnonzero(sizes)},
    }
    if case.settings.compare:
        results["comparison"] = compare(right(train_one(trainer, "plain").networks), robust)
    return results


def compare(plain: np.ndarray, robust: np.ndarray) -> dict[str, Any]:
    """A paired 95% interval (Agresti and Min) on the gain, from [n] whether each was right."""
    gained, lost = (robust & ~plain).sum() + 0.5, (plain & ~robust).sum() + 0.5
    count = len(plain) + 2
    centre = (gained - lost) / count
    margin = 1.96 * math.sqrt(gained + lost - (gained - lost) ** 2 / count) / count
    low, high = float(centre - margin), float(centre + margin)
    better = "robust" if low > 0 else "plain" if high < 0 else None
    return {
        "plain": float(plain.mean()),
        "robust": float(robust.mean()),
        "difference": float(robust.mean() - plain.mean()),
        "low": low,
        "high": high,
        "verdict": f"{better} training is better" if better else "no measurable gain",
    }
