"""What a benchmark table is made of, and the papers' figures for the named ones."""

import math
import tomllib
from dataclasses import dataclass
from importlib import resources
from typing import Any

from o2utui.core.errors import UserError

METRICS = (
    "precision_at_k",
    "precision_top10",
    "average_precision",
    "f1",
    "test_accuracy",
    "best_accuracy",
    "last_accuracy",
)
_NETWORKS = {
    "resnet101": "ResNet-101",
    "cnn9": "9-layer CNN",
    "preact_resnet18": "PreAct ResNet-18",
}


@dataclass(frozen=True, kw_only=True)
class Suite:
    name: str
    about: str
    metric: str
    noise: list[str]  # "none" takes the labels as they are
    rows: dict[str, dict[str, Any]]  # settings by row title


@dataclass(frozen=True)
class Published:
    scale: str
    figures: dict[tuple[str, str], float]  # percent, by row and noise


def suites() -> dict[str, Suite]:
    return {name: Suite(name=name, **entries) for name, entries in _read("suites.toml").items()}


def suite_named(name: str) -> Suite:
    if name not in (known := suites()):
        raise UserError(f"There is no suite {name}. There are: {', '.join(known)}.")
    return known[name]


def published(suite: str, dataset: str, backbone: str) -> Published | None:
    """The paper's figures for this dataset and its network nearest to `backbone`, if any."""
    dataset = dataset.lower().replace("cifar-", "cifar")
    if not (networks := _read("published.toml").get(suite, {}).get(dataset)):
        return None
    small = backbone.startswith("o2u_cnn") and "cnn9" in networks
    network = "cnn9" if small else next(iter(networks))
    figures = {
        (row, noise): figure
        for row, values in networks[network].items()
        for noise, figure in zip(suite_named(suite).noise, values, strict=True)
        if not math.isnan(figure)
    }
    return Published(f"{_NETWORKS[network]} from scratch, 50,000 images, full length", figures)


def _read(name: str) -> dict[str, Any]:
    return tomllib.loads(resources.files("o2utui.bench").joinpath(name).read_text("utf-8"))
