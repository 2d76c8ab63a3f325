import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from o2utui.runs import launch
from o2utui.runs.folder import RunFolder
from o2utui.runs.state import read_state

O2U = shlex.quote(str(Path(sys.executable).with_name("o2u")))


def eventually(look):
    deadline = time.monotonic() + 90
    while not (found := look()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


class Terminal:
    """A tmux server of its own, running one command at 80x24."""

    def __init__(self, socket, command, folder):
        self.socket = socket
        self.tmux("new", "-d", "-x", "80", "-y", "24", "-c", folder, f"{command}; sleep 100")

    def tmux(self, *arguments):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", self.socket, *arguments]
        return subprocess.run(command, capture_output=True, encoding="utf-8").stdout

    def sees(self, pattern):
        return eventually(lambda: re.search(pattern, self.tmux("capture-pane", "-p", "-J")))


@pytest.fixture
def open_terminal(tmp_path):
    opened = []
    # A socket's path is limited to about 100 bytes, which tmp_path can exceed.
    with tempfile.TemporaryDirectory() as sockets:

        def open_terminal(command):
            opened.append(Terminal(Path(sockets, str(len(opened))), command, tmp_path))
            return opened[-1]

        yield open_terminal
        for terminal in opened:
            terminal.tmux("kill-server")
    if (tmp_path / "run").exists():
        launch.request_stop(RunFolder(tmp_path / "run"))


@pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")
def test_a_run_outlives_its_terminal_and_is_found_again(tmp_path, embeddings, open_terminal):
    run = RunFolder(tmp_path / "run")
    first = open_terminal(
        f"OMP_NUM_THREADS=1 {O2U} scan {embeddings.name} --out run --set o2u.cycles=5000"
    )
    first.sees("Loss by group")
    first.tmux("kill-server")
    before = len(read_state(run).epochs)
    eventually(lambda: len(read_state(run).epochs) > before + 20)

    second = open_terminal(f"{O2U} watch run")
    second.sees("(?s)● running.*✓ pretrain.*● cycles.*Loss by group.*top 0-5%")
    assert int(second.sees(r"epoch ([\d,]+) of")[1].replace(",", "")) > before
    second.tmux("send-keys", "q")
    second.sees("o2u watch run")
    assert run.is_alive()

    third = open_terminal(f"{O2U} watch run")
    third.sees("s stop")
    third.tmux("send-keys", "s")
    third.sees("Stop this run")
    third.tmux("send-keys", "y")
    third.sees("(?s)■ stopped.*c continue")
    assert not run.is_alive()
