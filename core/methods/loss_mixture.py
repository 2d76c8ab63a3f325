"""DST's three-state Gaussian mixture over each sample's two losses."""

import warnings
from itertools import permutations
from typing import Any

import numpy as np

# Correctly labelled, correctly predicted, wrong: the order of events.SETS.
INITIAL_MEANS = np.array([[0, 0], [1, 0], [0.5, 0.5]])
COVARIANCE_FLOOR = 5e-4  # where label and prediction agree, the two losses lie on one line
_TOLERANCE = 20


def scale_to_unit(losses: np.ndarray) -> np.ndarray:
    """Min-max, each column on its own. A constant one becomes 0."""
    shifted = losses.astype(np.float64) - losses.min(0)
    return shifted / np.maximum(shifted.max(0), 1e-12)


def fit_mixture(points: np.ndarray, **options: Any) -> Any:
    # Imported here because it takes a second, and only some methods need it.
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return GaussianMixture(reg_covar=COVARIANCE_FLOOR, random_state=0, **options).fit(points)


def three_state_posteriors(
    points: np.ndarray, tolerance: str = "total", most_samples: int | None = None
) -> np.ndarray | None:
    """[N, 3] in the order of INITIAL_MEANS, or None where no mixture can be fitted."""
    sample = points[np.random.default_rng(0).permutation(len(points))[:most_samples]]
    if len(np.unique(sample[:, 0])) < 3:
        return None
    # Given only means, scikit-learn would take the rest from k-means clusters in another order.
    nearest = np.square(sample[:, None] - INITIAL_MEANS).sum(2).argmin(1)
    groups = [sample[nearest == component] for component in range(3)]
    weights = np.array([len(group) / len(sample) if len(group) >= 3 else 0.01 for group in groups])
    covariances = np.array([np.cov((group if len(group) >= 3 else sample).T) for group in groups])
    try:
        mixture = fit_mixture(
            sample,
            n_components=3,
            tol=_TOLERANCE / len(points) if tolerance == "total" else _TOLERANCE,
            means_init=INITIAL_MEANS,
            weights_init=weights / weights.sum(),
            precisions_init=np.linalg.inv(covariances + COVARIANCE_FLOOR * np.eye(2)),
        )
    except ValueError:
        return None
    # Components can trade places during EM.
    identity = min(
        map(list, permutations(range(3))),
        key=lambda order: np.square(mixture.means_[order] - INITIAL_MEANS).sum(),
    )
    return mixture.predict_proba(points)[:, identity]
