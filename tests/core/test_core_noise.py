import numpy as np
import pytest

from o2utui.core.errors import UserError
from o2utui.core.metrics import detection_metrics
from o2utui.core.noise import inject_noise
from o2utui.core.train import compare

CIFAR10 = ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]


def transitions(noise, classes=CIFAR10):
    count = len(classes)
    truth = np.repeat(np.arange(count), 200_000 // count)
    given = inject_noise(truth, classes, noise, seed=0)
    return (
        np.bincount(truth * count + given, minlength=count**2).reshape(count, count)
        * count
        / len(truth)
    )


def test_symmetric_noise():
    assert transitions("sym:0.45") == pytest.approx(0.05 + 0.5 * np.eye(10), abs=0.012)
    assert transitions("sym-all:0.5") == pytest.approx(0.05 + 0.5 * np.eye(10), abs=0.012)


def test_pair_noise():
    assert transitions("pair:0.1") == pytest.approx(
        0.9 * np.eye(10) + 0.1 * np.roll(np.eye(10), 1, 1), abs=0.01
    )


@pytest.mark.parametrize("classes", [CIFAR10, CIFAR10[::-1]])
def test_asymmetric_noise_goes_by_name(classes):
    expected = np.eye(10)
    for pair in ("truck automobile", "bird airplane", "deer horse", "cat dog", "dog cat"):
        true, given = map(classes.index, pair.split())
        expected[true, [true, given]] = 0.6, 0.4
    assert transitions("asym:0.4", classes) == pytest.approx(expected, abs=0.012)


def test_asymmetric_noise_stays_in_the_superclass():
    matrix = transitions("asym:0.4", ["apple", *(f"b{number:02}" for number in range(98)), "worm"])
    assert matrix[[4, 30, 55, 72, 95], [30, 55, 72, 95, 4]] == pytest.approx(0.4, abs=0.04)
    assert (np.count_nonzero(matrix, 1) == 2).all()


@pytest.mark.parametrize("noise", ["asym:0.4", "sym", "sym:20", "flip:0.1"])
def test_bad_noise_is_refused(noise):
    with pytest.raises(UserError):
        inject_noise(np.array([0, 1]), ["a", "b"], noise, 0)


def test_the_unlabelled_stay_so():
    assert inject_noise(np.array([-1, 0, 1]), ["a", "b"], "sym:1", 0).tolist() == [-1, 1, 0]


def test_detection_metrics():
    score, wrong = np.arange(10.0, 0, -1), np.isin(np.arange(10), [0, 2, 5])
    assert detection_metrics(score, score > 8, wrong) == pytest.approx(
        {
            "wrong": 3,
            "precision_at_k": 2 / 3,
            "precision_top10": 1,
            "average_precision": (1 + 2 / 3 + 3 / 6) / 3,
            "f1": 2 / 5,
        }
    )


def test_comparison_claims_only_what_the_interval_shows():
    plain = np.arange(1000) < 800
    assert compare(plain, np.arange(1000) < 802)["verdict"] == "no measurable gain"
    clear = compare(plain, np.arange(1000) < 900)
    assert clear["verdict"] == "robust training is better"
    assert (clear["low"], clear["high"]) == pytest.approx((0.081, 0.119), abs=0.001)
    assert compare(plain, np.arange(1000) < 700)["verdict"] == "plain training is better"
