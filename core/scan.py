"""The scan: load, check, run the method, weigh the evidence, rank."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from o2utui.core.batches import Batch, Samples
from o2utui.core.checks import Checked, run_checks
from o2utui.core.conclude import (
    Labels,
    Scores,
    combined_score,
    emptied_classes,
    expected_errors,
    rank,
)
from o2utui.core.config import Settings
from o2utui.core.data import UNLABELLED, Dataset
from o2utui.core.engine import Job
from o2utui.core.errors import UserError
from o2utui.core.evidence import Beliefs, shortlist, weigh
from o2utui.core.inputs import Inputs, Loaded, load_inputs
from o2utui.core.learner import Learner, mean_logits
from o2utui.core.methods import METHODS
from o2utui.core.monitor import Monitor
from o2utui.core.noise import inject_noise
from o2utui.core.plan import announce, needs_evidence
from o2utui.core.ranking import Ranking
from o2utui.core.session import Session
from o2utui.core.summary import data_event

# ids and digests -> the class that a reviewer vouched for in each, and whether it is excluded
Reviewed = Callable[[list[str], np.ndarray], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Scan:
    ranking: Ranking
    checked: Checked
    inputs: Inputs
    # What training goes on from.
    job: Job
    trained: np.ndarray  # which entries of the ranking are the job's samples
    networks: list[Learner]
    beliefs: Beliefs


def scan(
    dataset: Dataset,
    settings: Settings,
    session: Session,
    reviewed: Reviewed | None = None,
    then_train: bool = False,
) -> Scan:
    phases = announce(dataset, settings, session, then_train)
    noisy = _with_noise(dataset, settings)
    inputs = load_inputs(noisy, settings.model, session)
    train, classes = inputs.train, dataset.classes
    labels = _labels(train, reviewed)
    session.emit(data_event(dataset, labels.given, len(inputs.skipped)))
    _refuse_if_changed(train, labels, session)
    checked = run_checks(inputs, session, settings.checks)

    trained = np.flatnonzero(labels.training != UNLABELLED)
    everyone = inputs.samples("train", labels.training)
    validation, watched = (
        inputs.held_out("val"),
        settings.train.settle or settings.o2u.pretrain.settle,
    )
    job = Job(
        settings=settings,
        session=session,
        phases=phases,
        data=everyone.subset(torch.from_numpy(trained)),
        classes=len(classes),
        make_network=lambda: inputs.network(len(classes)),
        validation=validation,
        monitor=Monitor(
            session.emit,
            ids=[train.split.ids[i] for i in trained],
            classes=classes,
            given=labels.training[trained],
            truth=None if labels.truth is None else labels.truth[trained],
            test=inputs.held_out("test") or (None if watched else validation),
        ),
    )
    outcome = METHODS[settings.method].run(job)

    def spread(values: Tensor | None, blank: np.generic) -> np.ndarray:
        whole = np.full(len(labels.given), blank)
        whole[trained] = blank if values is None else values.cpu().numpy()
        return whole

    scores = Scores(
        spread(outcome.score, np.float64("nan")),
        spread(outcome.o2u_score, np.float32("nan")),
        spread(outcome.state, np.int8(-1)),
        spread(outcome.may_flag, np.True_),
    )
    features = everyone.stored
    if not settings.model.frozen:
        first = outcome.networks[0]
        features = job.infer(lambda batch: first.features(batch.view()).half(), everyone).cpu()
        session.checkpoints.save("features", features)
    if needs_evidence(settings):
        beliefs = _weigh(features, labels, checked, len(classes), settings, session)
        count = expected_errors(beliefs, labels)
    if settings.remove is not None:
        count = round(settings.remove * (labels.given != UNLABELLED).sum())
    if settings.method == "auto":
        score = combined_score(beliefs, scores.o2u_score, settings.evidence)
        scores = replace(scores, score=score)
    else:
        beliefs = _own_beliefs(job, outcome.networks, everyone, labels.given)

    exactly = settings.remove is not None
    ranking = rank(train, classes, labels, scores, beliefs, count=count, exactly=exactly)
    if emptied := emptied_classes(ranking):
        session.emit(
            {"type": "note", "text": f"Every image is flagged in: {', '.join(emptied[:20])}."}
        )
    session.emit(ranking.suspects())
    return Scan(ranking, checked, inputs, job, trained, outcome.networks, beliefs)


def rerank(
    dataset: Dataset,
    settings: Settings,
    session: Session,
    old: Ranking,
    reviewed: Reviewed,
    share: float | None,
) -> Ranking:
    """Weighs the evidence again with reviewers' labels as certain. No network trains.

    `share` is the error rate where it is known.
    """
    announce(dataset, replace(settings, method="auto", compare=False), session, train=False)
    inputs = load_inputs(_with_noise(dataset, settings), settings.model, session)
    labels = _labels(inputs.train, reviewed)
    if not (
        np.array_equal(inputs.train.digests, old.digests) and (labels.given == old.given).all()
    ):
        raise UserError("The dataset has changed since the scan, so it cannot be re-ranked.")
    frozen = settings.model.frozen
    features = inputs.samples("train").stored if frozen else session.checkpoints.load("features")
    if features is None:
        raise UserError("The run's saved features are gone, so it cannot be re-ranked.")
    checked = run_checks(inputs, session, settings.checks)
    beliefs = _weigh(features, labels, checked, len(old.classes), settings, session)
    score = combined_score(beliefs, old.o2u_score, settings.evidence)
    scores = Scores(score, old.o2u_score, old.state, old.labelled)
    count = expected_errors(beliefs, labels) if share is None else round(share * old.labelled.sum())
    return rank(
        inputs.train, old.classes, labels, scores, beliefs, count=count, exactly=share is not None
    )


def _with_noise(dataset: Dataset, settings: Settings) -> Dataset:
    if settings.noise is None:
        return dataset
    train = dataset.train
    noisy = inject_noise(train.labels, dataset.classes, settings.noise, settings.seed)
    truth = train.labels if train.truth is None else train.truth
    return replace(dataset, train=replace(train, labels=noisy, truth=truth))


def _labels(train: Loaded, reviewed: Reviewed | None) -> Labels:
    split = train.split
    nothing = np.full(len(split.ids), UNLABELLED), np.zeros(len(split.ids), bool)
    labels = Labels(
        split.labels, *(reviewed(split.ids, train.digests) if reviewed else nothing), split.truth
    )
    if (labels.voting != UNLABELLED).sum() < 4:
        raise UserError(
            "The verdicts exclude nearly every image, which leaves nothing to learn from."
        )
    return labels


def _refuse_if_changed(train: Loaded, labels: Labels, session: Session) -> None:
    """Checkpoints hold a value for each sample, which must not pass to another."""
    now = hashlib.sha256(train.digests.tobytes() + labels.training.tobytes()).hexdigest()
    if session.checkpoints.load("dataset") not in (None, now):
        raise UserError("The images or labels have changed since this run began. Start a new one.")
    session.checkpoints.save("dataset", now)


def _weigh(
    features: Tensor,
    labels: Labels,
    checked: Checked,
    classes: int,
    settings: Settings,
    session: Session,
) -> Beliefs:
    session.begin("cross-fit")
    with session.hardware.fast_matmul():
        return session.hardware.once(
            lambda: weigh(
                features,
                labels.voting,
                trusted=labels.trusted,
                groups=checked.groups,
                classes=classes,
                settings=settings.evidence,
                seed=settings.seed,
                device=session.hardware.device,
                progress=session.advance,
            )
        )


def _own_beliefs(
    job: Job, networks: list[Learner], everyone: Samples, given: np.ndarray
) -> Beliefs:
    """What a method's networks make of each image."""
    labels = torch.tensor(given, device=job.device)

    def likeliest(batch: Batch) -> Tensor:
        probabilities = mean_logits(networks, batch.view()).softmax(1)
        chosen = shortlist(probabilities, labels[batch.index])
        return torch.stack([chosen, probabilities.gather(1, chosen)], 1)

    both = job.infer(likeliest, everyone).cpu().numpy()
    return Beliefs(both[:, 0].astype(np.int64), both[:, 1])
