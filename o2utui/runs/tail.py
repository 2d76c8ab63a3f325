"""Following a JSON Lines file that others append to."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any


def follow(path: Path, offset: int, apply: Callable[[Any], None], unfinished: bool = False) -> int:
    """Applies each record from byte `offset` on, passing over torn ones. Returns the next offset.

    A last line without its newline may still be being written, so the next call reads it again.
    With `unfinished`, this call tries it as well.
    """
    with suppress(FileNotFoundError), path.open("rb") as file:
        file.seek(offset)
        for line in file:
            whole = line.endswith(b"\n")
            if whole or unfinished:
                with suppress(ValueError, KeyError, TypeError):
                    # A power cut can leave zeros where the end of the file was.
                    apply(json.loads(line.rpartition(b"\0")[2].decode()))
            if not whole:
                break
            offset += len(line)
    return offset
