"""Run folders of earlier formats, brought up to date as they are read."""

from typing import Any

FORMAT = 2


def upgraded(config: dict[str, Any]) -> dict[str, Any]:
    if config["format"] == 1:
        _from_format_1(config["settings"])
        config["format"] = 2
    return config


def _from_format_1(settings: dict[str, Any]) -> None:
    settings.get("model", {})["depths"] = False  # its checkpoints and model have none
    dst = settings.get("dst", {})
    dst.pop("settle", None)
    for stage in (settings.get("train", {}), settings.get("o2u", {}).get("pretrain", {}), dst):
        if stage.get("schedule") == "linear-tail":
            stage["schedule"] = "cosine"
