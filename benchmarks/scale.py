"""How time and memory grow, and every command on a large input.

python benchmarks/scale.py DATA [JOB...]

Jobs: embeddings (100,000 and 1,000,000), files (20,000 and 200,000), classes (1,000 and 5,000),
photos (12 megapixels).
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import samples
from PIL import Image
from speed import blended

# Through a small process, because a child starts with its parent's peak memory.
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def measure(title, *words):
    began = time.perf_counter()
    command = [sys.executable, "-c", PEAK, sys.executable, "-m", "o2utui", *map(str, words)]
    kilobytes = int(subprocess.check_output(command))
    seconds = time.perf_counter() - began
    print(f"| {title} | {seconds:.1f} s | {kilobytes * 1024 / 1e9:.2f} GB |", flush=True)


def scan(title, data, run, *flags):
    measure(
        f"scan, {title}", "scan", data, "--noise", "sym:0.2", "--foreground", "--out", run, *flags
    )


def embeddings(data):
    with np.load(samples.embedded(data, "cifar10")) as file:
        vectors, labels = file["embeddings"], np.unique(file["labels"], return_inverse=True)[1]
    for count in (100_000, 1_000_000):
        np.savez(
            "blends.npz",
            **dict(zip(("embeddings", "labels"), blended(vectors, labels, count), strict=True)),
        )
        scan(f"{count:,} embeddings", "blends.npz", f"run-{count}")
    measure("status, a million rows", "status", f"run-{count}")
    measure("report, a million rows", "report", f"run-{count}")
    measure("export, a million rows", "export", f"run-{count}", "fixed", "--relabel-flagged")


def files(data):
    """With a cheap backbone, so that what grows with the files is not hidden behind it."""
    images, labels = samples.cifar10_pixels(data, 20_000)
    random = np.random.default_rng(0)
    for count in (20_000, 200_000):
        for label in set(labels):
            Path(f"files-{count}/{label}").mkdir(parents=True)
        for number, (a, b) in enumerate(random.integers(len(images), size=(count, 2))):
            mixed = np.concatenate([images[a, :20], images[b, 20:]])
            Image.fromarray(mixed).save(f"files-{count}/{labels[a]}/{number}.jpg")
        flags = ("--backbone", "resnet18.a1_in1k", "--image-size", 32)
        scan(f"{count:,} files", f"files-{count}", f"files-run-{count}", *flags)
    measure(
        "export, 200,000 files", "export", f"files-run-{count}", "fixed-files", "--relabel-flagged"
    )


def classes(_):
    random = np.random.default_rng(0)
    for count, size in ((1000, 50_000), (5000, 200_000)):
        labels = np.arange(size) % count
        vectors = random.standard_normal((count, 384), np.float32)[labels]
        vectors += 1.5 * random.standard_normal(vectors.shape, np.float32)
        np.savez("classes.npz", embeddings=vectors, labels=labels)
        scan(f"{size:,} embeddings in {count:,} classes", "classes.npz", f"classes-{count}")


def photos(data):
    for number, path in enumerate(sorted((data / "clothing/images").iterdir())[:100]):
        Path(f"photos/{number % 2}").mkdir(parents=True, exist_ok=True)
        Image.open(path).resize((4000, 3000)).save(f"photos/{number % 2}/{path.name}", quality=90)
    measure("train, 100 photos of 12 MP", "train", "photos", "--foreground", "--out", "model")
    measure("predict, the same", "predict", "model", "photos")
    measure("report, the same", "report", "model")


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (embeddings, files, classes, photos)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=lambda text: Path(text).absolute())
    parser.add_argument("jobs", nargs="*")
    options = parser.parse_args()
    for job in options.jobs or jobs:
        with tempfile.TemporaryDirectory() as scratch:
            os.chdir(scratch)
            os.environ["O2U_CACHE"] = f"{scratch}/cache"
            jobs[job](options.data)
