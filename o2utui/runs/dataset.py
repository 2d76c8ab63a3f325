"""Finding a run's dataset again, which may have changed or moved since the scan."""

import os
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from o2utui.core.data import Dataset, Source, locate, read_dataset, split_digests
from o2utui.core.data.named import NAMES
from o2utui.core.errors import UserError
from o2utui.core.ranking import Ranking
from o2utui.runs.folder import Run

GONE = -1


def open_dataset(
    run: Run, moved_to: str | Path | None = None, ranking: Ranking | None = None
) -> tuple[Dataset, np.ndarray]:
    """The dataset as it is now, and each ranking entry's row in its train split, or GONE.

    Rows are matched by id alone. Ask `unchanged` before trusting that one is the same image.
    Pass the run's `ranking` if it is already loaded.
    """
    ranking = ranking or run.read_ranking()
    source = present_source(run, moved_to)
    dataset = read_dataset(source)
    rows = _rows_by_id(ranking.ids, dataset.train.ids)
    if (rows == GONE).all():
        raise UserError(
            f"{source.path} holds none of the images that {run.path} ranked, such as "
            f"{ranking.ids[0]!r}. Name the scanned dataset with --data, or scan again."
        )
    return dataset, rows


def present_source(run: Run, moved_to: str | Path | None = None) -> Source:
    """Without its separate test set, which review and export have no use for."""
    source = replace(run.source, test=None)
    if moved_to is not None:
        return replace(source, path=locate(str(moved_to)))
    if source.path not in NAMES and not os.path.exists(source.path):
        raise UserError(f"The dataset is no longer at {source.path}. Say where it is with --data.")
    return source


def unchanged(
    dataset: Dataset, ranking: Ranking, rows: np.ndarray, entries: np.ndarray
) -> np.ndarray:
    """For each of these ranking entries, whether its row still holds the very same content."""
    same = rows[entries] != GONE
    present = entries[same]
    digests = split_digests(dataset.train, rows[present])
    same[same] = (digests == ranking.digests[present]).all(axis=1)
    return same


def _rows_by_id(wanted: list[str], present: list[str]) -> np.ndarray:
    if wanted == present:
        return np.arange(len(wanted))
    rows = dict(zip(present, range(len(present)), strict=True))
    if len(rows) == len(present):
        return np.array([rows.get(name, GONE) for name in wanted], np.int64)
    # A path listed twice: its first entry gets its first row, and so on.
    waiting = defaultdict(list)
    for row in reversed(range(len(present))):
        waiting[present[row]].append(row)
    return np.array([waiting[name].pop() if waiting[name] else GONE for name in wanted], np.int64)
