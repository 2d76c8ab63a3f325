"""The steps of a scan or a training, in order, from a dataset to a `Result`."""

from collections import Counter
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from o2utui.core.dataset import UNLABELLED, Dataset, Groups, Labels, identical
from o2utui.core.engine.runtime import Runtime
from o2utui.core.errors import UserError
from o2utui.core.inputs.loading import Inputs, load_inputs, loading_phase
from o2utui.core.judging.case import Case
from o2utui.core.judging.timetable import announce, needs_evidence
from o2utui.core.judging.weighing import with_depths_weighed
from o2utui.core.methods import METHODS
from o2utui.core.models.classifier import assemble
from o2utui.core.noise import with_noise
from o2utui.core.ranking import Ranking
from o2utui.core.scan import refuse_if_changed, rerank, scan
from o2utui.core.settings import Settings
from o2utui.core.train import evaluate, train
from o2utui.findings.phase import run_search
from o2utui.findings.related import find_groups
from o2utui.findings.search import Findings
from o2utui.runs.result import Result
from o2utui.runs.summary import data_event, summarise, summarise_held_out
from o2utui.runs.verdicts import Verdict, matched, trusted_labels


def scan_and_train(
    dataset: Dataset, settings: Settings, runtime: Runtime, verdicts: list[Verdict], trains: bool
) -> Result:
    if dataset.val is None and settings.settles:
        raise UserError(f"`settle` watches a validation split, and {dataset.name} has none.")
    if settings.compare and len(dataset.splits) == 1:
        raise UserError("--compare needs images to compare on: add --test DATA.")
    loading = loading_phase(dataset, settings.model)
    settings = _feasible(settings, loading)
    timetable = partial(announce, settings, runtime, loading, trains, len(dataset.train.ids))
    phases = timetable(settings.adapt.folds * settings.adapt.enabled)
    inputs, labels = _load(dataset, settings, runtime, verdicts)
    runtime.emit(data_event(dataset, labels["train"].given, len(inputs.skipped)))
    refuse_if_changed(inputs, labels["train"], runtime)
    findings = run_search(inputs, runtime, settings.checks)
    case = _case(inputs, labels, findings, settings, runtime)
    found = scan(case, phases, timetable)
    ranking = found.rankings["train"]
    if verdicts:
        count = sum(
            len({v for _, v in matched(verdicts, each.split.ids, each.digests, name)})
            for name, each in inputs.splits.items()
        )
        gone = "" if count == len(verdicts) else " The other images have changed or gone."
        runtime.note(f"Applied {count:,} of {len(verdicts):,} verdicts.{gone}")

    found = train(case, found) if trains else found
    summary = summarise(ranking) | evaluate(case, found) | _counts(findings, inputs)
    summary |= {"skipped": len(inputs.skipped), "model": trains, "adapted": bool(found.adapted)}
    model = None
    if trains and found.adapted:
        model = assemble(found.adapted.networks, found.adapted.inputs)
    elif trains:
        model = assemble([each.network for each in found.networks], case.inputs)
    held_out = {name: each for name, each in found.rankings.items() if name != "train"}
    summary |= summarise_held_out(held_out, findings.leaked)
    return Result(ranking, summary, inputs.skipped, findings.rows, model, held_out)


def rank_again(
    dataset: Dataset,
    settings: Settings,
    runtime: Runtime,
    verdicts: list[Verdict],
    old: Ranking,
    share: float | None,
) -> Ranking:
    loading = loading_phase(dataset, settings.model)
    settings = replace(settings, method="auto")
    announce(settings, runtime, loading, train=False, images=0, folds=0)
    inputs, labels = _load(dataset, settings, runtime, verdicts)
    same_images = np.array_equal(inputs.train.digests, old.digests)
    if not (same_images and np.array_equal(labels["train"].given, old.given)):
        raise UserError("The dataset has changed since the scan, so it cannot be re-ranked.")
    findings = run_search(inputs, runtime, settings.checks)
    return rerank(
        _case(inputs, {"train": labels["train"]}, findings, settings, runtime), old, share
    )


def _feasible(settings: Settings, loading: str | None) -> Settings:
    """Only the default method adapts, and only a frozen backbone that reads images."""
    possible = loading == "embed" and METHODS[settings.method].combine is not None
    return settings if possible else replace(settings, adapt=replace(settings.adapt, enabled=False))


def _load(
    dataset: Dataset, settings: Settings, runtime: Runtime, verdicts: list[Verdict]
) -> tuple[Inputs, dict[str, Labels]]:
    noisy = with_noise(dataset, settings.noise, settings.seed)
    inputs, labels = load_inputs(noisy, settings.model, runtime), {}
    for name, loaded in inputs.splits.items():
        reviewed = trusted_labels(verdicts, loaded.split.ids, loaded.digests, dataset.classes, name)
        labels[name] = Labels(loaded.split.labels, *reviewed)
    if (labels["train"].voting != UNLABELLED).sum() < 4:
        raise UserError(
            "The verdicts exclude nearly every image, which leaves nothing to learn from."
        )
    return inputs, {
        name: each for name, each in labels.items() if (each.voting != UNLABELLED).any()
    }


def _case(
    inputs: Inputs,
    labels: dict[str, Labels],
    findings: Findings,
    settings: Settings,
    runtime: Runtime,
) -> Case:
    infers = settings.evidence.infer_groups and needs_evidence(settings)
    if infers:
        runtime.begin("groups")

    def groups_of(name: str) -> Groups:
        loaded, scaling = inputs.splits[name], inputs.scaling if infers else None
        copies = findings.groups if name == "train" else identical(loaded.digests)
        return find_groups(loaded.split, copies, scaling, runtime.advance)

    groups = runtime.hardware.once(lambda: {name: groups_of(name) for name in labels})
    return with_depths_weighed(Case(inputs, labels, groups, findings.leaked, settings, runtime))


def _counts(findings: Findings, inputs: Inputs) -> dict[str, Any]:
    if findings.rows is None:
        return {"findings_error": findings.error} if findings.error else {}
    kinds = Counter[str](finding.kind for finding in findings.rows)
    searched = ["duplicate", *["leak"] * (len(inputs.splits) > 1), "outlier"]
    return {"findings": {kind: kinds[kind] for kind in searched}}
