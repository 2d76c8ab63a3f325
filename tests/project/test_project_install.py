import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SOURCES = ("o2utui", "core", "presets")


def files_in(folder):
    found = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder) for path in found if "__pycache__" not in path.parts}


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_install_is_whole_and_runs_beside_a_users_own_core(tmp_path, route):
    source, site, home = tmp_path / "source", tmp_path / "site", tmp_path / "home"
    for name in SOURCES:
        shutil.copytree(
            ROOT / name, source / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    pip, alone = (
        [sys.executable, "-m", "pip", "-q"],
        ["--no-deps", "--no-build-isolation", "--no-index"],
    )
    if route == "wheel":
        subprocess.run([*pip, "wheel", *alone, "-w", tmp_path, source], check=True)
        (package,) = tmp_path.glob("*.whl")
    else:
        git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.org"]
        for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "test"]):
            subprocess.run([*git, *words], check=True)
        package = f"git+{source.as_uri()}"
    subprocess.run([*pip, "install", *alone, "--target", site, package], check=True)

    linked = {name / path for name in map(Path, SOURCES[1:]) for path in files_in(ROOT / name)}
    assert files_in(site / "o2utui") == files_in(ROOT / "o2utui") | linked
    assert not (site / "core").exists()

    (home / "core").mkdir(parents=True)
    (home / "core/__init__.py").write_text("raise SystemExit('the wrong core')")
    options = {"cwd": home, "env": os.environ | {"PYTHONPATH": str(site)}, "text": True}
    where = subprocess.check_output(
        [sys.executable, "-c", "import o2utui; print(o2utui)"], **options
    )
    assert str(site) in where
    demo = subprocess.check_output(
        [site / "bin/o2u", "demo", "--set", "scale=0.3", "--json"], **options
    )
    assert json.loads(demo)["precision_at_k"] > 0.9
