"""`o2u scan`, `train` and `demo`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Literal

from typer import Argument

from o2utui.cli import flags


def _starter(command: Literal["scan", "train"], metavar: str, summary: str) -> Callable[..., None]:
    """The two commands differ only in what the worker does after the scan."""

    def start(
        data: Annotated[
            str,
            Argument(
                metavar=metavar, help="Class folders, a table, an .npz or a benchmark's name."
            ),
        ],
        label_column: flags.LabelColumn = None,
        path_column: flags.PathColumn = None,
        unlabelled: flags.Unlabelled = None,
        test: flags.Test = None,
        truth_column: flags.TruthColumn = None,
        noise: flags.Noise = None,
        moved_to: flags.MovedTo = None,
        dry_run: flags.DryRun = False,
        preset: flags.Preset = None,
        method: flags.Method = None,
        backbone: flags.Backbone = None,
        image_size: flags.ImageSize = None,
        weights: flags.Weights = None,
        remove: flags.Remove = None,
        compare: flags.Compare = False,
        overrides: flags.Overrides = None,
        out: flags.Out = None,
        device: flags.Device = None,
        seed: flags.Seed = None,
        as_json: flags.Json = False,
        detach: flags.Detach = False,
        foreground: flags.Foreground = False,
    ) -> None:
        from o2utui.cli.supervise import Manner, begin
        from o2utui.runs.spec import RunSpec

        spec = RunSpec.new(
            command,
            data,
            label_column=label_column,
            path_column=path_column,
            unlabelled=flags.listed(unlabelled),
            test=test,
            truth_column=truth_column,
            noise=noise,
            moved_to=moved_to,
            preset=preset,
            method=method,
            backbone=backbone,
            image_size=image_size,
            weights=weights,
            remove=remove,
            compare=compare or None,
            settings=flags.overrides(overrides),
            device=device,
            seed=seed,
        )
        if dry_run and spec.source:
            from o2utui.data import read_dataset
            from o2utui.ui.dryrun import print_dry_run

            print_dry_run(read_dataset(spec.source), as_json)
        else:
            begin(spec, out, Manner(as_json, detach, foreground))

    start.__name__, start.__doc__ = command, summary
    return start


scan = _starter("scan", "DATA", "Rank and flag the wrong labels of a dataset.")
train = _starter(
    "train",
    "DATA|RUN",
    "Train a classifier in spite of wrong labels; from a RUN, with its verdicts.",
)


def demo(
    overrides: flags.Overrides = None,
    out: flags.Out = None,
    device: flags.Device = None,
    seed: flags.Seed = None,
    as_json: flags.Json = False,
    detach: flags.Detach = False,
    foreground: flags.Foreground = False,
) -> None:
    """Watch it find labels that were spoiled on purpose. Built-in data, no network."""
    from o2utui.cli.supervise import Manner, begin
    from o2utui.data.origin import Source
    from o2utui.runs.spec import RunSpec

    settings = flags.overrides(overrides)
    spec = RunSpec.new("scan", None, preset="demo", settings=settings, device=device, seed=seed)
    begin(replace(spec, source=Source(path="digits")), out, Manner(as_json, detach, foreground))
