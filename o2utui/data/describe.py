"""A dataset in plain data, for `scan --dry-run`."""

from typing import Any

import numpy as np

from o2utui.core.dataset import UNLABELLED
from o2utui.data.groups import group_sizes
from o2utui.data.origin import SourcedDataset


def describe(dataset: SourcedDataset) -> dict[str, Any]:
    """The keys that a scan's summary also has mean the same, before any image is decoded."""
    sizes = {
        name: np.bincount(split.labels[split.labels != UNLABELLED], minlength=len(dataset.classes))
        for name, split in dataset.splits.items()
    }
    origin, labelled = dataset.origin, int(sizes["train"].sum())
    groups = dataset.train.groups
    return {
        "name": dataset.name,
        "form": origin.form if origin else "arrays",
        "holds": "images" if dataset.train.embeddings is None else "embeddings",
        "path_column": origin and origin.path_column,
        "label_column": origin and origin.label_column,
        "samples": labelled,
        "classes": dataset.classes,
        "unlabelled": len(dataset.train.ids) - labelled,
        "skipped": len(dataset.skipped),
        "groups": None if groups is None else len(group_sizes(groups)),
        "splits": {name: int(counts.sum()) for name, counts in sizes.items()},
        "class_sizes": {
            name: dict(zip(dataset.classes, counts.tolist(), strict=True))
            for name, counts in sizes.items()
        },
        "skipped_ids": [{"id": name, "reason": reason} for name, reason in dataset.skipped],
        "notes": dataset.notes,
    }
