"""Content hashes, which tie cached work and verdicts to the very same image."""

import hashlib
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from o2utui.core.dataset import DIGEST_BYTES, digest
from o2utui.core.errors import UserError
from o2utui.core.inputs.cache import Store

_FILES_A_COMMIT = 8192
_FILES_A_TASK = 32


def file_digests(paths: Sequence[str]) -> list[bytes]:
    """A file is read again only if its size or times have changed."""
    digests: list[bytes] = []
    with ThreadPoolExecutor() as pool:
        for start in range(0, len(paths), _FILES_A_COMMIT):
            digests += _remembered(paths[start : start + _FILES_A_COMMIT], pool)
    return digests


def _remembered(paths: Sequence[str], pool: ThreadPoolExecutor) -> list[bytes]:
    keys = [_identity(path) for path in paths]
    known: dict[bytes, bytes] = {}
    # The memo only saves time, so a full or damaged cache does not stop the hashing.
    with suppress(OSError, UserError):
        known.update(Store("digests").get(keys))
    wanted = [(key, path) for key, path in zip(keys, paths, strict=True) if key not in known]
    tasks = (wanted[at : at + _FILES_A_TASK] for at in range(0, len(wanted), _FILES_A_TASK))
    fresh = [entry for entries in pool.map(_hash_files, tasks) for entry in entries]
    if fresh:
        with suppress(OSError, UserError):
            Store("digests").put(fresh)
    known.update(fresh)
    # An unreadable file stands for itself, and so equals no other.
    return [known.get(key, key) for key in keys]


def _identity(path: str) -> bytes:
    try:
        stat = os.stat(path)
    except OSError:
        return digest(os.fsencode(path))
    return digest(os.fsencode(f"{path}\0{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"))


def _hash_files(wanted: list[tuple[bytes, str]]) -> list[tuple[bytes, bytes]]:
    hashed = []
    for key, path in wanted:
        with suppress(OSError), open(path, "rb", buffering=0) as file:
            hashed.append((key, hashlib.file_digest(file, "sha256").digest()[:DIGEST_BYTES]))
    return hashed
