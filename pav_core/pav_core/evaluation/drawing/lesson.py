"""What `learn` did in one task: success over the episodes, above one row for each candidate."""

from collections.abc import Sequence

import numpy as np

from pav_core.control.learn.advice import Record
from pav_core.control.learn.course import Lesson
from pav_core.evaluation.drawing.axes import Axes, legend, span_of
from pav_core.evaluation.drawing.shapes import (
    BLUE,
    FAINT,
    GREEN,
    GRID,
    INK,
    MUTED,
    RED,
    Area,
    Box,
    Drawing,
    Shape,
    Text,
    shortened,
)
from pav_core.records.arrays import Floats

_LEFT, _GAINS_WIDTH, _GAP = 200, 230, 30
_CURVE_TOP, _CURVE_BOTTOM = 28, 188
_ROWS_TOP, _ROW = 232, 22
_NAME_LETTERS = 30
_SMALLEST_WINDOW, _WINDOWS_IN_A_RUN = 10, 6


def draw_lesson(lesson: Lesson, width: int) -> Drawing:
    success = np.array([episode.success for episode in lesson.episodes], dtype=np.float64)
    ran = np.array([episode.assignment.candidate for episode in lesson.episodes])
    span, right = (0.5, len(success) + 0.5), width - _GAINS_WIDTH - _GAP
    bottom = _ROWS_TOP + _ROW * len(lesson.records)
    drawing = Drawing(width, bottom + 38, "Success over the episodes, and each candidate's record")
    drawing.add(*_curve(Axes(Box(_LEFT, _CURVE_TOP, right, _CURVE_BOTTOM), span, (0, 100)), lesson, success))

    rows = Axes(Box(_LEFT, _ROWS_TOP, right, bottom), span, (-len(lesson.records), 0))
    drawing.add(Text(_LEFT, _ROWS_TOP - 13, "Which candidate ran when", INK, 12, bold=True))
    drawing.add(*legend([("success", GREEN), ("failure", RED)], right - 140, _ROWS_TOP - 22, width)[0])
    for index, record in enumerate(lesson.records):
        top, is_chosen = _ROWS_TOP + index * _ROW, record.candidate == lesson.advice.run
        suffix = " (baseline)" * (record.candidate == lesson.baseline)
        name = shortened(record.candidate + suffix, _NAME_LETTERS)
        stripe = Box(0, top + 1, width, top + _ROW - 1).corners
        drawing.add(Area(stripe, *((BLUE, 0.1) if is_chosen else (GRID, 0.4))))
        drawing.add(Text(6, top + _ROW / 2, name, INK, bold=is_chosen))
        for outcome, colour, heights in ((1, GREEN, (0.14, 0.5)), (0, RED, (0.5, 0.86))):
            episodes = 1.0 + np.flatnonzero((ran == record.candidate) & (success == outcome))
            drawing.add(*_marks(rows, episodes, -index - heights[0], -index - heights[1], colour))
    drawing.add(*rows.x_axis("episode"))
    drawing.add(*_gains(Box(right + _GAP, _ROWS_TOP, width - 14, bottom), lesson.records))
    return drawing


def trailing_mean(values: Floats, window: int) -> Floats:
    """(N,) -> (N,): the mean of the last `window` values, or of all so far."""
    sums, ends = np.concatenate([[0], values.cumsum()]), np.arange(1, len(values) + 1)
    starts = np.maximum(ends - window, 0)
    return np.asarray((sums[ends] - sums[starts]) / (ends - starts))


def _curve(axes: Axes, lesson: Lesson, success: Floats) -> list[Shape]:
    window = min(len(success), max(_SMALLEST_WINDOW, len(success) // _WINDOWS_IN_A_RUN))
    title = f"Success in the last {window} episodes, whichever candidate ran"
    shapes = [Text(axes.box.left, 10, title, INK, 12, bold=True), *axes.y_axis(range(0, 101, 25), " %")]
    ends = np.arange(min(window, _SMALLEST_WINDOW), len(success) + 1)  # Most of the rise comes early.
    means = 100 * trailing_mean(success, window)[ends - 1]
    shapes += [axes.line(ends, means, BLUE, 2), axes.dot(ends[-1], means[-1], BLUE), *axes.x_axis()]
    levels = {
        record.candidate: 100 * record.successes / record.episodes
        for record in lesson.records
        if record.candidate in (lesson.baseline, lesson.advice.run)
    }
    above = -np.inf
    for candidate, level in sorted(levels.items(), key=lambda item: -item[1]):
        colour = MUTED if candidate == lesson.baseline else BLUE
        line = axes.line(axes.x, level, colour, dashed=True)
        above = max(line.points[0, 1], above + 14)  # The two labels must not cover each other.
        words = f"{shortened(candidate, _NAME_LETTERS - 4)}: {level:.0f} % in all"
        shapes += [line, Text(axes.box.right + 8, above, words, colour)]
    return shapes


def _marks(axes: Axes, episodes: Floats, top: float, bottom: float, colour: str) -> list[Shape]:
    """A tick for each episode, or one for all that share a pixel."""
    pixels_each = (axes.box.right - axes.box.left) / (axes.x[1] - axes.x[0])
    _, distinct = np.unique(np.floor(episodes * pixels_each), return_index=True)
    width = float(np.clip(pixels_each - 1, 1, 12))
    return [axes.line(episode, (top, bottom), colour, width) for episode in episodes[distinct]]


def _gains(box: Box, records: Sequence[Record]) -> list[Shape]:
    ends = [end for record in records for end in record.gain_interval or ()]
    axes = Axes(box, span_of(100 * np.array([0, *ends]), at_least=10), (-len(records), 0))
    shapes: list[Shape] = [Text(box.left, box.top - 13, "Gain over the baseline", INK, 12, bold=True)]
    shapes += [*axes.x_axis("points of success"), axes.line(0, axes.y, FAINT)]
    for index, record in enumerate(records):
        if record.gain is not None and record.gain_interval:
            low, high = 100 * np.array(record.gain_interval)
            colour = GREEN if low > 0 else RED if high < 0 else MUTED
            tip = f"{100 * record.gain:+.1f} points ({low:+.1f} to {high:+.1f})"
            shapes.append(axes.line((low, high), -index - 0.5, colour, 2, opacity=0.6))
            shapes.append(axes.dot(100 * record.gain, -index - 0.5, colour, 4, tip))
    return shapes
