"""On data whose wrong labels plain training learns by heart, robust methods stay right."""

import pytest

import o2utui

# A head that can fit every label, and the time to do so.
MEMORISING = {
    "checks": False,
    "model.hidden": 64,
    "optimiser.min_steps": 4,
    "train": {"epochs": 30, "rate": 0.007},
    "o2u.cycles": 3,
    "dst": {"epochs": 30, "warmup": 4},
}


@pytest.fixture
def outcome(blobs):
    """Test accuracy and the flags' precision, with 40% of the labels wrong."""

    def run(method):
        train, test = (blobs([100] * 4, seed, width=64, spread=1.5) for seed in (0, 1))
        options = {"noise": "sym:0.4", "remove": 0.4, "seed": 1, "settings": MEMORISING}
        summary = o2utui.train(*train, test=test, method=method, **options).summary
        return summary["test_accuracy"], summary["precision_at_k"]

    return run


def test_plain_training_learns_the_wrong_labels(outcome):
    accuracy, precision = outcome("ce")
    assert 0.5 < accuracy < 0.82 and precision < 0.8


# Bootstrapping and CurriculumNet do no better than `ce` here; the constant rate is a control.
@pytest.mark.parametrize(
    "method", ["auto", "o2u", "dst", "coteaching", "coteaching-plus", "dividemix"]
)
def test_a_robust_method_does_not(outcome, method):
    accuracy, precision = outcome(method)
    assert accuracy > 0.87 and precision > 0.82
