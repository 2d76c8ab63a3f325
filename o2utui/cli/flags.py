"""The flags that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option


def _flag(*names: str, help: str, panel: str, metavar: str | None = None) -> Any:
    return Option(*names, help=help, metavar=metavar, rich_help_panel=panel, show_default=False)


_DATA, _METHOD, _RUN = "Data", "Method", "Run"

RunPath = Annotated[
    Path | None,
    Argument(metavar="[RUN]", help="Default: the newest in o2u-runs/.", show_default=False),
]
LabelColumn = Annotated[str | None, _flag(help="A table's labels.", metavar="NAME", panel=_DATA)]
PathColumn = Annotated[
    str | None, _flag(help="A table's image paths.", metavar="NAME", panel=_DATA)
]
TruthColumn = Annotated[
    str | None, _flag(help="Known true labels, for metrics only.", metavar="NAME", panel=_DATA)
]
Unlabelled = Annotated[
    str | None,
    _flag(help='Placeholder labels, as in "Not sure,Skip".', metavar="LIST", panel=_DATA),
]
Test = Annotated[
    str | None, _flag(help="A test set, matched by class name.", metavar="DATA", panel=_DATA)
]
Noise = Annotated[
    str | None,
    _flag(help="Inject sym, sym-all, pair or asym noise.", metavar="KIND:RATE", panel=_DATA),
]
MovedTo = Annotated[
    Path | None,
    _flag(
        "--data", help="Where a run's dataset is now, if it has moved.", metavar="PATH", panel=_DATA
    ),
]
DryRun = Annotated[bool, _flag("--dry-run", help="Only show what would be read.", panel=_DATA)]

Preset = Annotated[
    str | None, _flag(help="Default: quick. See `o2u presets`.", metavar="NAME|FILE", panel=_METHOD)
]
Overrides = Annotated[
    list[str] | None, _flag("--set", help="Override a setting.", metavar="KEY=VALUE", panel=_METHOD)
]
Method = Annotated[
    str | None,
    _flag(help="auto (default), o2u, dst, ce or a baseline.", metavar="NAME", panel=_METHOD),
]
Backbone = Annotated[str | None, _flag(help="Any timm model.", metavar="NAME", panel=_METHOD)]
ImageSize = Annotated[int | None, _flag(help="In pixels.", metavar="N", panel=_METHOD)]
Weights = Annotated[
    Path | None, _flag(help="Local backbone weights.", metavar="FILE", panel=_METHOD)
]
Remove = Annotated[
    float | None,
    _flag(help="Flag exactly this share. Default: estimated.", metavar="FRACTION", panel=_METHOD),
]
Compare = Annotated[
    bool, _flag("--compare", help="Also train plainly, and test the difference.", panel=_METHOD)
]

Out = Annotated[Path | None, _flag(help="Default: o2u-runs/NAME-TIME.", metavar="RUN", panel=_RUN)]
Device = Annotated[
    str | None,
    _flag(help="cuda, cuda:1, mps or cpu. Default: the best.", metavar="NAME", panel=_RUN),
]
Seed = Annotated[int | None, _flag(help="Default: 0.", metavar="N", panel=_RUN)]
Json = Annotated[bool, _flag("--json", help="No interface: print JSON on stdout.", panel=_RUN)]
Detach = Annotated[bool, _flag("--detach", help="Return once it has started.", panel=_RUN)]
Foreground = Annotated[
    bool,
    _flag("--foreground", help="Train in this process: Slurm, containers, Windows.", panel=_RUN),
]


def overrides(texts: list[str] | None) -> dict[str, Any]:
    from o2utui.runs.presets import parse_override

    return dict(map(parse_override, texts or ()))


def listed(text: str | None) -> list[str] | None:
    return None if text is None else [part.strip() for part in text.split(",")]
