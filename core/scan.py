"""The scan: run the method, weigh the held-out evidence, rank."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from o2utui.core.dataset import UNLABELLED, Labels
from o2utui.core.engine.batches import Batch, Samples
from o2utui.core.engine.learner import Learner, mean_logits
from o2utui.core.engine.monitor import Monitor
from o2utui.core.engine.runtime import Runtime
from o2utui.core.engine.schedules import Phase
from o2utui.core.engine.trainer import Trainer
from o2utui.core.errors import UserError
from o2utui.core.evidence import shortlist, weigh
from o2utui.core.flags import Scores, emptied_classes, expected_errors, rank
from o2utui.core.inputs.loading import Inputs
from o2utui.core.methods import METHODS, auto
from o2utui.core.methods.base import Outcome
from o2utui.core.methods.timetable import needs_evidence
from o2utui.core.ranking import Beliefs, Ranking
from o2utui.core.settings import Settings


@dataclass(frozen=True)
class Case:
    """What is to be judged, and by which settings."""

    inputs: Inputs
    labels: Labels
    groups: np.ndarray  # [N] copies of one training image share a number
    settings: Settings
    runtime: Runtime


@dataclass(frozen=True)
class Scan:
    ranking: Ranking
    # What training goes on from.
    trainer: Trainer
    networks: list[Learner]
    beliefs: Beliefs


def scan(case: Case, phases: dict[str, Phase]) -> Scan:
    settings, labels, method = case.settings, case.labels, METHODS[case.settings.method]
    everyone = case.inputs.samples("train", labels.training)
    trainer = _trainer(case, everyone, phases)
    outcome = method.run(trainer)
    scores, features = _scores(outcome, labels), everyone.stored
    if not settings.model.frozen:
        first = outcome.networks[0]
        features = trainer.infer(lambda batch: first.features(batch.view()).half(), everyone).cpu()
        case.runtime.checkpoints.save("features", features)

    evidence = _weigh(case, features) if needs_evidence(settings) else None
    if method.combine and evidence:
        beliefs = evidence
        scores = replace(scores, score=method.combine(beliefs, scores.o2u_score, settings))
    else:
        beliefs = _own_beliefs(trainer, outcome.networks, everyone, labels.given)
    ranking = _rank(case, scores, beliefs, evidence, settings.remove)
    if emptied := emptied_classes(ranking):
        case.runtime.note(f"Every image is flagged in: {', '.join(emptied[:20])}.")
    case.runtime.emit(ranking.suspects())
    return Scan(ranking, trainer, outcome.networks, beliefs)


def rerank(case: Case, old: Ranking, share: float | None) -> Ranking:
    """Weighs the evidence again with reviewers' labels as certain. No network trains.

    `share` is the error rate where it is known.
    """
    frozen, checkpoints = case.settings.model.frozen, case.runtime.checkpoints
    features = case.inputs.samples("train").stored if frozen else checkpoints.load("features")
    if features is None:
        raise UserError("The run's saved features are gone, so it cannot be re-ranked.")
    beliefs = _weigh(case, features)
    score = auto.combine(beliefs, old.o2u_score, case.settings)
    scores = Scores(score, old.o2u_score, old.state, old.labelled)
    return _rank(case, scores, beliefs, beliefs, share)


def refuse_if_changed(inputs: Inputs, labels: Labels, runtime: Runtime) -> None:
    """Checkpoints hold a value for each sample, which must not pass to another."""
    now = hashlib.sha256(inputs.train.digests.tobytes() + labels.training.tobytes()).hexdigest()
    if runtime.checkpoints.load("dataset") not in (None, now):
        raise UserError("The images or labels have changed since this run began. Start a new one.")
    runtime.checkpoints.save("dataset", now)


def test_samples(case: Case) -> Samples | None:
    """The test split, or else a validation split that steers nothing."""
    spare = None if case.settings.settles else case.inputs.held_out("val")
    return case.inputs.held_out("test") or spare


def _trainer(case: Case, everyone: Samples, phases: dict[str, Phase]) -> Trainer:
    inputs, labels, test = case.inputs, case.labels, test_samples(case)
    monitor = Monitor(case.runtime.emit, inputs.train.split, labels, inputs.classes, test)
    return Trainer(
        settings=case.settings,
        runtime=case.runtime,
        phases=phases,
        data=everyone.subset(torch.from_numpy(labels.trained)),
        classes=len(inputs.classes),
        make_network=inputs.network_factory(),
        validation=inputs.held_out("val") if case.settings.settles else None,
        show=monitor.window(),
    )


def _scores(outcome: Outcome, labels: Labels) -> Scores:
    def spread(values: Tensor | None, blank: np.generic) -> np.ndarray:
        whole = np.full(len(labels.given), blank)
        whole[labels.trained] = blank if values is None else values.cpu().numpy()
        return whole

    return Scores(
        spread(outcome.score, np.float64("nan")),
        spread(outcome.o2u_score, np.float32("nan")),
        spread(outcome.state, np.int8(-1)),
        spread(outcome.may_flag, np.True_),
    )


def _weigh(case: Case, features: Tensor) -> Beliefs:
    runtime = case.runtime
    runtime.begin("evidence")
    with runtime.hardware.fast_matmul():
        return runtime.hardware.once(
            lambda: weigh(
                features,
                case.labels.voting,
                trusted=case.labels.trusted,
                groups=case.groups,
                classes=len(case.inputs.classes),
                settings=case.settings.evidence,
                seed=case.settings.seed,
                device=runtime.hardware.device,
                progress=runtime.advance,
            )
        )


def _rank(
    case: Case, scores: Scores, beliefs: Beliefs, evidence: Beliefs | None, share: float | None
) -> Ranking:
    """Flags exactly `share` if it is given, and else as many as the `evidence` expects."""
    inputs, labels = case.inputs, case.labels
    if share is None and evidence:
        count = expected_errors(evidence, labels)
    else:
        count = round((share or 0) * (labels.given != UNLABELLED).sum())
    exactly = share is not None
    return rank(inputs.train, inputs.classes, labels, scores, beliefs, count=count, exactly=exactly)


def _own_beliefs(
    trainer: Trainer, networks: list[Learner], everyone: Samples, given: np.ndarray
) -> Beliefs:
    """What a method's networks make of each image."""
    labels = torch.tensor(given, device=trainer.device)

    def likeliest(batch: Batch) -> Tensor:
        probabilities = mean_logits(networks, batch.view()).softmax(1)
        chosen = shortlist(probabilities, labels[batch.index])
        return torch.stack([chosen, probabilities.gather(1, chosen)], 1)

    both = trainer.infer(likeliest, everyone).cpu().numpy()
    return Beliefs(both[:, 0].astype(np.int64), both[:, 1])
