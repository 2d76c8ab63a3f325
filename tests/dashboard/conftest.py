import json
import random
import time

import numpy as np
import pytest

from o2utui.runs.folder import RunFolder

CLASSES = ["cat", "dog", "[red]fox\x1b[2J"]
TOP = [
    ["a/[bold]1.jpg", "cat", "dog", 0.99],
    ["l'été 🙃.jpg", CLASSES[2], "cat", 0.9],
    *([f"photos/{n}.jpg", "dog", "cat", 0.8 - n / 100] for n in range(28)),
]
PAIRS = [["dog", "cat", 28], ["cat", "dog", 1], [CLASSES[2], "cat", 1]]
COUNTS = {"samples": 1200, "unlabelled": 7, "skipped": 3, "classes": CLASSES}


@pytest.fixture
def new_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = {"command": "scan", "source": None, "settings": {}}
    return lambda name: RunFolder.create(None, name, config | {"name": name})


@pytest.fixture
def run(new_run):
    return new_run("pets")


@pytest.fixture
def append():
    def append(run, *events):
        with run.events_path.open("a") as log:
            log.writelines(json.dumps({"time": time.time()} | event) + "\n" for event in events)

    return append


@pytest.fixture
def story():
    """The events of a default scan, up to the first step of `until` or to the end."""

    def story(until=None, truth=False):
        events = list(_events(truth))
        stop = next((n for n, e in enumerate(events) if until and e.get("phase") == until), None)
        return events if stop is None else events[: stop + 1]

    return story


@pytest.fixture
def finished(run, story, append):
    append(run, *story(truth=True))
    run.update_summary(
        **COUNTS, flagged=30, seconds=75, top=TOP, pairs=PAIRS, notes=["Merged Cat into cat."]
    )
    return run


@pytest.fixture
def embeddings(tmp_path):
    labels = np.arange(600) % 3
    points = np.random.default_rng(0).normal(size=(600, 16)) + 3 * np.eye(16)[labels]
    np.savez(tmp_path / "points.npz", embeddings=points.astype(np.float32), labels=labels)
    return tmp_path / "points.npz"


def _events(truth):
    draw = random.Random(0).random
    rates = {
        "pretrain": [0.001] * 2,
        "cycles": [0.01, 0.007, 0.004, 0.001] * 3,
        "warm-up": [0.02],
        "dst": [0.02] * 4 + [0.004] * 2,
    }
    phases = ["embed", "checks", *rates, "evidence"]
    names = ["clean", "noisy 0-20%", "noisy 20-40%"] if truth else ["the rest", "top 0-5%"]
    yield {"type": "start", "device": "cuda, bfloat16"}
    yield {"type": "data", **COUNTS, "notes": ["Merged Cat into cat."]}
    yield {"type": "plan", "phases": phases, "rates": rates}
    for place, phase in enumerate(phases):
        length = len(rates.get(phase, [0]))
        for epoch in range(length):
            done = (epoch + 0.5) / length
            at = {"phase": phase, "epoch": epoch}
            yield {
                "type": "step",
                "phase": phase,
                "done": done,
                "progress": (place + done) / len(phases),
                "speed": 1234.0,
                "seconds_left": 95.0,
                "gpu": {"use": 0.87, "memory": 3 * 2**30, "total": 24 * 2**30},
            }
            if phase == "dst":
                yield {
                    "type": "division",
                    **at,
                    "counts": [[900 + epoch, 200, 100 - epoch], [880, 210, 110]],
                    "scatter": [[round(draw(), 3), round(draw(), 3), n % 3] for n in range(30)],
                } | ({"states": [870, 40, 205, 25, 60]} if truth else {})
            if phase in rates:
                event = {"type": "epoch", **at, "loss": 1 / (epoch + 1)}
                if phase == "cycles":
                    event["groups"] = {name: 1 + n + draw() / 2 for n, name in enumerate(names)}
                yield event | ({"precision": 0.875, "accuracy": 0.912} if truth else {})
        if phase == "cycles":
            yield {"type": "suspects", "top": TOP, "pairs": PAIRS}
            yield {"type": "note", "text": "The class fox is small."}
    yield {"type": "end", "status": "done"}
