"""Run folders of earlier formats, brought up to date as they are read."""

from typing import Any

import numpy as np

from o2utui.core.dataset import UNLABELLED

FORMAT = 2


def upgraded(config: dict[str, Any]) -> dict[str, Any]:
    if config["format"] == 1:
        _from_format_1(config["settings"])
    config["format"] = max(config["format"], FORMAT)
    return config


def upgraded_ranking(stored: dict[str, Any]) -> dict[str, Any]:
    """Before format 2 there was no calibrated probability."""
    doubt = np.where(stored["given"] == UNLABELLED, np.nan, 1 - stored["given_confidence"])
    return {"wrong_probability": doubt} | stored


def upgraded_summary(summary: dict[str, Any]) -> dict[str, Any]:
    """Nor was the evidence weighed."""
    return summary | {"evidence": summary.get("evidence")} if "flagged" in summary else summary


def _from_format_1(settings: dict[str, Any]) -> None:
    settings.get("model", {})["depths"] = False  # its checkpoints and model have none
    dst = settings.get("dst", {})
    dst.pop("settle", None)
    for stage in (settings.get("train", {}), settings.get("o2u", {}).get("pretrain", {}), dst):
        if stage.get("schedule") == "linear-tail":
            stage["schedule"] = "cosine"
