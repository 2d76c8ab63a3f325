"""Steps replayed as a CUDA graph train as eager ones do."""

import numpy as np
import pytest
import torch

import o2utui

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.fixture
def both_ways(monkeypatch):
    """Each epoch's loss and the ranking, first without graphs and then with them."""
    replays, replay = [], torch.cuda.CUDAGraph.replay

    def counted(graph):
        replays.append(None)
        replay(graph)

    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", counted)

    def run(*data, settings, **options):
        for graphs in (False, True):
            events = []
            # Float16 would switch graphs off, and bfloat16 would blur the comparison.
            fixed = {"checks": False, "model.precision": "float32", "model.cuda_graphs": graphs}
            result = o2utui.train(
                *data, device="cuda", settings=settings | fixed, on_event=events.append, **options
            )
            losses = [event["loss"] for event in events if event["type"] == "epoch"]
            assert len(replays) > len(losses) if graphs else not replays
            yield losses, result.ranking

    return run


@pytest.mark.parametrize("method", ["o2u", "dst", "auto", "coteaching-plus", "dividemix"])
def test_graphs_agree_with_eager_steps_on_embeddings(blobs, both_ways, method):
    # 450 samples make 28 batches of 16 and a remnant, which is not replayed. The rate changes each
    # epoch, and a replay draws the same random numbers as the eager step would.
    (eager_losses, eager), (losses, replayed) = both_ways(
        *blobs(), method=method, noise="sym:0.2", remove=0.2, settings={"train.epochs": 4}
    )
    assert losses == pytest.approx(eager_losses, abs=2e-3)
    assert replayed.score == pytest.approx(eager.score, abs=0.02 * eager.score.std())
    assert (replayed.flagged == eager.flagged).mean() > 0.99


def test_graphs_agree_with_eager_steps_on_augmented_pixels(pictures, both_ways):
    # Convolutions are not deterministic, so the run is short and slow, and the bounds are wide.
    settings = {"train.epochs": 3, "train.batch": 8, "train.rate": 1e-3}
    (eager_losses, eager), (losses, replayed) = both_ways(
        pictures, preset="cnn", method="ce", remove=0.05, settings=settings
    )
    assert losses == pytest.approx(eager_losses, rel=0.05)
    assert np.corrcoef(replayed.score, eager.score)[0, 1] > 0.98
