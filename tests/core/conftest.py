"""A record of all that a run's networks were given, answered and were trained on."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pytest
import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector

import o2utui
from o2utui.core.engine.batches import Batch
from o2utui.core.engine.learner import Learner
from o2utui.core.engine.trainer import Trainer

SHORT = {
    "checks": False,
    "model.precision": "float32",
    "model.hidden": 16,
    "optimiser.min_steps": 1,
    "train": {"epochs": 3, "rate": 0.03, "batch": 40, "schedule": "constant"},
    "o2u.pretrain": {"epochs": 2, "rate": 0.02, "batch": 60},
    "o2u": {"cycles": 2, "cycle_length": 3, "high_rate": 0.04, "low_rate": 0.01, "batch": 30},
    "dst": {"epochs": 4, "warmup": 2, "rate": 0.025, "batch": 24, "schedule": "constant"},
}


class Call(NamedTuple):
    learner: Learner
    inputs: Tensor
    logits: Tensor


class Update(NamedTuple):
    learner: Learner
    inputs: Tensor
    logits: Tensor
    loss: float
    gradient: Tensor  # of the loss, by the logits
    rate: float
    fresh_optimiser: bool
    before: Tensor  # the weights
    after: Tensor

    def minimises(self, loss_of_logits):
        """In value and in gradient, so that a term which is detached or missing shows."""
        logits = self.logits.clone().requires_grad_()
        loss = loss_of_logits(logits)
        (gradient,) = torch.autograd.grad(loss, logits)
        same_value = self.loss == pytest.approx(loss.item(), abs=1e-4)
        return same_value and torch.allclose(self.gradient, gradient, atol=1e-5)


@dataclass
class Step:
    batch: Batch
    forwards: list[Call] = field(default_factory=list)  # in training mode
    predictions: list[Call] = field(default_factory=list)  # in evaluation mode
    updates: list[Update] = field(default_factory=list)

    @property
    def update(self):
        (only,) = self.updates
        return only


@dataclass
class Sweep:
    phase: str
    epoch: int
    steps: list[Step] = field(default_factory=list)

    @property
    def samples(self):
        return sorted(torch.cat([step.batch.index for step in self.steps]).tolist())

    @property
    def learner(self):
        (only,) = {step.update.learner for step in self.steps}
        return only

    @property
    def rate(self):
        (only,) = {update.rate for step in self.steps for update in step.updates}
        return only


class Recording:
    def __init__(self, patch):
        self.all_sweeps, self.trainer, self.result, self.last_to_predict = [], None, None, None
        self._epoch, self._step = None, None
        for name in ("epochs", "sweep"):
            self._wrap(patch, Trainer, name)
        for name in ("__call__", "predict", "update"):
            self._wrap(patch, Learner, name)

    def sweeps(self, phase):
        found = [sweep for sweep in self.all_sweeps if sweep.phase == phase]
        assert found, f"nothing trained in {phase}"
        return found

    def steps(self, phase):
        return [step for sweep in self.sweeps(phase) for step in sweep.steps]

    def logits(self, learner):
        """Of every training sample, as the network now is."""
        return self.trainer.infer(lambda batch: learner.predict(batch.view()))

    def _wrap(self, patch, owner, name):
        real, spy = getattr(owner, name), getattr(self, f"_on_{name.strip('_')}")
        patch.setattr(owner, name, lambda *args, **options: spy(real, *args, **options))

    def _on_epochs(self, real, trainer, phase, *state, **options):
        self.trainer = trainer
        for epoch in real(trainer, phase, *state, **options):
            self._epoch = phase, epoch
            yield epoch

    def _on_sweep(self, real, trainer, step, among=None):
        self.all_sweeps.append(sweep := Sweep(*self._epoch))

        def recorded(batch):
            self._step = Step(batch)
            losses = step(batch)
            sweep.steps.append(self._step)
            self._step = None
            return losses

        return real(trainer, recorded, among)

    def _on_call(self, real, learner, inputs):
        self._step.forwards.append(Call(learner, inputs, logits := real(learner, inputs)))
        return logits

    def _on_predict(self, real, learner, inputs):
        logits, self.last_to_predict = real(learner, inputs), learner
        if self._step:
            self._step.predictions.append(Call(learner, inputs, logits))
        return logits

    def _on_update(self, real, learner, loss):
        def weights():
            parameters = learner.network.parameters()
            return parameters_to_vector(parameters).detach()

        (call,) = [
            call
            for call in self._step.forwards
            if call.learner is learner and call.logits.requires_grad
        ]
        (gradient,) = torch.autograd.grad(loss, call.logits, retain_graph=True)
        rate, fresh = learner.optimiser.param_groups[0]["lr"], not learner.optimiser.state
        seen = learner, call.inputs, call.logits.detach(), loss.item(), gradient, rate, fresh
        before = weights()
        real(learner, loss)
        self._step.updates.append(Update(*seen, before, weights()))


@pytest.fixture
def record(blobs):
    """Trains a method briefly on 120 embeddings in unequal classes, a quarter of them misfiled."""

    def run(method, settings=None, remove=0.25):
        embeddings, truth = blobs((60, 36, 24))
        given = np.where(np.arange(120) % 4 == 0, (truth + 1) % 3, truth)
        with pytest.MonkeyPatch.context() as patch:
            run.current = recording = Recording(patch)
            recording.result = o2utui.train(
                embeddings,
                given,
                method=method,
                remove=remove,
                device="cpu",
                settings=SHORT | (settings or {}),
            )
        return recording

    return run
