import json
import os
import time

from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from o2utui.runs import charts
from o2utui.runs.state import EventTail, RunState, glance, read_state, status_json

START = {"type": "start", "device": "cpu"}


def end(status, **more):
    return {"type": "end", "status": status, **more}


@seed(1)
@settings(
    max_examples=60,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.data())
def test_a_log_cut_anywhere_then_resumed_folds_to_the_same_history(run, story, append, data):
    run.events_path.unlink(missing_ok=True)
    append(run, *(event | {"time": 0} for event in story()))
    whole, expected = run.events_path.read_bytes(), read_state(run)

    cut = data.draw(st.integers(0, len(whole) - 1))
    damage = data.draw(st.sampled_from([b"", b"\n", b"\0" * 40, b"\0" * 40 + b"\n", b"\xff\xfe"]))
    run.events_path.write_bytes(whole[:cut] + damage)
    tail = EventTail(run)
    assert set(tail.poll().epochs) <= set(expected.epochs)

    split = data.draw(st.integers(0, len(whole)))
    for piece in whole[:split], whole[split:]:
        with run.events_path.open("ab") as log:
            log.write(piece)
        tail.poll()
    for state in tail.state, read_state(run):
        assert state.status == "done"
        assert (state.epochs, state.divisions) == (expected.epochs, expected.divisions)
        assert (state.notes, state.scatter) == (expected.notes, expected.scatter)


def test_the_lock_tells_running_from_crashed(run, append):
    append(run, START)
    with run.lock():
        assert read_state(run).status == "running"
    state = read_state(run)
    assert (state.status, "killed" in state.error) == ("crashed", True)


def test_a_crash_is_explained_by_the_log_only_if_that_came_last(run, append):
    append(run, START)
    run.log_path.write_text("Traceback\n  ...\nMemoryError: no room\n\n")
    assert read_state(run).error == "MemoryError: no room"
    os.utime(run.log_path, (0, time.time() - 60))
    assert "killed" in read_state(run).error


def test_a_new_run_gets_a_moment_to_start(run):
    assert read_state(run).status == "starting"
    run.update_config(created=time.time() - 60)
    assert read_state(run).status == "crashed"


def test_an_old_end_does_not_end_a_resumed_run(run, append):
    append(run, START, end("failed", error="disk full", bad_input=True))
    tail = EventTail(run)
    state = tail.poll()
    assert (state.status, state.error, state.bad_input) == ("failed", "disk full", True)
    with run.lock():
        assert (tail.poll().status, state.error) == ("starting", None)
        append(run, START)
        assert (tail.poll().status, state.bad_input) == ("running", False)


def test_a_worker_that_ends_during_a_poll_has_not_crashed(run, append, monkeypatch):
    append(run, START)
    looks = []

    def ends_after_the_first_look(_):
        looks.append(None)
        if len(looks) == 2:
            append(run, end("done"))
        return len(looks) == 1

    monkeypatch.setattr(type(run), "is_alive", ends_after_the_first_look)
    tail = EventTail(run)
    assert [tail.poll().status, tail.poll().status] == ["running", "done"]


def test_the_pause_before_a_resume_is_not_working_time(run):
    begin = START | {"device": ""}
    events = [(0, begin), (3, START), (5, end("stopped")), (1000, begin), (1002, end("done"))]
    run.events_path.write_text("".join(json.dumps(e | {"time": t}) + "\n" for t, e in events))
    assert read_state(run).seconds == 7


def test_a_glance_reads_only_the_end_of_a_long_log(run, story, append):
    step = next(event for event in story() if event["type"] == "step") | {"progress": 0.4}
    append(run, START, *[step] * 5000, end("stopped"))
    assert glance(run).seen["step"] < 3000
    run.update_summary(flagged=3)
    assert status_json(run) == {
        "evidence": None,
        "run": str(run.path),
        "status": "stopped",
        "phase": "embed",
        "progress": 0.4,
        "error": None,
        "flagged": 3,
    }


def test_charts_and_phases_follow_the_fold_under_way():
    rates = {"cycles": [0.1], "fold 1 cycles": [0.2], "fold 1 dst": [0.3], "fold 2 cycles": [0.4]}
    state = RunState()
    state.apply({"type": "plan", "phases": [*rates, "evidence"], "rates": rates}, 0)
    state.apply({"type": "epoch", "phase": "cycles", "epoch": 0, "loss": 1.0}, 0)
    assert list(state.outline) == ["cycles", "fold 1", "fold 2", "evidence"]
    assert list(state.rates) == ["cycles"]
    state.apply({"type": "epoch", "phase": "fold 1 cycles", "epoch": 0, "loss": 2.0}, 0)
    state.apply({"type": "step", "phase": "fold 1 dst"}, 0)
    assert list(state.outline) == ["cycles", "fold 1 cycles", "fold 1 dst", "fold 2", "evidence"]
    assert list(state.rates) == ["fold 1 cycles", "fold 1 dst"]
    assert charts.losses(state)[0].points["all images"].tolist() == [[1, 2]]
