"""No attribute leads from what a method is given to true labels or to test data."""

from collections import deque
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from types import ModuleType

import numpy as np
import pytest
import torch

import o2utui
from o2utui.core.engine.monitor import Monitor
from o2utui.core.methods import METHODS

# An array with as many rows as a split is taken for part of it.
TRAIN, VAL, TEST = 60, 39, 51


def reachable(root):
    """Each object with a path to it. Modules, classes and closure cells are not entered."""
    seen, queue = {}, deque([("arguments", root)])
    while queue:
        path, thing = queue.popleft()
        if id(thing) in seen or isinstance(thing, type | ModuleType):
            continue
        seen[id(thing)] = thing  # held, so that its id is not used again
        yield path, thing
        parts = dict(getattr(thing, "__dict__", {}))
        slots = [name for kind in type(thing).__mro__ for name in vars(kind).get("__slots__", ())]
        names = ["__self__", "__func__", "__defaults__", "__kwdefaults__", *slots]
        if isinstance(thing, partial):
            names += ["func", "args", "keywords"]
        elif isinstance(thing, np.ndarray | torch.Tensor):
            names += ["base", "_base"]  # the whole of which it is a view
        parts |= {name: getattr(thing, name) for name in names if hasattr(thing, name)}
        queue.extend((f"{path}.{name}", part) for name, part in parts.items())
        if isinstance(thing, Mapping):
            queue.extend((f"{path}[{key!r}]", value) for key, value in thing.items())
        elif isinstance(thing, list | tuple | set | frozenset | deque):
            queue.extend((f"{path}[{place}]", item) for place, item in enumerate(thing))


def secrets(things, truth, given):
    """By kind, the path to something that a method might cheat with."""
    found = {}
    for path, thing in things:
        if isinstance(thing, Monitor):
            found.setdefault("monitor", path)
        elif isinstance(thing, np.ndarray | torch.Tensor) and thing.ndim:
            if thing.ndim == 1 and thing.tolist() in (truth.tolist(), (truth != given).tolist()):
                found.setdefault("truth", path)
            elif len(thing) in (VAL, TEST):
                found.setdefault("val" if len(thing) == VAL else "test", path)
    return found


@pytest.fixture
def search(blobs, tmp_path, monkeypatch):
    """Trains with every split and known truth, and searches all that the method is handed."""

    def run(settings=None, pixels=False, **options):
        arrays, found, handed = {}, {}, []
        for seed, (name, count) in enumerate({"train": TRAIN, "val": VAL, "test": TEST}.items()):
            inputs, arrays[f"y_{name}"] = blobs([count // 3] * 3, seed, width=8 * 8 * 3)
            images = (128 + 30 * inputs).clip(0, 255).astype(np.uint8).reshape(-1, 8, 8, 3)
            arrays[f"x_{name}"] = images if pixels else inputs
        np.savez(tmp_path / "data.npz", **arrays)

        def watched(real):
            def call(*arguments):
                handed.append(list(reachable(arguments)))
                outcome = real(*arguments)
                handed.append(list(reachable(arguments)))
                return outcome

            return call

        o2u = METHODS["o2u"]
        spy = replace(o2u, run=watched(o2u.run), retrain=watched(o2u.retrain))
        monkeypatch.setitem(METHODS, "o2u", spy)
        short = {"scale": 0.01, "checks": False}
        if pixels:
            short |= {"model.image_size": 8, "model.padding": 1}
        result = o2utui.train(
            tmp_path / "data.npz",
            preset="cnn" if pixels else "quick",
            method="o2u",
            noise="sym:0.3",
            remove=0.3,
            device="cpu",
            settings=short | (settings or {}),
            **options,
        )
        truth, given = result.ranking.truth, result.ranking.given
        assert len(handed) == 4 and (truth != given).any() and "test_accuracy" in result.summary
        for things in handed:
            found |= secrets(things, truth, given)
        return found

    return run


@pytest.mark.parametrize("pixels", [False, True])
def test_a_method_can_reach_no_truth_and_no_held_out_data(search, pixels):
    assert search(pixels=pixels) == {}


def test_nor_can_it_through_a_run_folder(search, tmp_path):
    assert search(out=tmp_path / "run") == {}


def test_validation_data_is_handed_over_only_to_settle_on(search):
    found = search({"train.settle": 1})
    assert list(found) == ["val"] and ".validation." in found["val"]


@pytest.mark.parametrize(
    "leak",
    [lambda monitor: monitor._end_epoch, lambda monitor: partial(print, {"deep": [monitor]})],
    ids=["bound method", "partial and containers"],
)
def test_the_search_finds_a_leak(search, monkeypatch, leak):
    window = Monitor.window

    def leaky(monitor):
        show = window(monitor)
        show.extra = leak(monitor)
        return show

    monkeypatch.setattr(Monitor, "window", leaky)
    assert set(search()) == {"monitor", "truth", "test"}
