"""Time the dashboard through a pseudo-terminal: python benchmarks/dashboard.py

It makes its own data. Run it on a quiet machine.
"""

import argparse
import json
import os
import pty
import resource
import select
import subprocess
import sys
import tempfile
import termios
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import numpy as np

from o2utui.runs.folder import RunFolder
from o2utui.runs.state import EventTail

O2U = str(Path(sys.executable).with_name("o2u"))
SIZE = 50, 200  # rows and columns: every chart is on screen, which costs the most
LAST_TO_PAINT = b"prediction loss"  # a chart's caption, written once the chart is drawn


class Terminal:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor

    def read(self, seconds: float, until: bytes | None = None) -> bytes:
        deadline, output = time.monotonic() + seconds, b""
        while (left := deadline - time.monotonic()) > 0:
            if select.select([self.descriptor], [], [], left)[0]:
                output += os.read(self.descriptor, 1 << 16)
            if until and until in output:
                return output
        if until:
            raise TimeoutError(f"{until!r} never appeared")
        return output


@contextmanager
def watching(run: RunFolder) -> Iterator[Terminal]:
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(ours, SIZE)
    process = subprocess.Popen(
        [O2U, "watch", run.path],
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        env=os.environ | {"TERM": "xterm-256color", "LINES": "", "COLUMNS": ""},
    )
    try:
        yield Terminal(ours)
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)


def scan(data: Path, out: Path, *options: str) -> RunFolder:
    command = [O2U, "scan", data, "--truth-column", "truth", "--out", out, "--detach", *options]
    subprocess.run(command, check=True, capture_output=True)
    return RunFolder.open(out)


def work_seconds(run: RunFolder, terminal: Terminal | None = None) -> float:
    """Waits for the end of the run, meanwhile taking what the dashboard sends."""
    tail = EventTail(run)
    while (state := tail.poll()).active:
        (terminal.read if terminal else time.sleep)(1)
    if state.status != "done":
        raise RuntimeError(state.error)
    return state.seconds


def paint_seconds(run: RunFolder) -> float:
    began = time.monotonic()
    with watching(run) as terminal:
        terminal.read(30, until=LAST_TO_PAINT)
        return time.monotonic() - began


def idle_bytes(run: RunFolder, seconds: float = 10) -> int:
    with watching(run) as terminal:
        terminal.read(30, until=LAST_TO_PAINT)
        terminal.read(3)
        return len(terminal.read(seconds))


def stretched(run: RunFolder, out: Path, events: int) -> RunFolder:
    """An unfinished copy, each of whose steps is repeated until the log has `events` lines."""
    lines = run.events_path.read_text().splitlines(keepends=True)[:-1]
    is_step = [json.loads(line)["type"] == "step" for line in lines]
    copies = events // sum(is_step) + 1
    copy = RunFolder.create(out, "", run.config)
    repeated = (line * copies if step else line for line, step in zip(lines, is_step, strict=True))
    copy.events_path.write_text("".join(repeated))
    return copy


def write_embeddings(path: Path, samples: int = 50_000, classes: int = 10) -> None:
    random = np.random.default_rng(0)
    truth = random.integers(classes, size=samples)
    points = 0.2 * random.normal(size=(classes, 384))[truth] + random.normal(size=(samples, 384))
    labels = np.where(random.random(samples) < 0.2, random.integers(classes, size=samples), truth)
    np.savez(path, embeddings=points.astype(np.float32), labels=labels, truth=truth)


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=3, help="of an unwatched and a watched scan")
    parser.add_argument("--cycles", type=int, default=40, help="lengthens each scan")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        data, longer = folder / "data.npz", ("--set", f"o2u.cycles={options.cycles}")
        write_embeddings(data)
        work_seconds(short := scan(data, folder / "short"))
        long = stretched(short, folder / "long", 100_000)
        for label, run in ("a default run", short), ("a log of 100,000 events", long):
            seconds = median(paint_seconds(run) for _ in range(5))
            print(f"o2u watch to charts on screen, {label}: {seconds:.2f} s (median of 5)")
        print(f"sent in 10 s, finished run: {idle_bytes(short)} bytes")
        with long.lock():
            print(f"sent in 10 s, live run with no news: {idle_bytes(long)} bytes")

        alone, watched, shares = [], [], []
        for pair in range(options.pairs):
            alone.append(work_seconds(scan(data, folder / f"alone-{pair}", *longer)))
            run = scan(data, folder / f"watched-{pair}", *longer)
            cpu, began = children_cpu(), time.monotonic()
            with watching(run) as terminal:
                watched.append(work_seconds(run, terminal))
            shares.append((children_cpu() - cpu) / (time.monotonic() - began))
        if options.pairs:
            print(f"unwatched {np.round(alone, 1)} s, watched {np.round(watched, 1)} s")
            print(f"slowdown of the median: {median(watched) / median(alone) - 1:+.1%}")
            print(f"the dashboard's use of one core, start-up included: {median(shares):.1%}")


if __name__ == "__main__":
    main()
