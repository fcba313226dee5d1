"""Success against queries, with the fixed-horizon curve."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import BinaryIO

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from pav_core.evaluation.analysis import Section
from pav_core.evaluation.curve import selector_kind
from pav_core.evaluation.statistics import Summary
from pav_core.records.files import replacing

_CURVE_COLOUR = "#555555"
_PAV_COLOURS = ("#d1342f", "#e8890c", "#a1266f", "#7a4a1d", "#f06fa0", "#b5a000")
_OTHER_COLOURS = ("#1f6fb2", "#2a9d6f", "#7456b8", "#22a7c4", "#6c8e23", "#26366b", "#8c96a8")
_OTHER_MARKERS = "s^Dv<>PX"
_LONGEST_LABEL = 60
_STYLE = {"text.parse_math": False, "svg.hashsalt": "pav", "font.size": 10}


def save_plot(sections: Sequence[Section], target: Path | BinaryIO, kind: str | None = None) -> None:
    """One panel for each section. `kind` is png, svg or pdf; a path's suffix says it too."""
    columns = min(len(sections), 2 if len(sections) == 4 else 3)
    rows = -(-len(sections) // columns)
    names = list(dict.fromkeys(summary.selector for section in sections for summary in section.summaries))
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure(figsize=(max(7.5, 4.2 * columns), 3.7 * rows + 0.6), layout="constrained")
        legend: dict[str, Artist] = {}
        for index, section in enumerate(sections):
            legend |= _draw(figure.add_subplot(rows, columns, index + 1), section, names)
        labels = [name if len(name) <= _LONGEST_LABEL else f"{name[:25]}...{name[-32:]}" for name in legend]
        figure.legend(
            list(legend.values()),
            labels,
            loc="outside lower center",
            ncols=max(1, int(11 * figure.get_figwidth()) // (max(map(len, labels)) + 7)),
            frameon=False,
        )
        with replacing(target) if isinstance(target, Path) else nullcontext(target) as draft:
            figure.savefig(draft, format=kind, dpi=130)


def _draw(axes: Axes, section: Section, names: Sequence[str]) -> dict[str, Artist]:
    legend: dict[str, Artist] = {}
    fixed = [summary for summary in section.summaries if selector_kind(summary.selector) == "fixed"]
    if fixed:
        legend["fixed horizons"] = _draw_curve(axes, sorted(fixed, key=lambda summary: summary.mean_queries))
    pavs = [name for name in names if selector_kind(name) == "pav"]
    others = [name for name in names if selector_kind(name) not in ("pav", "fixed")]
    for summary in section.summaries:
        if summary.selector in pavs:
            colour = _PAV_COLOURS[pavs.index(summary.selector) % len(_PAV_COLOURS)]
            legend[summary.selector] = _draw_point(axes, summary, colour, "*", size=15, layer=4)
        elif summary.selector in others:
            index = others.index(summary.selector)
            colour, marker = (
                _OTHER_COLOURS[index % len(_OTHER_COLOURS)],
                _OTHER_MARKERS[index % len(_OTHER_MARKERS)],
            )
            legend[summary.selector] = _draw_point(axes, summary, colour, marker, size=6, layer=3)
    queries = [summary.mean_queries for summary in section.summaries]
    if 0 < 4 * min(queries) < max(queries):
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5)))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set(title=section.task[:_LONGEST_LABEL], xlabel="policy queries an episode", ylabel="success (%)")
    axes.set_ylim(max(axes.get_ylim()[0], -3), min(axes.get_ylim()[1], 103))
    axes.grid(color="#e8e8e8")
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)
    return legend


def _draw_curve(axes: Axes, fixed: Sequence[Summary]) -> Artist:
    queries = [summary.mean_queries for summary in fixed]
    # Many points, so that lines which are straight in queries bend on a logarithmic axis.
    along = np.union1d(queries, np.linspace(queries[0], queries[-1], 100))
    levels = 100 * np.array([(summary.success_rate, *summary.success_interval) for summary in fixed])
    success, low, high = (np.interp(along, queries, level) for level in levels.T)
    axes.fill_between(along, low, high, color=_CURVE_COLOUR, alpha=0.1, linewidth=0)
    for summary in fixed:
        _draw_point(axes, summary, _CURVE_COLOUR, "o", size=5, layer=2)
        place = summary.mean_queries, 100 * summary.success_rate
        label = f"h={summary.mean_horizon:.0f}"
        axes.annotate(label, place, (4, -11), textcoords="offset points", color=_CURVE_COLOUR, fontsize=8)
    return axes.plot(along, success, "o-", color=_CURVE_COLOUR, markersize=5, markevery=[0])[0]


def _draw_point(axes: Axes, summary: Summary, colour: str, marker: str, *, size: int, layer: int) -> Artist:
    x, y = summary.mean_queries, 100 * summary.success_rate
    low, high = summary.success_interval
    axes.vlines(x, 100 * low, 100 * high, colour, alpha=0.45, linewidth=1)
    if summary.queries_interval and summary.queries_interval[0] > 0:
        axes.hlines(y, *summary.queries_interval, colour, alpha=0.45, linewidth=1)
    return axes.plot(x, y, marker, color=colour, markersize=size, zorder=layer)[0]
