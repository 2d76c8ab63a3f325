"""Carries out a request: in the detached process, in the foreground, or for the API."""

import signal
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from o2utui.core.config import Settings
from o2utui.core.data import Dataset, read_dataset
from o2utui.core.errors import Stopped, UserError
from o2utui.core.events import Emit, Event
from o2utui.core.ranking import Finding, Ranking
from o2utui.core.summary import data_event, summarise
from o2utui.runs.dataset import present_source
from o2utui.runs.folder import Run
from o2utui.runs.recording import explain, recording
from o2utui.runs.request import Request, is_first_process
from o2utui.runs.state import read_state
from o2utui.runs.verdicts import matched, read_verdicts, trusted_labels

if TYPE_CHECKING:
    from o2utui.core.classifier import Classifier
    from o2utui.core.session import Session

_KEPT_CHECKPOINTS = ("checks", "features")  # re-ranking reads these


@dataclass(frozen=True)
class Result:
    ranking: Ranking
    summary: dict[str, Any]  # what `--json` prints
    skipped: list[tuple[str, str]]  # id, reason
    findings: list[Finding] | None  # None where the checks did not run
    model: "Classifier | None"  # from `train` only
    run: Path | None


def execute(
    request: Request, run: Run | None, show: Emit | None = None, dataset: Dataset | None = None
) -> Result:
    """Starts or resumes `run`. Without one, nothing is written but the cache."""
    started, written = time.monotonic(), run if is_first_process() else None
    with ExitStack() as stack:
        listeners = [show] if show and is_first_process() else []
        if written:
            listeners.append(stack.enter_context(recording(written)))
        notes: list[str] = []

        def emit(event: Event) -> None:
            if event["type"] == "note":
                notes.append(event["text"])
            for listener in listeners:
                listener(event)

        stop_requested = stack.enter_context(_stop_requests(run))
        if dataset is None:
            if request.source is None:
                raise UserError("This run was made from arrays in memory, so it cannot resume.")
            dataset = read_dataset(request.source)
        emit(data_event(dataset, dataset.train.labels, len(dataset.skipped)))
        if written:
            written.update_config(classes=dataset.classes)
        session = stack.enter_context(_session(request.settings, run, emit, stop_requested))
        result = _work(request, dataset, session, run)
        seconds = read_state(written).seconds if written else time.monotonic() - started
        result.summary.update(
            seconds=round(seconds, 2), notes=[*dataset.notes, *dict.fromkeys(notes)]
        )
        if written:
            _store(result, written)
    if written:
        for checkpoint in written.checkpoints_path.iterdir():
            if checkpoint.name not in _KEPT_CHECKPOINTS:
                checkpoint.unlink()
    return result


def rerank(run: Run) -> None:
    """Replaces a finished run's ranking with one that takes its verdicts as certain."""
    settings = Request.of(run).settings
    with run.lock(), _session(settings, run, lambda _: None, lambda: False) as session:
        from o2utui.core.scan import rerank

        old, dataset = run.read_ranking(), read_dataset(present_source(run, with_test=False))
        reviewed = partial(trusted_labels, read_verdicts(run), classes=old.classes)
        share = run.summary.get("audit", {}).get("rate", settings.remove)
        run.write_ranking(rerank(dataset, settings, session, old, reviewed, share))


def _work(request: Request, dataset: Dataset, session: "Session", run: Run | None) -> Result:
    # Only now is torch loaded: bad input has been refused without waiting for it.
    from o2utui.core.classifier import assemble
    from o2utui.core.scan import scan
    from o2utui.core.train import evaluate, train

    judged, trains = request.parent or run, request.command == "train"
    verdicts = read_verdicts(judged) if judged else []
    reviewed = partial(trusted_labels, verdicts, classes=dataset.classes) if verdicts else None
    found = scan(dataset, request.settings, session, reviewed, then_train=trains)
    if verdicts:
        count = len(
            {verdict for _, verdict in matched(verdicts, found.ranking.ids, found.ranking.digests)}
        )
        gone = "" if count == len(verdicts) else " The other images have changed or gone."
        session.emit(
            {"type": "note", "text": f"Applied {count:,} of {len(verdicts):,} verdicts.{gone}"}
        )
    networks, inputs, checked = (
        train(found) if trains else found.networks,
        found.inputs,
        found.checked,
    )
    summary = {
        "run": run and str(run.path),
        **summarise(found.ranking),
        **evaluate(found, networks),
    }
    summary |= {"skipped": len(inputs.skipped), "model": trains}
    if checked.findings is not None:
        kinds = Counter[str](finding.kind for finding in checked.findings)
        searched = (
            ["duplicate", "leak", "outlier"] if len(inputs.splits) > 1 else ["duplicate", "outlier"]
        )
        summary["findings"] = {kind: kinds[kind] for kind in searched}
    if checked.error:
        summary["findings_error"] = checked.error
    model, images = None, dataset.train.images is not None
    if trains:
        modules = [learner.network for learner in networks]
        model = assemble(modules, dataset.classes, inputs.model, inputs.scaling, images)
    return Result(
        found.ranking, summary, inputs.skipped, checked.findings, model, run.path if run else None
    )


def _store(result: Result, run: Run) -> None:
    run.write_skipped(result.skipped)
    if result.findings is not None:
        run.write_findings(result.findings)
    if result.model is not None:
        result.model.save(run.model_path)
    run.write_ranking(result.ranking)
    run.update_summary(**result.summary)


@contextmanager
def _session(
    settings: Settings, run: Run | None, emit: Emit, stop_requested: Callable[[], bool]
) -> Iterator["Session"]:
    from o2utui.core.checkpoints import Checkpoints
    from o2utui.core.hardware import use_hardware
    from o2utui.core.session import Session

    with use_hardware(settings.device, settings.model.precision) as hardware:
        emit({"type": "start", "device": str(hardware)})
        checkpoints = Checkpoints(
            run.checkpoints_path if run else None, emit, writes=hardware.rank == 0
        )
        yield Session(hardware, emit, checkpoints, stop_requested)


@contextmanager
def _stop_requests(run: Run | None) -> Iterator[Callable[[], bool]]:
    """`o2u stop`, and SIGTERM as Slurm and container runtimes send it."""
    terminated = threading.Event()
    with ExitStack() as stack:
        if run and threading.current_thread() is threading.main_thread():
            before = signal.signal(signal.SIGTERM, lambda *_: terminated.set())
            stack.callback(signal.signal, signal.SIGTERM, before)
        yield lambda: terminated.is_set() or (run is not None and run.stop_path.exists())


def main(task: str, path: str) -> None:
    try:
        run = Run.open(Path(path))
        if task == "rerank":
            rerank(run)
        else:
            execute(Request.of(run), run)
    except Stopped:
        pass
    except (UserError, OSError) as error:
        sys.exit(explain(error))


if __name__ == "__main__":
    main(*sys.argv[1:])
