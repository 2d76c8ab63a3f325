import csv
import subprocess
import sys

import numpy as np
import pytest

import o2utui
from o2utui.runs import launch
from o2utui.runs.folder import RunFolder
from o2utui.runs.verdicts import Verdict, add_verdicts
from o2utui.worker import rerank


def test_scan_status_and_runs_agree(o2u, blobs_file, tmp_path):
    scanned = o2u("scan", blobs_file, "--noise", "sym:0.2", "--json").json
    assert (scanned["samples"], scanned["classes"], scanned["skipped"]) == (450, ["0", "1", "2"], 0)
    assert (
        min(scanned[key] for key in ("precision_at_k", "average_precision", "f1", "test_accuracy"))
        > 0.9
    )
    assert o2u("status", "--json").json == scanned == o2u("runs", "--json").json["runs"][0]
    assert f"{scanned['flagged']} of 450" in o2u("status").stdout

    rows = list(
        csv.DictReader((tmp_path / scanned["run"] / "ranking.csv").read_text().splitlines())
    )
    assert ",".join(rows[0]) == (
        "rank,id,given_label,suggested_label,score,flagged,o2u_score,state,wrong_probability"
    )
    assert (np.diff([float(row["score"]) for row in rows]) < 0).all()
    flagged = [row for row in rows if row["flagged"] == "true"]
    assert flagged == rows[: scanned["flagged"]]
    assert all(row["given_label"] != row["suggested_label"] for row in flagged)


def test_detach_and_stop(o2u, blobs_file):
    o2u("scan", blobs_file, "--detach", "--set", "o2u.cycles=100000", "--out", "run")
    assert o2u("stop", "run", "--json").json["status"] == "stopped"
    assert "never overwritten" in o2u("scan", blobs_file, "--out", "run", status=2).stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--label-column", "nope"], "nope"),
        (["--set", "o2u.cycle=3"], "o2u.cycles"),
        (["--preset", "quik"], "quick"),
        (["--preset", "cnn"], "holds embeddings"),
        (["--device", "cuda:99"], "cpu"),
    ],
)
def test_a_mistake_gets_a_message_and_leaves_no_run(o2u, blobs_file, tmp_path, flags, message):
    assert message in o2u("scan", blobs_file, "--out", "run", *flags, status=2).stderr
    assert not (tmp_path / "run").exists()


def test_verdicts_reach_reranking_and_training(blobs_file, tmp_path):
    before = o2utui.scan(blobs_file, noise="sym:0.2", out=tmp_path / "run").ranking
    run, (kept, excluded), moved = RunFolder(tmp_path / "run"), before.order[:2], before.order[-1]
    other = before.classes[before.alternatives[moved, 0]]
    actions = {kept: ("keep", None), excluded: ("exclude", None), moved: ("relabel", other)}
    add_verdicts(
        run,
        [
            Verdict(
                before.ids[i],
                before.digests[i].tobytes().hex(),
                before.classes[before.given[i]],
                *action,
            )
            for i, action in actions.items()
        ],
    )
    assert launch.start(run, "rerank").wait() == 0
    trained = o2utui.train(run.path)
    for ranking in (run.read_ranking(), trained.ranking):
        assert (ranking.given == before.given).all()
        assert ranking.flagged[[kept, excluded, moved]].tolist() == [False, True, True]
        assert ranking.classes[ranking.suggested[moved]] == other
    assert trained.summary["test_accuracy"] > 0.95


def test_bench_resumes_and_sets_the_paper_beside(o2u, blobs_file, tmp_path):
    data = blobs_file.rename(tmp_path / "cifar10.npz")
    command = ["bench", data, "--suite", "o2u-detection", "--methods", "o2u", "--noise", "sym:0.2"]
    assert "1/1" in o2u(*command, "--seeds", 1).stderr
    again = o2u(*command, "--seeds", 2)
    assert "1/2" not in again.stderr and "2/2" in again.stderr
    assert "95.5" in again.stdout and "from scratch" in again.stdout
    (row,) = csv.DictReader((tmp_path / "o2u-bench/o2u-detection.csv").read_text().splitlines())
    assert (row["seeds"], row["published"]) == ("2", "0.9547") and float(row["mean"]) > 0.9


@pytest.mark.parametrize(
    ("arguments", "absent"),
    [
        (["-m", "o2utui", "--help"], ("torch", "numpy", "textual")),
        (["-m", "o2utui", "status", "run"], ("torch", "textual")),
        (["-m", "o2utui", "scan", "blobs.npz", "--dry-run"], ("torch",)),
        (["-c", "import o2utui.ui.dashboard.app, o2utui.ui.review"], ("torch",)),
        (["-m", "o2utui.worker", "run", "run"], ("textual", "timm")),
    ],
)
def test_heavy_libraries_stay_unloaded(blobs_file, tmp_path, arguments, absent):
    o2utui.scan(blobs_file, out=tmp_path / "run")
    command = [sys.executable, "-X", "importtime", *arguments]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "o2utui" in loaded and not loaded & set(absent)


def test_bench_does_not_reuse_cells_of_other_data(o2u, blobs, blobs_file):
    command = ["bench", blobs_file, "--methods", "ce", "--noise", "sym:0.2", "--seeds", 1]
    o2u(*command)
    np.savez(blobs_file, **dict(zip(("embeddings", "labels"), blobs(seed=5), strict=True)))
    assert "1/1" in o2u(*command).stderr


def test_a_separate_test_set_is_never_lost_silently(blobs, tmp_path):
    for seed, name in enumerate(("data.npz", "test.npz")):
        embeddings, labels = blobs(seed=seed)
        np.savez(tmp_path / name, embeddings=embeddings, labels=labels)
    run = tmp_path / "run"
    o2utui.train(tmp_path / "data.npz", test=tmp_path / "test.npz", compare=True, out=run)
    moved = (tmp_path / "test.npz").rename(tmp_path / "moved.npz")
    rerank(RunFolder(run))  # which needs no test set
    with pytest.raises(o2utui.UserError, match="--test"):
        o2utui.train(run)
    assert o2utui.train(run, test=moved).summary["test_accuracy"] > 0.95


def test_the_api_takes_placeholders_and_frees_out_after_a_refusal(blobs, tmp_path):
    embeddings, labels = blobs()
    options = {"unlabelled": ["2"], "seed": np.int64(1), "out": tmp_path / "run"}
    with pytest.raises(o2utui.UserError, match="holds embeddings"):
        o2utui.scan(embeddings, labels, preset="cnn", **options)
    assert o2utui.scan(embeddings, labels, **options).summary["unlabelled"] == 150
