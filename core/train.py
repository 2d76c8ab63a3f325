"""From a scan to a classifier, and how it does on the test set."""

import math
from typing import Any

import numpy as np
import torch

from o2utui.core.data.limits import SMALL_CLASS
from o2utui.core.learner import Learner
from o2utui.core.methods import METHODS
from o2utui.core.methods.base import Corrections, train_one
from o2utui.core.scan import Scan


def train(scan: Scan) -> list[Learner]:
    job, ranking, beliefs = scan.job, scan.ranking, scan.beliefs
    if (retrain := METHODS[job.settings.method].retrain) is None:
        return scan.networks
    labels = job.data.labels.cpu().numpy()
    candidates, probabilities = (
        beliefs.candidates[scan.trained],
        beliefs.probabilities[scan.trained],
    )
    # A reviewer's new label is flagged in the ranking, but is no longer in doubt.
    flagged = ranking.flagged[scan.trained] & (labels == ranking.given[scan.trained])
    too_small = np.bincount(labels)[labels, None] < SMALL_CLASS
    probabilities = np.where(too_small, candidates == labels[:, None], probabilities)
    parts = (torch.tensor(x, device=job.device) for x in (flagged, candidates, probabilities))
    return retrain(job, Corrections(*parts))


def evaluate(scan: Scan, networks: list[Learner]) -> dict[str, Any]:
    """Nothing without a test set. Best and Last are reported, and choose nothing."""
    job = scan.job
    if (test := job.monitor.test) is None:
        return {}
    labels, history = test.labels.cpu().numpy(), job.monitor.accuracies
    right = job.predictions(networks, test).cpu().numpy() == labels
    sizes, hits = np.bincount(labels), np.bincount(labels, right)
    results = {
        "test_accuracy": float(right.mean()),
        "class_accuracy": {
            scan.ranking.classes[i]: hits[i] / sizes[i] for i in np.flatnonzero(sizes)
        },
        "best_accuracy": max(history),
        "last_accuracy": float(np.mean(history[-10:])),
    }
    if job.settings.compare:
        plain = job.predictions(train_one(job, "plain").networks, test).cpu().numpy() == labels
        results["comparison"] = compare(plain, right)
    return results


def compare(plain: np.ndarray, robust: np.ndarray) -> dict[str, Any]:
    """Whether each test image was right under either. A paired 95% interval (Agresti and Min)."""
    gained, lost, count = (
        (robust & ~plain).sum() + 0.5,
        (plain & ~robust).sum() + 0.5,
        len(plain) + 2,
    )
    centre = (gained - lost) / count
    margin = 1.96 * math.sqrt(gained + lost - (gained - lost) ** 2 / count) / count
    low, high = float(centre - margin), float(centre + margin)
    return {
        "plain": float(plain.mean()),
        "robust": float(robust.mean()),
        "difference": float(robust.mean() - plain.mean()),
        "low": low,
        "high": high,
        "verdict": "robust training is better"
        if low > 0
        else "plain training is better"
        if high < 0
        else "no measurable gain",
    }
