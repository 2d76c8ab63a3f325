"""The search for duplicates, leaks and outliers, as a resumable phase that may fail by itself."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch.nn.functional import adaptive_avg_pool2d

from o2utui.core.dataset import Split
from o2utui.core.engine.runtime import Runtime
from o2utui.core.errors import Stopped
from o2utui.core.inputs.embeddings import Parts
from o2utui.core.inputs.loading import Inputs, Loaded
from o2utui.findings.finding import Finding
from o2utui.findings.search import Findings, search


def run_search(inputs: Inputs, runtime: Runtime, wanted: bool) -> Findings:
    identical = np.unique(inputs.train.digests.view("V16"), return_inverse=True)[1].ravel()
    if not wanted:
        return Findings(identical)
    runtime.begin("checks")
    saved = runtime.hardware.once(
        lambda: runtime.checkpoints.load("checks") or _search(inputs, runtime)
    )
    if "error" in saved:
        return Findings(identical, error=saved["error"])
    return Findings(saved["groups"].numpy(), [Finding(*row) for row in saved["findings"]])


def _search(inputs: Inputs, runtime: Runtime) -> dict[str, Any]:
    train, *held_out = (_searchable(loaded, inputs.parts) for loaded in inputs.splits.values())
    try:
        found = search(train, held_out, runtime.advance)
    except (Stopped, OSError):
        raise
    except Exception as error:  # the ranking is still worth having; the summary reports this
        return {"error": f"{type(error).__name__}: {error}"}
    rows = [(str(kind), str(a), str(b), float(score)) for kind, a, b, score in found.rows or ()]
    saved = {"groups": torch.from_numpy(found.groups), "findings": rows}
    runtime.checkpoints.save("checks", saved)
    return saved


def _searchable(loaded: Loaded, parts: Parts) -> Split:
    """The split with vectors to find copies by: its embeddings, or else 8 px thumbnails."""
    if loaded.pixels is None:
        assert loaded.split.embeddings is not None
        return replace(loaded.split, embeddings=loaded.split.embeddings[:, : parts[0][0]])
    batches = loaded.pixels.permute(0, 3, 1, 2).split(256)
    small = torch.cat([adaptive_avg_pool2d(part.float(), 8).flatten(1) for part in batches])
    small = (small - small.mean(1, keepdim=True)) / (small.std(1, keepdim=True) + 1)
    return replace(loaded.split, embeddings=small.numpy()[loaded.rows])
