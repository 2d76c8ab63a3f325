"""How well a ranking and its flags find the labels known to be wrong."""

import numpy as np


def precision_at(score: np.ndarray, wrong: np.ndarray, k: int) -> float:
    return float(wrong[np.argsort(-score, kind="stable")[: max(k, 1)]].mean())


def f1(flagged: np.ndarray, wrong: np.ndarray) -> float:
    return float(2 * (flagged & wrong).sum() / max(flagged.sum() + wrong.sum(), 1))


def precision_recall(score: np.ndarray, wrong: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Precision and recall after each place in the ranking."""
    found = np.cumsum(wrong[np.argsort(-score, kind="stable")])
    return found / np.arange(1, len(found) + 1), found / max(found[-1], 1)


def detection_metrics(
    score: np.ndarray, flagged: np.ndarray, wrong: np.ndarray
) -> dict[str, float]:
    precision, recall = precision_recall(score, wrong)
    return {
        "wrong": int(wrong.sum()),
        "precision_at_k": precision_at(score, wrong, int(wrong.sum())),
        "precision_top10": precision_at(score, wrong, round(len(score) / 10)),
        "average_precision": float(precision @ np.diff(recall, prepend=0)),
        "f1": f1(flagged, wrong),
    }
