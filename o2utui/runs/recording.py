"""Holding a run while it trains, and logging its events and how it ended."""

import errno
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from o2utui.core.errors import Stopped, UserError
from o2utui.core.events import Emit, End, Event
from o2utui.runs.folder import RunFolder
from o2utui.runs.options import with_flags

_RESERVE_BYTES = 32 * 1024


@contextmanager
def recording(run: RunFolder) -> Iterator[Emit]:
    with run.lock(), run.events_path.open("ab", buffering=0) as log:

        def emit(event: Event) -> None:
            line = json.dumps({**event, "time": round(time.time(), 3)}, separators=(",", ":"))
            unwritten = f"{line}\n".encode()
            while unwritten:
                unwritten = unwritten[log.write(unwritten) :]

        def end(event: End) -> None:
            reserve.unlink(missing_ok=True)
            run.stop_path.unlink(missing_ok=True)
            if event["status"] == "failed":
                log.write(b"\n")  # the failure may have torn a line
            emit(event)

        reserve = run.path / ".reserve"  # given up at the end, so that a full disk can be reported
        try:
            run.stop_path.unlink(missing_ok=True)
            for abandoned in run.path.rglob(".*.partial"):
                abandoned.unlink()
            reserve.write_bytes(bytes(_RESERVE_BYTES))
            if log.tell():
                log.write(b"\n")  # so may a kill
            emit({"type": "start", "device": ""})
            yield emit
        except BaseException as error:
            with suppress(OSError):
                end(ending(error))
            raise
        end({"type": "end", "status": "done"})


def ending(error: BaseException) -> End:
    if isinstance(error, Stopped | KeyboardInterrupt):
        return {"type": "end", "status": "stopped"}
    bad_input = isinstance(error, UserError)
    return {"type": "end", "status": "failed", "error": explain(error), "bad_input": bad_input}


def explain(error: BaseException) -> str:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return "The disk is full. What was saved is intact: free some space, then go on."
    if isinstance(error, UserError):
        return with_flags(str(error))
    return str(error) if isinstance(error, OSError) else f"{type(error).__name__}: {error}"
