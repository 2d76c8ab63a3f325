"""A run as one self-contained HTML file."""

import re
import time
from pathlib import Path, PureWindowsPath

import jinja2

from o2utui.core.errors import UserError
from o2utui.core.files import replacing
from o2utui.report.charts import charts
from o2utui.report.classes import class_errors, confusion
from o2utui.report.gallery import Gallery
from o2utui.runs.advice import advice
from o2utui.runs.folder import RunFolder
from o2utui.runs.state import read_state

_SIGNATURE = b'<meta name="generator" content="o2u">'
_FOLDERS = re.compile(
    r"""(?<![^\s'"(=])(?:[A-Za-z]:\\|\\\\|/)(?=\S)(?:[^/\\\n'"]+[/\\])+(?![\s,])"""
)


def write_report(run: RunFolder, path: Path, moved_to: Path | None = None) -> list[str]:
    """Returns warnings for the author, which may name paths that the page leaves out."""
    _check_replaceable(path)
    rankings, state, config = run.read_rankings(), read_state(run), run.config
    ranking, gallery = rankings["train"], Gallery(run, rankings, moved_to)
    page = _template().render(
        config=config,
        date=time.strftime("%d %B %Y", time.localtime(config["created"])).lstrip("0"),
        summary=run.summary,
        advice=advice(run.summary, config, state.phases),
        state=state,
        suspects={split: gallery.suspects(split) for split in rankings},
        findings=gallery.findings(run.read_findings()),
        no_pictures=gallery.no_pictures,
        confusion=confusion(ranking),
        classes=class_errors(ranking),
        charts=charts(state, ranking),
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path, "w", encoding="utf-8", errors="backslashreplace") as file:
        file.write(page)
    return gallery.warnings


def _check_replaceable(path: Path) -> None:
    if not path.exists():
        return
    if not path.is_file():
        raise UserError(f"{path} is not a file. Name one, such as: -o report.html")
    with path.open("rb") as file:
        start = file.read(512)
    if start and _SIGNATURE not in start:
        raise UserError(f"{path} exists and is not an o2u report, so it stays. Choose another -o.")


def _template() -> jinja2.Template:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "number": "{:,}".format,
        "percent": "{:.1%}".format,
        # A report travels, and the author's folders are nobody else's business.
        "without_folders": lambda text: _FOLDERS.sub("…/", text),
        "relative": lambda name: f"…/{path.name}" if (path := PureWindowsPath(name)).root else name,
    }
    return templates.get_template("report.html")
