"""The reports: HTML pages that need no other file and run no script."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from pav_core.control.learn.course import Lesson
from pav_core.control.results import EpisodeResult, abort_lines
from pav_core.evaluation import wording
from pav_core.evaluation.analysis import Analysis
from pav_core.evaluation.drawing.lesson import draw_lesson
from pav_core.evaluation.drawing.timeline import draw_timeline
from pav_core.evaluation.plot import draw_plot
from pav_core.evaluation.timelines import Timeline
from pav_core.evaluation.view.templates import render
from pav_core.records.files import replace_file

_MAX_PANELS = 12
_CHART_WIDTH = 1074


def write_report(
    path: Path, analysis: Analysis, about: Mapping[str, object], timelines: Sequence[Timeline] = ()
) -> None:
    """For a comparison of selectors. `about` says how the episodes came about, and is shown as it is."""
    longest = max((len(timeline.record.steps) for timeline in timelines), default=0)
    page = render(
        "report.html.jinja",
        analysis=analysis,
        about=about,
        headline_plot=draw_plot(analysis.sections[:1]),
        task_plot=draw_plot(analysis.tasks) if 1 < len(analysis.tasks) <= _MAX_PANELS else None,
        aborts=abort_lines(analysis.episodes),
        examples=[
            (one, EpisodeResult.of(one.record), draw_timeline(one.record, _CHART_WIDTH, longest))
            for one in timelines
        ],
        wording=wording,
    )
    replace_file(path, page)


def write_learning_report(path: Path, lessons: Sequence[Lesson], about: Mapping[str, object]) -> None:
    """For `learn`: each task's verdict, its success over the episodes, and each candidate's record."""
    charts = [(lesson, draw_lesson(lesson, _CHART_WIDTH) if lesson.episodes else None) for lesson in lessons]
    replace_file(path, render("learning_report.html.jinja", lessons=charts, about=about, wording=wording))
