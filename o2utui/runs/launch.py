"""Starting and stopping the detached worker."""

import subprocess
import sys
import time
from typing import Literal

from o2utui.runs.folder import RunFolder

Task = Literal["run", "rerank"]


def start(run: RunFolder, task: Task = "run") -> subprocess.Popen[bytes]:
    """Returns once the worker holds the run's lock, or has exited.

    "run" starts or resumes the run. "rerank" scores a finished run again with its verdicts as
    trusted labels, and replaces its ranking; it adds no events, and if it fails it exits non-zero
    with the cause as the last line of worker.log.
    """
    with run.lock():  # refuses a second worker
        pass
    # -P keeps a user's own modules in this folder from shadowing ours.
    command = [sys.executable, "-P", "-m", "o2utui.worker", task, str(run.path)]
    with run.log_path.open("ab") as log:
        # A session of its own, and no terminal, is what lets it outlive an SSH connection.
        worker = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
        )
    while worker.poll() is None and not run.is_alive():
        time.sleep(0.02)
    return worker


def request_stop(run: RunFolder) -> None:
    """A file rather than a signal, so that it reaches a worker on another machine too."""
    run.stop_path.touch()
