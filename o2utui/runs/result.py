"""What a scan or a training gives back."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from o2utui.core.ranking import Ranking
from o2utui.findings.finding import Finding

if TYPE_CHECKING:
    from o2utui.core.models.classifier import Classifier


@dataclass(frozen=True)
class Result:
    ranking: Ranking
    summary: dict[str, Any]  # what `--json` prints
    skipped: list[tuple[str, str]]  # id, reason
    findings: list[Finding] | None  # None where the checks did not run
    model: "Classifier | None"  # from `train` only
    held_out: dict[str, Ranking] = field(default_factory=dict)  # "val" and "test", if it has them
    run: Path | None = None
