"""One HTML page that needs no other file and runs no script."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from io import BytesIO
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from pav_core.control.results import abort_lines
from pav_core.evaluation import wording
from pav_core.evaluation.analysis import Analysis, Section
from pav_core.evaluation.plot import save_plot
from pav_core.evaluation.timelines import Timeline
from pav_core.records.files import replace_file

_MAX_PANELS = 12


def write_report(
    path: Path, analysis: Analysis, about: Mapping[str, object], timelines: Sequence[Timeline] = ()
) -> None:
    """`about` says how the episodes came about, and is shown as it is."""
    templates = Environment(
        loader=PackageLoader("pav_core.evaluation", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["base64"] = lambda content: b64encode(content).decode()
    page = templates.get_template("report.html.jinja").render(
        analysis=analysis,
        about={name.replace("_", " "): value for name, value in about.items() if value != ""},
        headline_plot=_svg(analysis.sections[:1]),
        task_plot=_svg(analysis.tasks) if 1 < len(analysis.tasks) <= _MAX_PANELS else None,
        aborts=abort_lines(analysis.episodes),
        timelines=timelines,
        longest=max([1, *(timeline.result.steps for timeline in timelines)]),
        wording=wording,
    )
    replace_file(path, page.encode(errors="replace"))


def _svg(sections: Sequence[Section]) -> bytes:
    file = BytesIO()
    save_plot(sections, file, "svg")
    return file.getvalue()
