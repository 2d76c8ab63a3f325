"""The phases of a run and their relative cost, known before it starts."""

from o2utui.core.config import Settings
from o2utui.core.data import Dataset
from o2utui.core.errors import UserError
from o2utui.core.inputs import loading_phase
from o2utui.core.methods import METHODS
from o2utui.core.schedules import Phase, stage_phase
from o2utui.core.session import Session

# Rough costs of one image, in training steps of a head or of a whole network. They only shape the
# estimate of the time left, whose pace is measured.
_HEAD_COSTS = {"embed": 5000, "checks": 30, "cross-fit": 25}
_HEAD_COSTS_ON_GPU = {"embed": 150, "checks": 50, "cross-fit": 10}
_NETWORK_COSTS = {"decode": 0.2, "checks": 0.1, "cross-fit": 0.4}


def needs_evidence(settings: Settings) -> bool:
    return settings.method == "auto" or settings.remove is None


def announce(
    dataset: Dataset, settings: Settings, session: Session, train: bool
) -> dict[str, Phase]:
    """Tells the session of every phase, and returns the ones that train."""
    if dataset.val is None and (settings.train.settle or settings.o2u.pretrain.settle):
        raise UserError(f"`settle` watches a validation split, and {dataset.name} has none.")
    if settings.compare and dataset.test is None and dataset.val is None:
        raise UserError("--compare needs images to compare on: add --test DATA.")
    method = METHODS[settings.method]
    first, last = method.phases(settings), {}
    if train and method.retrain:
        last["retrain"] = stage_phase(settings.train, "train")
    if train and settings.compare:
        last["plain"] = stage_phase(settings.train, "train")
    phases = first | last

    loading = loading_phase(dataset, settings.model)
    names = [loading] if loading else []
    names += (
        ["checks"] * settings.checks + [*first] + ["cross-fit"] * needs_evidence(settings) + [*last]
    )
    on_heads = _HEAD_COSTS_ON_GPU if session.hardware.is_cuda else _HEAD_COSTS
    costs: dict[str, float] = dict(on_heads if settings.model.frozen else _NETWORK_COSTS)
    costs |= {name: phase.cost * len(phase.rates) for name, phase in phases.items()}
    session.costs = {name: costs[name] for name in names}
    rates = {name: phase.rates for name, phase in phases.items()}
    session.emit({"type": "plan", "phases": names, "rates": rates})
    return phases
