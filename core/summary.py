"""The counts that every surface shows."""

from typing import Any

from o2utui.core.data.dataset import UNLABELLED
from o2utui.core.metrics import detection_metrics
from o2utui.core.ranking import Ranking


def summarise(ranking: Ranking) -> dict[str, Any]:
    suspects = ranking.suspects()
    summary = {
        "samples": int(ranking.labelled.sum()),
        "classes": ranking.classes,
        "unlabelled": int((~ranking.labelled).sum()),
        "flagged": int(ranking.flagged.sum()),
        "top": suspects["top"],
        "pairs": suspects["pairs"],
    }
    if ranking.truth is not None:
        known = ranking.labelled & (ranking.truth != UNLABELLED)
        if known.any():
            wrong = (ranking.given != ranking.truth)[known]
            summary |= detection_metrics(ranking.score[known], ranking.flagged[known], wrong)
    return summary
