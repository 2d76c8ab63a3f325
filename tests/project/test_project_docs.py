"""The commands and code that the docs show."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import typer

from o2utui.cli import app
from o2utui.runs.presets import parse_override, resolve

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    return [text for kind, text in found if kind == language]


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("o2u ")]


@pytest.mark.parametrize(
    "words", [words for page in PAGES for words in commands(page)], ids=" ".join
)
def test_every_command_parses(words):
    command = typer.main.get_command(app).commands[words[0]]
    options = command.make_context(words[0], list(words[1:])).params
    overrides = dict(map(parse_override, options.get("overrides") or options.get("settings") or ()))
    assert resolve(options.get("preset") or "quick", overrides)


def test_the_first_run_works_as_written(o2u, pictures, tiny_backbone, tmp_path):
    pictures.rename(tmp_path / "photos")
    for name in ("new-photos", "held-out"):
        shutil.copytree(tmp_path / "photos", tmp_path / name)
    offline = [f"--{name.replace('_', '-')}={value}" for name, value in tiny_backbone.items()]
    for words in commands(ROOT / "docs/first-run.md"):
        if words[0] != "review":  # it needs a terminal, and has tests of its own
            o2u(*words, *(offline if words[0] == "scan" else ()))
    assert len((tmp_path / "labels.csv").read_text().splitlines()) == 73
    assert (tmp_path / "fixed/changes.csv").exists() and (tmp_path / "scan/report.html").exists()


def test_the_python_examples_run(pictures, tiny_backbone, blobs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pictures.rename("photos")
    shutil.copy("photos/blue/3.png", "new.png")
    embeddings, labels = blobs()
    names = {"embeddings": embeddings, "labels": labels, "offline": tiny_backbone}
    for code in blocks(ROOT / "docs/api.md", "python"):
        exec(re.sub(r'((?:scan|train)\("photos")', r"\1, **offline", code), names)
    assert names["label"] == "blue"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists()


def test_the_readme_the_justfile_and_ci_share_their_commands():
    demo, test = (line for line in "".join(blocks(PAGES[0], "sh")).splitlines() if "venv" in line)
    assert demo in (justfile := (ROOT / "Justfile").read_text()) and test in justfile
    assert test in (ROOT / ".ci/run").read_text()
