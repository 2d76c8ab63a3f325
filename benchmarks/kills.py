"""SIGKILL at 20 random moments: each resumed run must rank exactly as an undisturbed one.

python benchmarks/kills.py DATA
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import samples

from o2utui.runs import launch
from o2utui.runs.spec import RunSpec
from o2utui.runs.state import EventTail, read_state
from o2utui.worker import execute

PHASES = ("embed", "cycles", "warm-up", "dst", "evidence")


def main(data, scratch):
    images, labels = samples.cifar10_pixels(data, 1200, "rand1")
    np.savez(scratch / "data.npz", images=images, labels=labels)
    options = {"backbone": "resnet18.a1_in1k", "image_size": 64, "device": "cpu"}
    request = RunSpec.new("scan", scratch / "data.npz", **options)

    def fresh(name):
        os.environ["O2U_CACHE"] = str(scratch / f"cache-{name}")
        return request.create_run(scratch / name)

    execute(request, whole := fresh("whole"))
    expected, lengths = (whole.path / "ranking.csv").read_bytes(), read_state(whole).phase_seconds
    random, different = np.random.default_rng(0), 0
    for number in range(20):
        phase, run = PHASES[number % len(PHASES)], fresh(str(number))
        worker, tail = launch.start(run), EventTail(run)
        # A phase's first step only says that it has begun: embedding then waits for timm.
        while worker.poll() is None and not (
            phase in (state := tail.poll()).phase_seconds and (phase != "embed" or state.progress)
        ):
            time.sleep(0.005)
        time.sleep(random.uniform(0, 0.8 if phase == "embed" else 0.7 * lengths[phase]))
        worker.kill()
        worker.wait()
        state = read_state(run)
        execute(request, run)
        same = (run.path / "ranking.csv").read_bytes() == expected
        different += not same
        print(f"{state.status} in {state.phase}: {'the same' if same else 'DIFFERENT'}", flush=True)
    sys.exit(different)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(folder))
