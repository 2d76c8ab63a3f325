"""The phases of a run and their relative cost, known before it starts."""

from o2utui.core.engine.runtime import Runtime
from o2utui.core.engine.schedules import Phase, stage_phase
from o2utui.core.methods import METHODS
from o2utui.core.settings import Settings

# Rough costs of one image, in training steps of a head or of a whole network. They only shape the
# estimate of the time left, whose pace is measured.
_HEAD_COSTS = {"embed": 5000, "checks": 30, "evidence": 25}
_HEAD_COSTS_ON_GPU = {"embed": 150, "checks": 50, "evidence": 10}
_NETWORK_COSTS = {"decode": 0.2, "checks": 0.1, "evidence": 0.4}


def needs_evidence(settings: Settings) -> bool:
    return METHODS[settings.method].combine is not None or settings.remove is None


def announce(
    settings: Settings, runtime: Runtime, loading: str | None, train: bool
) -> dict[str, Phase]:
    """Tells the runtime of every phase, and returns the ones that train."""
    method = METHODS[settings.method]
    first, final = method.phases(settings), stage_phase(settings.train, "train")
    wanted = {"retrain": method.retrain, "plain": settings.compare}
    last = {name: final for name in wanted if train and wanted[name]}
    phases = first | last

    names = ([loading] if loading else []) + ["checks"] * settings.checks + [*first]
    names += ["evidence"] * needs_evidence(settings) + [*last]
    on_heads = _HEAD_COSTS_ON_GPU if runtime.hardware.is_cuda else _HEAD_COSTS
    costs: dict[str, float] = dict(on_heads if settings.model.frozen else _NETWORK_COSTS)
    costs |= {name: phase.cost * len(phase.rates) for name, phase in phases.items()}
    runtime.costs = {name: costs[name] for name in names}
    rates = {name: phase.rates for name, phase in phases.items()}
    runtime.emit({"type": "plan", "phases": names, "rates": rates})
    return phases
