"""People err on the hard images, and a fitted noise model mistakes that for its own doubt.

The sign is plain on easy images: a person's wrong label is a class that the image somewhat
resembles, and a random one is not. Where it shows, the classifier is trusted beyond its fit.
"""

import numpy as np

_SHARP_WEIGHTS = np.array([5.0, 2.3, 0.7])
_LEAST_TRUST = 0.18


def sharpened(weights: np.ndarray, resemblance: float, explained: float) -> np.ndarray:
    """`explained` is the share of disagreements that the fitted model already calls errors.

    On clean labels it is near 0, and resemblance there comes from the classifier's own mistakes.
    """
    evidence = np.interp(resemblance, (0.502, 0.517), (0, 1)) * np.interp(
        explained, (0.1, 0.3), (0, 1)
    )
    trust = _LEAST_TRUST + (1 - _LEAST_TRUST) * evidence
    return (1 - trust) * weights + trust * _SHARP_WEIGHTS


def resemblance(
    fine: np.ndarray, coarse: np.ndarray, given: np.ndarray, wrong: np.ndarray
) -> float:
    """How much the easy images with a wrong label resemble that label: 0.5 is chance.

    It is their mean percentile for it among the easy images of the same predicted class, less 1.5
    standard errors. `fine` and `coarse` are [n, C] scores; `wrong` is the chance that a label is.
    """
    second, first = np.partition(fine, -2, axis=1)[:, -2:].T
    easy = np.flatnonzero(first - second > np.median(first - second))
    predicted = fine[easy].argmax(1)
    total, weight = 0.5, 1.0
    for label in np.unique(predicted):
        peers = easy[predicted == label]
        odd = peers[given[peers] != label]
        below = (coarse[np.ix_(peers, given[odd])] < coarse[odd, given[odd]]).sum(0)
        total += wrong[odd] @ ((below + 0.5) / len(peers))
        weight += wrong[odd].sum()
    return float(total / weight - 1.5 * np.sqrt(1 / 12 / weight))
