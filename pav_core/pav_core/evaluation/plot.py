"""Success against queries, with the fixed-horizon curve."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from pathlib import Path

import numpy as np

from pav_core.evaluation.analysis import Section
from pav_core.evaluation.curve import selector_kind
from pav_core.evaluation.drawing.axes import Axes, legend, span_of
from pav_core.evaluation.drawing.shapes import BLUE, INK, MUTED, Box, Drawing, Shape, Text, shortened
from pav_core.evaluation.statistics import Summary

_PAV_COLOURS = (BLUE, "#0ea5c4", "#6d4fd8", "#1e3a8a", "#7aa7ff")
_OTHER_COLOURS = ("#d97706", "#0f8a5f", "#d92d20", "#a626c4", "#7a4a1d", "#f06fa0", "#9aa300", "#1b2230")
_PANEL_HEIGHT = 300
_PANEL_WIDTHS = {1: 720, 2: 520, 3: 360}
"""By the number of columns."""


def save_plot(sections: Sequence[Section], path: Path) -> None:
    """As SVG or PNG, by the path's suffix."""
    draw_plot(sections).save(path)


def draw_plot(sections: Sequence[Section]) -> Drawing:
    """One panel for each section."""
    columns = min(len(sections), 2 if len(sections) == 4 else 3)
    width, rows = _PANEL_WIDTHS[columns], -(-len(sections) // columns)
    names = dict.fromkeys(summary.selector for section in sections for summary in section.summaries)
    pavs = [name for name in names if selector_kind(name) == "pav"]
    others = [name for name in names if selector_kind(name) not in ("pav", "fixed")]
    colours = dict([*zip(pavs, cycle(_PAV_COLOURS)), *zip(others, cycle(_OTHER_COLOURS))])
    entries = [(shortened(name, 60), colour) for name, colour in colours.items()]
    entries += [("fixed horizons", MUTED)] * (len(colours) < len(names))
    shapes, bottom = legend(entries, 50, rows * _PANEL_HEIGHT, columns * width)
    for index, section in enumerate(sections):
        left, top = index % columns * width, index // columns * _PANEL_HEIGHT
        shapes += _panel(
            section, Box(left + 50, top + 30, left + width - 20, top + _PANEL_HEIGHT - 42), colours
        )
    return Drawing(columns * width, int(bottom) + 4, "Success against policy queries", shapes)


def _panel(section: Section, box: Box, colours: Mapping[str, str]) -> list[Shape]:
    queries = [summary.mean_queries for summary in section.summaries]
    is_wide = 0 < 4 * min(queries) < max(queries)
    x = (min(queries) / 1.25, max(queries) * 1.25) if is_wide else span_of(queries, 0.15, at_least=2)
    low, high = span_of([100 * np.array(one.success_interval) for one in section.summaries], at_least=10)
    axes = Axes(box, x, (max(low, -3), min(high, 103)), log_x=is_wide)
    shapes = [*axes.y_axis(unit=" %"), *axes.x_axis("policy queries an episode", whole=False, grid=True)]
    title = f"Success on {shortened(section.task, int(box.right - box.left) // 8 - 11)}"
    shapes.append(Text(box.left, box.top - 14, title, INK, 13, bold=True))
    if fixed := [summary for summary in section.summaries if summary.selector not in colours]:
        shapes += _curve(axes, sorted(fixed, key=lambda summary: summary.mean_queries))
    for summary in section.summaries:
        if colour := colours.get(summary.selector):
            shapes += _point(axes, summary, colour, 6.5 if selector_kind(summary.selector) == "pav" else 4.5)
    return shapes


def _curve(axes: Axes, fixed: Sequence[Summary]) -> list[Shape]:
    queries = [summary.mean_queries for summary in fixed]
    # Many points, so that lines which are straight in queries bend on a logarithmic axis.
    along = np.union1d(queries, np.linspace(queries[0], queries[-1], 60))
    levels = 100 * np.array([(summary.success_rate, *summary.success_interval) for summary in fixed])
    success, low, high = (np.interp(along, queries, level) for level in levels.T)
    shapes: list[Shape] = [axes.band(along, low, high, MUTED, 0.12), axes.line(along, success, MUTED, 1.5)]
    for summary in fixed:
        x, y = axes.at(summary.mean_queries, 100 * summary.success_rate)[0]
        shapes += [
            *_point(axes, summary, MUTED, 3.5),
            Text(x + 5, y + 11, f"h={summary.mean_horizon:.0f}", size=10),
        ]
    return shapes


def _point(axes: Axes, summary: Summary, colour: str, radius: float) -> list[Shape]:
    x, y = summary.mean_queries, 100 * summary.success_rate
    shapes: list[Shape] = [axes.line(x, 100 * np.array(summary.success_interval), colour, opacity=0.5)]
    if summary.queries_interval and summary.queries_interval[0] > 0:
        shapes.append(axes.line(summary.queries_interval, y, colour, opacity=0.5))
    return [*shapes, axes.dot(x, y, colour, radius, f"{summary.selector}: {y:.1f} % at {x:.1f} queries")]
