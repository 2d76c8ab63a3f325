"""o2u report"""

from pathlib import Path
from typing import Annotated

import typer

from o2utui.cli import flags


def report(
    run: flags.RunPath = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Default: report.html in the run."),
    ] = None,
    data: flags.MovedTo = None,
) -> None:
    """Write one HTML file to share. It holds its pictures and needs no network."""
    from o2utui.report import write_report
    from o2utui.runs.folder import RunFolder
    from o2utui.text import printable

    folder = RunFolder.open(run)
    path = output or folder.path / "report.html"
    for warning in write_report(folder, path, data):
        typer.echo(printable(warning), err=True)
    typer.echo(printable(f"Wrote {path}"))
