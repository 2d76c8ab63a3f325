"""The default scan against cleanlab on the very same embeddings, and the default training.

python benchmarks/quality.py DATA [JOB...] [--seeds N]

Jobs: cleanlab, small (500 and 2,000 images, and 100:1 imbalance), ablation, training.
"""

import argparse
from functools import cache
from pathlib import Path

import numpy as np
import samples
from cleanlab.filter import find_label_issues
from cleanlab.rank import get_label_quality_scores
from plain.timm_cleanlab import held_out_probabilities

import o2utui
from o2utui.core.metrics import f1, precision_at
from o2utui.core.noise import inject_noise

NOISY = [
    *(("cifar10", noise) for noise in (*samples.CROWD_LABELS, "sym:0.2", "sym:0.8", "asym:0.4")),
    ("cifar100", "sym:0.2"),
    ("cifar100", "pair:0.1"),
    ("fashion", "sym:0.2"),
]
CLEAN = [(name, "clean") for name in ("cifar10", "cifar100", "fashion")]
ABLATIONS = {
    "the default": {},
    "O2U-Net's ranking": {"method": "o2u"},
    "DST's ranking": {"method": "dst"},
    "held-out evidence alone": {"evidence.o2u_weight": 0},
    "one round": {"evidence.rounds": 1},
    "no class transitions": {"evidence.transitions": False},
    "no allowance for hidden errors": {"evidence.sharpen": False},
}


@cache
def arrays(data, name):
    with np.load(samples.embedded(data, name)) as file:
        return dict(file)


def case(data, name, noise, seed, size=None):
    """Embeddings, given labels and true labels. `size` is a count, or "100:1"."""
    stored = arrays(data, name)
    classes, truth = np.unique(stored["labels"], return_inverse=True)
    random = np.random.default_rng(seed)
    rows = random.permutation(len(truth))[:size] if isinstance(size, int) else np.arange(len(truth))
    if size == "100:1":
        rows = np.flatnonzero(random.random(len(truth)) < 100.0 ** (-truth / truth.max()))
    given = truth[rows]
    if noise in stored:
        given = np.searchsorted(classes, stored[noise][rows])
    elif noise != "clean":
        given = inject_noise(given, classes, noise, seed)
    return stored["embeddings"][rows], given, truth[rows]


def measures(flagged, scores, wrong):
    """Flags, F1, and the best precision at k among `scores`."""
    precision = max(precision_at(score, wrong, wrong.sum()) for score in scores)
    return flagged.sum(), 100 * f1(flagged, wrong), 100 * precision


def ours(embeddings, given, truth, seed, settings=None):
    ranking = o2utui.scan(embeddings, given, seed=seed, settings=settings).ranking
    return measures(ranking.flagged, [ranking.score], given != truth)


def peer(embeddings, given, truth):
    probabilities = held_out_probabilities(embeddings, given)
    methods = ("self_confidence", "normalized_margin")
    scores = [-get_label_quality_scores(given, probabilities, method=each) for each in methods]
    return measures(find_label_issues(given, probabilities, n_jobs=1), scores, given != truth)


def side_by_side(data, seeds, cases):
    print("| case | wrong | flags | cleanlab | F1 | cleanlab | precision at k | cleanlab |")
    table = []
    for name, noise, *size in cases:
        drawn = [case(data, name, noise, seed, *size) for seed in range(seeds)]
        results = [[ours(*each, seed), peer(*each)] for seed, each in enumerate(drawn)]
        table.append(means := np.mean(results, 0).T)
        wrong = np.mean([(given != truth).sum() for _, given, truth in drawn])
        cells = [f"{count:,.0f}" for count in (wrong, *means[0])]
        cells += [f"{percent:.1f}" if wrong else "" for percent in means[1:].ravel()]
        row(" ".join(map(str, (name, noise, *size))), *cells)
    return np.array(table)


def cleanlab(data, seeds):
    table = side_by_side(data, seeds, NOISY + CLEAN)
    misses, flags = (100 - table[: len(NOISY), 1]).sum(0) / 100, table[len(NOISY) :, 0].sum(0)
    for title, (mine, theirs) in {"sum of 1 - F1": misses, "flags on clean labels": flags}.items():
        print(f"{title}: {mine:.2f} against {theirs:.2f}, a ratio of {mine / theirs:.2f}")


def small(data, seeds):
    noises = ("rand1", "sym:0.2", "clean")
    side_by_side(
        data, seeds, [("cifar10", n, size) for size in (500, 2000, "100:1") for n in noises]
    )


def ablation(data, seeds):
    print("| | sum of 1 - F1 | sum of 1 - precision at k | flags on clean labels |")
    for title, changes in ABLATIONS.items():
        settings = changes | {"checks": False}
        runs = [
            [ours(*case(data, *each, s), s, settings) for each in NOISY + CLEAN]
            for s in range(seeds)
        ]
        noisy, clean = np.split(np.mean(runs, 0), [len(NOISY)])
        row(
            title,
            *(f"{x:.3f}" for x in (1 - noisy[:, 1:] / 100).sum(0)),
            f"{clean[:, 0].sum():,.0f}",
        )


def training(data, seeds):
    print("| case | ce | auto |")
    for name, noise in NOISY + CLEAN:
        stored = arrays(data, name)
        labels = np.searchsorted(np.unique(stored["labels"]), stored["test_labels"])
        options = {"test": (stored["test_embeddings"], labels), "compare": True}
        runs = [
            o2utui.train(*case(data, name, noise, seed)[:2], seed=seed, **options).summary[
                "comparison"
            ]
            for seed in range(seeds)
        ]
        row(
            f"{name} {noise}",
            *(f"{100 * np.mean([r[k] for r in runs]):.1f}" for k in ("plain", "robust")),
        )


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (cleanlab, small, ablation, training)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("jobs", nargs="*")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    for job in options.jobs or jobs:
        jobs[job](options.data, options.seeds)
