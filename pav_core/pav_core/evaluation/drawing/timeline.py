"""A whole episode along its steps: each query's horizon, the cuts and the alarm."""

from collections.abc import Sequence

import numpy as np

from pav_core.evaluation.drawing.axes import Axes, span_of
from pav_core.evaluation.drawing.queries import Query, drawable, queries_of, step_count
from pav_core.evaluation.drawing.shapes import (
    BLUE,
    GREEN,
    INK,
    MUTED,
    PURPLE,
    RED,
    Area,
    Box,
    Drawing,
    Shape,
    Text,
    Track,
)
from pav_core.records.episode import Check, EpisodeRecord

_LEFT, _RIGHT, _TOP, _BOTTOM = 96, 16, 14, 20
_HORIZONS_HEIGHT, _LANE_HEIGHT, _GAP = 48, 26, 8


def draw_timeline(record: EpisodeRecord, width: int, steps: int = 0) -> Drawing:
    """The axis is at least `steps` long, so that several episodes can share one scale."""
    queries, span = queries_of(record), (0, max(step_count(record), steps, 1))
    checks = [check for check in record.checks if not check.skipped]
    valued = [query for query in queries if query.decision.choice.value is not None]
    boxes = [Box(_LEFT, _TOP, width - _RIGHT, _TOP + _HORIZONS_HEIGHT)]

    def next_lane() -> Box:
        top = boxes[-1].bottom + _GAP
        boxes.append(boxes[-1]._replace(top=top, bottom=top + _LANE_HEIGHT))
        return boxes[-1]

    longest = max([1, *(len(query.decision.actions) for query in queries)])
    shapes = _horizons(Axes(boxes[0], span, (0, longest)), queries)
    if checks:
        shapes += _surprise(next_lane(), span, checks)
    if valued:
        shapes += _value(Axes(next_lane(), span, (0, 1)), valued)
    whole = boxes[0]._replace(bottom=boxes[-1].bottom)
    shapes += [*Axes(whole, span, (0, 1)).x_axis(), Text(4, whole.bottom + 11, "step")]
    description = "The horizon of each query, along the episode's steps"
    return Drawing(width, int(whole.bottom) + _BOTTOM, description, shapes, Track(whole, *span))


def _horizons(axes: Axes, queries: Sequence[Query]) -> list[Shape]:
    """A bar is as high as its horizon, and as wide as the steps that ran."""
    shapes = [*axes.y_axis([axes.y[1]]), _name(axes, "horizon")]
    pixel = (axes.x[1] - axes.x[0]) / (axes.box.right - axes.box.left)
    for query in queries:
        choice = query.decision.choice
        pixels = query.executed / pixel
        across = query.step, query.step + max(query.executed - pixel * (pixels > 3), pixel)
        tip = f"{query.heading}, at step {query.step}" if pixels > 3 else ""
        shapes.append(axes.band(across, 0, choice.horizon, RED if choice.alarm else BLUE, 0.55, tip))
        if pixels > 7 * len(str(choice.horizon)) + 1:
            x, y = axes.at(np.mean(across), choice.horizon)[0]
            shapes.append(Text(x, y - 7, str(choice.horizon), INK, 10, "middle"))
    for cut in (query.cut for query in queries if query.cut):
        line = axes.line(cut.step, axes.y, PURPLE, 1.5)
        arrow = line.points[1] + np.array([(-5, -7), (5, -7), (0, 1)])
        shapes += [line, Area(arrow, PURPLE, tip=f"Cut at step {cut.step}")]
    if alarmed := next((query for query in queries if query.decision.choice.alarm), None):
        line = axes.line(alarmed.step, axes.y, RED, 1.5)
        x = min(line.points[1, 0] + 4, axes.box.right - 30)
        shapes += [line, Text(x, axes.box.top + 7, "alarm", RED, bold=True)]
    return shapes


def _surprise(box: Box, span: tuple[int, int], checks: Sequence[Check]) -> list[Shape]:
    steps, surprises, limits = drawable([(one.step, one.surprise, one.threshold) for one in checks]).T
    axes = Axes(box, span, span_of([surprises, limits], margin=0.1))
    shapes: list[Shape] = [
        _name(axes, "surprise"),
        axes.line(span, np.median(limits), PURPLE, dashed=True, opacity=0.5),
    ]
    for check, step, surprise in zip(checks, steps, surprises, strict=True):
        shapes.append(axes.dot(step, surprise, *((PURPLE, 3.5) if check.cut else (MUTED, 1.5))))
    return shapes


def _value(axes: Axes, queries: Sequence[Query]) -> list[Shape]:
    steps, values = drawable(np.array([(one.step, one.decision.choice.value) for one in queries], float)).T
    held = axes.line(np.repeat([*steps, axes.x[1]], 2)[1:-1], np.repeat(values, 2), GREEN, 1.5)
    return [*axes.y_axis([0, 1]), _name(axes, "P(success)"), held]


def _name(axes: Axes, words: str) -> Text:
    return Text(4, (axes.box.top + axes.box.bottom) / 2, words)
