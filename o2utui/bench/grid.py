"""Running a suite. Each cell is an ordinary run, so it can be watched and resumed."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import asdict
from itertools import product
from pathlib import Path
from typing import Any

from o2utui.bench.suites import Suite
from o2utui.core.dataset import UNLABELLED, Dataset, split_digests
from o2utui.core.errors import UserError
from o2utui.core.noise import inject_noise, parse_noise
from o2utui.core.settings import Settings
from o2utui.data.origin import Source
from o2utui.runs.folder import RunFolder, is_run
from o2utui.runs.presets import flatten, resolve
from o2utui.runs.spec import Command, RunSpec
from o2utui.runs.state import glance
from o2utui.worker import execute

Results = dict[tuple[str, str], list[float]]  # a value for each seed, by row and noise


def run_grid(
    suite: Suite,
    dataset: Dataset,
    source: Source,
    *,
    preset: str,
    overrides: dict[str, Any],
    seeds: int,
    folder: Path,
    announce: Callable[[str], None],
) -> Results:
    command: Command = "train" if suite.metric.endswith("accuracy") else "scan"
    if command == "train" and len(dataset.splits) == 1:
        raise UserError(f"{suite.metric} needs a test set: add --test DATA.")
    if command == "scan" and "none" in suite.noise and dataset.train.truth is None:
        raise UserError(f"{suite.metric} needs known errors: add --noise or --truth-column.")
    # Every cell is checked before the first one runs.
    cells = {
        (row, noise, seed): _settings(
            dataset, preset, dict(flatten(changes)) | overrides, noise, seed
        )
        for seed, (row, changes), noise in product(range(seeds), suite.rows.items(), suite.noise)
    }
    results: Results = {}
    content = _fingerprint(dataset)
    for number, ((row, noise, seed), settings) in enumerate(cells.items(), start=1):
        spec = RunSpec(command, source, settings)
        identity = json.dumps([command, content, asdict(settings)], sort_keys=True)
        path = folder / f"{settings.method}-{hashlib.sha256(identity.encode()).hexdigest()[:10]}"
        run = RunFolder.open(path) if is_run(path) else spec.create_run(path)
        if not (run.events_path.exists() and glance(run).status == "done"):
            announce(f"{number}/{len(cells)}: {row}, {noise}, seed {seed}")
            execute(spec, run, dataset=dataset)
            run.model_path.unlink(missing_ok=True)  # a grid of them would fill the disk
            run.update_summary(model=False)
        results.setdefault((row, noise), []).append(run.summary[suite.metric])
    return results


def _fingerprint(dataset: Dataset) -> str:
    """A finished cell is reused only for the very same images and labels."""
    digest = hashlib.sha256()
    for split in dataset.splits.values():
        for array in (split_digests(split, range(len(split.ids))), split.labels, split.truth):
            digest.update(b"" if array is None else array.tobytes())
    return digest.hexdigest()


def _settings(
    dataset: Dataset, preset: str, changes: dict[str, Any], noise: str, seed: int
) -> Settings:
    """The papers' conditions: all but `auto` are told the noise rate."""
    conditions: dict[str, Any] = {"seed": seed, "checks": False, "noise": None}
    labels, truth = dataset.train.labels, dataset.train.truth
    if noise != "none":
        conditions["noise"] = noise
        if noise.startswith(("asym", "pair")) and changes.get("method") != "auto":
            conditions["dst.confidence_penalty"] = True
        truth = labels if truth is None else truth
        labels = inject_noise(labels, dataset.classes, noise, seed)
    if truth is not None and changes.get("method") != "auto":
        known = (labels != UNLABELLED) & (truth != UNLABELLED)
        conditions["remove"] = float((labels != truth)[known].mean())
    if changes.get("method") == "dividemix" and noise != "none":
        conditions["dst.unlabelled_weight"] = _dividemix_weight(noise, len(dataset.classes))
    return resolve(preset, conditions | changes)


def _dividemix_weight(noise: str, classes: int) -> float:
    """Its paper tunes this to each setting, and the wrong one costs it several points."""
    kind, rate = parse_noise(noise)
    light, heavy = (0, 25) if classes < 100 else (25, 150)
    return light if rate <= 0.2 or kind in ("asym", "pair") else heavy
