"""`o2u predict`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from o2utui.cli import flags
from o2utui.core.errors import UserError

_HEADER = ("path", "label", "confidence", "second_label")


def predict(
    run: Annotated[Path, Argument(metavar="RUN", help="A run of `o2u train`, or its model file.")],
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Images, folders or an .npz.")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="The CSV to write.")
    ] = Path("predictions.csv"),
    device: flags.Device = None,
) -> None:
    """Label new images with a trained model."""
    from rich.console import Console

    from o2utui import api
    from o2utui.data.cells import as_cell, write_csv
    from o2utui.text import printable

    if output.exists():
        raise UserError(f"{output} already exists and is never overwritten. Choose another -o.")
    if not output.parent.is_dir():
        raise UserError(f"There is no folder {output.parent} to write {output.name} in.")
    with Console(stderr=True).status("Labelling") as status:
        predictions, skipped = api.predict(
            run,
            paths,
            device or "auto",
            lambda done, total: status.update(f"Labelling {done:,} of {total:,}"),
        )
    rows = (
        (as_cell(p.path), as_cell(p.label), f"{p.confidence:.4f}", as_cell(p.second_label))
        for p in predictions
    )
    write_csv(output, _HEADER, rows)
    for name, reason in skipped:
        print(printable(f"Skipped {name}: {reason}"), file=sys.stderr)
    print(printable(f"Labelled {len(predictions):,}, skipped {len(skipped):,}: {output}"))
