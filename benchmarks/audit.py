"""The audit and re-ranking, with CIFAR-10's own labels standing in for the reviewer.

    python benchmarks/audit.py DATA

DATA holds cifar10/train.csv, or is an .npz with `embeddings`, clean `labels`, and the CIFAR-10N
columns `aggre`, `rand1` and `worst`.
"""

import argparse
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

import o2utui
from o2utui.core.metrics import f1, precision_at
from o2utui.core.ranking import Ranking
from o2utui.runs import error_rate as audit
from o2utui.runs import launch
from o2utui.runs.folder import RunFolder
from o2utui.ui.review.queues import Selection
from o2utui.ui.review.state import Review


def repeat_audit(ranking: Ranking, size: int, draws: int) -> str:
    wrong, everything = ranking.given != ranking.truth, np.arange(len(ranking.ids))
    rng, results = np.random.default_rng(0), []
    for _ in range(draws):
        sample = audit.draw(everything, ranking.score, 1 - ranking.given_confidence, rng)
        asked = sample.draws[:size]
        found = audit.estimate(sample, wrong[asked].astype(float), known=np.empty(0))
        # The cut gets the rate alone: the answers themselves would flatter its F1.
        flagged = audit.cut(
            ranking.score, ranking.labelled, found.rate, np.full(len(wrong), np.nan)
        )
        covered = found.low <= wrong.mean() <= found.high
        results.append((covered, found.high - found.low, f1(flagged, wrong)))
    coverage, width, audited = np.mean(results, axis=0)
    return (
        f"{wrong.mean():.1%} wrong; covered in {coverage:.1%} of {draws} draws, width {width:.1%};"
        f" F1 {f1(ranking.flagged, wrong):.1%} before, {audited:.1%} after;"
        f" P@k {precision_at(ranking.score, wrong, int(wrong.sum())):.1%}"
    )


def judge(review: Review, count: int) -> None:
    for _ in range(count):
        assert review.item is not None and review.ranking.truth is not None
        review.relabel(review.item, review.ranking.classes[review.ranking.truth[review.item.entry]])


def rerank(review: Review) -> None:
    if launch.start(review.run, "rerank").wait():
        raise SystemExit(review.run.log_path.read_text())
    review.adopt(review.run.read_ranking())


def compare_reranking(run: RunFolder, selection: Selection, count: int) -> str:
    """The same verdicts with and without a re-rank, judged on the images that have none."""
    copy = RunFolder(
        shutil.copytree(run.path, run.path.with_name(f"{run.path.name}-{selection.queue}"))
    )
    review = Review(copy, selection)
    judge(review, count)
    if review.audit:
        review.adopt(review.audit.move_cut()[0])
    rest = np.ones(len(review.ranking.ids), bool)
    rest[[step.item.entry for step in review.steps]] = False
    wrong = (review.ranking.given != review.ranking.truth)[rest]
    before = review.ranking
    rerank(review)

    def change(measure: Callable[[Ranking], float]) -> str:
        return f"{measure(before):.1%} -> {measure(review.ranking):.1%}"

    at_k = change(lambda ranking: precision_at(ranking.score[rest], wrong, int(wrong.sum())))
    flags = change(lambda ranking: f1(ranking.flagged[rest], wrong))
    return f"{count} verdicts on {selection.queue}, re-rank: P@k {at_k}; F1 {flags}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--labels", nargs="+", default=["aggre", "rand1", "worst"])
    parser.add_argument("--verdicts", type=int, default=200)
    parser.add_argument("--draws", type=int, default=2000)
    options = parser.parse_args()
    data, truth = options.data, "labels"
    if data.is_dir():
        data, truth = data / "cifar10" / "train.csv", "clean"

    with tempfile.TemporaryDirectory() as folder:
        for column in options.labels:
            run = RunFolder(Path(folder, column))
            o2utui.scan(data, label_column=column, truth_column=truth, out=run.path)
            print(f"{column}: {repeat_audit(run.read_ranking(), options.verdicts, options.draws)}")
            for selection in Selection(), Selection("audit", size=options.verdicts):
                print(f"  {compare_reranking(run, selection, options.verdicts)}", flush=True)


if __name__ == "__main__":
    main()
