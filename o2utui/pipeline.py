"""The steps of a scan or a training, in order, from a dataset to a `Result`."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from o2utui.core.dataset import UNLABELLED, Dataset, Labels
from o2utui.core.engine.runtime import Runtime
from o2utui.core.errors import UserError
from o2utui.core.inputs.loading import Inputs, load_inputs, loading_phase
from o2utui.core.methods.timetable import announce
from o2utui.core.models.classifier import assemble
from o2utui.core.noise import with_noise
from o2utui.core.ranking import Ranking
from o2utui.core.scan import Case, refuse_if_changed, rerank, scan
from o2utui.core.settings import Settings
from o2utui.core.train import evaluate, train
from o2utui.findings.phase import run_search
from o2utui.findings.search import Findings
from o2utui.runs.result import Result
from o2utui.runs.summary import data_event, summarise
from o2utui.runs.verdicts import Verdict, matched, trusted_labels


def scan_and_train(
    dataset: Dataset, settings: Settings, runtime: Runtime, verdicts: list[Verdict], trains: bool
) -> Result:
    if dataset.val is None and settings.settles:
        raise UserError(f"`settle` watches a validation split, and {dataset.name} has none.")
    if settings.compare and len(dataset.splits) == 1:
        raise UserError("--compare needs images to compare on: add --test DATA.")
    phases = announce(settings, runtime, loading_phase(dataset, settings.model), trains)
    inputs, labels = _load(dataset, settings, runtime, verdicts)
    runtime.emit(data_event(dataset, labels.given, len(inputs.skipped)))
    refuse_if_changed(inputs, labels, runtime)
    findings = run_search(inputs, runtime, settings.checks)
    case = Case(inputs, labels, findings.groups, settings, runtime)
    found = scan(case, phases)
    if verdicts := [verdict for verdict in verdicts if verdict.split == "train"]:
        count = len({v for _, v in matched(verdicts, found.ranking.ids, found.ranking.digests)})
        gone = "" if count == len(verdicts) else " The other images have changed or gone."
        runtime.note(f"Applied {count:,} of {len(verdicts):,} verdicts.{gone}")

    networks = train(case, found) if trains else found.networks
    summary = summarise(found.ranking) | evaluate(case, found.trainer, networks)
    summary |= {"skipped": len(inputs.skipped), "model": trains} | _counts(findings, inputs)
    model = assemble([each.network for each in networks], inputs) if trains else None
    return Result(found.ranking, summary, inputs.skipped, findings.rows, model)


def rank_again(
    dataset: Dataset,
    settings: Settings,
    runtime: Runtime,
    verdicts: list[Verdict],
    old: Ranking,
    share: float | None,
) -> Ranking:
    loading = loading_phase(dataset, settings.model)
    announce(replace(settings, method="auto"), runtime, loading, train=False)
    inputs, labels = _load(dataset, settings, runtime, verdicts)
    same_images = np.array_equal(inputs.train.digests, old.digests)
    if not (same_images and np.array_equal(labels.given, old.given)):
        raise UserError("The dataset has changed since the scan, so it cannot be re-ranked.")
    groups = run_search(inputs, runtime, settings.checks).groups
    return rerank(Case(inputs, labels, groups, settings, runtime), old, share)


def _load(
    dataset: Dataset, settings: Settings, runtime: Runtime, verdicts: list[Verdict]
) -> tuple[Inputs, Labels]:
    noisy = with_noise(dataset, settings.noise, settings.seed)
    inputs = load_inputs(noisy, settings.model, runtime)
    split, digests = inputs.train.split, inputs.train.digests
    labels = Labels(split.labels, *trusted_labels(verdicts, split.ids, digests, dataset.classes))
    if (labels.voting != UNLABELLED).sum() < 4:
        raise UserError(
            "The verdicts exclude nearly every image, which leaves nothing to learn from."
        )
    return inputs, labels


def _counts(findings: Findings, inputs: Inputs) -> dict[str, Any]:
    if findings.rows is None:
        return {"findings_error": findings.error} if findings.error else {}
    kinds = Counter[str](finding.kind for finding in findings.rows)
    searched = ["duplicate", *["leak"] * (len(inputs.splits) > 1), "outlier"]
    return {"findings": {kind: kinds[kind] for kind in searched}}
