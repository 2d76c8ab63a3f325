"""The search for duplicates, leaks and outliers, as a resumable phase that may fail by itself."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from o2utui.core.errors import Stopped
from o2utui.core.findings import check
from o2utui.core.inputs import Inputs
from o2utui.core.ranking import Finding
from o2utui.core.session import Session


@dataclass(frozen=True)
class Checked:
    groups: np.ndarray  # copies of one image share a number
    findings: list[Finding] | None = None  # None where the search did not run, or failed
    error: str | None = None


def run_checks(inputs: Inputs, session: Session, wanted: bool) -> Checked:
    identical = np.unique(inputs.train.digests.view("V16"), return_inverse=True)[1].ravel()
    if not wanted:
        return Checked(identical)
    session.begin("checks")
    saved = session.hardware.once(
        lambda: session.checkpoints.load("checks") or _search(inputs, session)
    )
    if "error" in saved:
        return Checked(identical, error=saved["error"])
    return Checked(saved["groups"].numpy(), [Finding(*row) for row in saved["findings"]])


def _search(inputs: Inputs, session: Session) -> dict[str, Any]:
    train, *held_out = (inputs.searchable(name) for name in inputs.splits)
    try:
        found = check(train, held_out, session.advance)
    except (Stopped, OSError):
        raise
    except Exception as error:  # the ranking is still worth having; the summary reports this
        return {"error": f"{type(error).__name__}: {error}"}
    rows = [(str(kind), str(a), str(b), float(score)) for kind, a, b, score in found.findings]
    saved = {"groups": torch.from_numpy(found.groups), "findings": rows}
    session.checkpoints.save("checks", saved)
    return saved
