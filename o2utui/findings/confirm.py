"""Deciding on pixels which candidate pairs are copies."""

import struct
from concurrent.futures import Executor
from functools import lru_cache, partial

import numpy as np

from o2utui.core.dataset import UnreadableImage
from o2utui.core.inputs.cache import Store
from o2utui.findings import pixels
from o2utui.findings.entries import Entries, blocks

_STORE = "comparisons-1"  # a new number whenever `pixels.compare` changes its answers
_RECORD = struct.Struct("<2f")
_BATCH = 32
_MOST_MISMATCH = 0.3
_SURE_MISMATCH = 0.05
_LEAD_OVER_LOOK_ALIKES = 4


class Comparer:
    """Remembers each comparison by the pictures' content, so a second scan decodes nothing."""

    def __init__(self, entries: Entries, pool: Executor) -> None:
        self._entries, self._pool, self._store = entries, pool, Store(_STORE)
        self._thumbnail = lru_cache(2048)(partial(_thumbnail, entries))

    def confirm(self, pairs: np.ndarray, look_alikes: np.ndarray) -> np.ndarray:
        """For each of `pairs` [P, 2], up to 1 for a copy, and otherwise 0.

        Plain or tiny pictures, such as digits, agree by chance. So a pair must agree closely for
        the detail it has, and much better than each half does with its entry in `look_alikes`.
        """
        mismatch, evidence = self._compare(pairs).T
        copy = mismatch < _MOST_MISMATCH * evidence**2
        doubtful = copy & (mismatch >= _SURE_MISMATCH * evidence**2)
        controls = np.stack([pairs[doubtful], look_alikes[doubtful]], axis=-1).reshape(-1, 2)
        chance = self._compare(controls)[:, 0].reshape(-1, 2).min(1)
        copy[doubtful] = mismatch[doubtful] * _LEAD_OVER_LOOK_ALIKES < chance
        return np.where(copy, 1 - mismatch, 0)

    def _compare(self, pairs: np.ndarray) -> np.ndarray:
        wanted = np.unique(pairs).tolist()
        digest = dict(zip(wanted, self._entries.digests(wanted), strict=True))
        keys = [digest[a] + digest[b] for a, b in pairs.tolist()]
        known = dict(self._store.get(keys))
        missing = np.flatnonzero([key not in known for key in keys])
        batches = self._pool.map(self._compare_afresh, blocks(pairs[missing], _BATCH))
        records = (_RECORD.pack(*row) for batch in batches for row in batch)
        fresh = dict(zip((keys[i] for i in missing), records, strict=True))
        self._store.put(fresh.items())
        known |= fresh
        return np.array([_RECORD.unpack(known[key]) for key in keys]).reshape(-1, 2)

    def _compare_afresh(self, pairs: np.ndarray) -> np.ndarray:
        return pixels.compare(*(list(map(self._thumbnail, side)) for side in pairs.T.tolist()))


def _thumbnail(entries: Entries, entry: int) -> pixels.Thumbnail:
    try:
        return pixels.thumbnail(entries, entry)
    except UnreadableImage as error:
        raise UnreadableImage(f"{entries.ids[entry]} can no longer be read: {error}") from error
