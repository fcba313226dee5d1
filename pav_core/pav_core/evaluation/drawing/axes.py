"""From data to a box of a drawing, with ticks and a legend."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pav_core.evaluation.drawing.shapes import FAINT, GRID, LETTER_WIDTH, Area, Box, Dot, Line, Shape, Text
from pav_core.records.arrays import Floats

Span = tuple[float, float]
_LEGEND_ROW = 18


@dataclass(frozen=True)
class Axes:
    """Each method gives shapes at data coordinates. What lies outside the spans is drawn at their edge."""

    box: Box
    x: Span
    y: Span
    log_x: bool = False

    def at(self, x: ArrayLike, y: ArrayLike) -> Floats:
        """(N, 2) pixels. A single x or y holds for all points."""
        x, span = (np.log(x), np.log(self.x)) if self.log_x else (x, self.x)
        across = np.interp(x, span, (self.box.left, self.box.right))  # type: ignore[arg-type]
        down = np.interp(y, self.y, (self.box.bottom, self.box.top))  # type: ignore[arg-type]
        points = np.empty((max(across.size, down.size), 2))
        points[:, 0], points[:, 1] = across, down
        return points

    def line(
        self,
        x: ArrayLike,
        y: ArrayLike,
        colour: str,
        width: float = 1,
        *,
        dashed: bool = False,
        opacity: float = 1,
    ) -> Line:
        return Line(self.at(x, y), colour, width, dashed, opacity)

    def dot(self, x: float, y: float, colour: str, radius: float = 3.5, tip: str = "") -> Dot:
        across, down = self.at(x, y)[0]
        return Dot(across, down, radius, colour, tip)

    def band(
        self, x: ArrayLike, low: ArrayLike, high: ArrayLike, colour: str, opacity: float, tip: str = ""
    ) -> Area:
        """The area between two curves, or with two x and single heights a rectangle."""
        return Area(np.vstack([self.at(x, low), self.at(x, high)[::-1]]), colour, opacity, tip)

    def x_axis(self, title: str = "", *, whole: bool = True, grid: bool = False) -> list[Shape]:
        """Takes 18 pixels below the box, or 34 with a title. `whole` keeps the ticks at whole numbers."""
        left, _, right, bottom = self.box
        shapes: list[Shape] = [self.line(self.x, self.y[0], FAINT)]
        most = int(np.clip((right - left) / 36, 2, 14))
        for tick in _log_ticks(self.x) if self.log_x else ticks(self.x, most, whole=whole):
            across = self.at(tick, 0)[0, 0]
            shapes += [self.line(tick, self.y, GRID)] * grid
            shapes.append(Line(np.array([(across, bottom), (across, bottom + 3)]), FAINT))
            shapes.append(Text(across, bottom + 11, f"{tick:g}", anchor="middle"))
        return shapes + [Text((left + right) / 2, bottom + 27, title, anchor="middle")] * bool(title)

    def y_axis(self, values: Iterable[float] | None = None, unit: str = "") -> list[Shape]:
        """Grid lines, with their values to the left of the box."""
        shapes: list[Shape] = []
        most = max(2, int((self.box.bottom - self.box.top) / 20))
        for tick in ticks(self.y, most) if values is None else values:
            line = self.line(self.x, tick, GRID)
            shapes += [line, Text(self.box.left - 6, line.points[0, 1], f"{tick:g}{unit}", anchor="end")]
        return shapes


def span_of(values: ArrayLike, margin: float = 0.05, at_least: float = 1e-3) -> Span:
    """Holds all the values, with a share of their range to spare at each end."""
    low, high = float(np.min(values)), float(np.max(values))  # type: ignore[arg-type]
    half = max(high - low, at_least, 1e-9 * abs(high)) * (0.5 + margin)
    return (low + high) / 2 - half, (low + high) / 2 + half


def ticks(span: Span, most: int, *, whole: bool = False) -> list[float]:
    """Round values within the span, at most `most` intervals apart from first to last."""
    low, high = span
    rough = max((high - low) / most, float(whole))
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough * (1 - 1e-9))
    return [index * step for index in range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)]


def legend(
    entries: Sequence[tuple[str, str]], left: float, top: float, right: float
) -> tuple[list[Shape], float]:
    """Rows of (name, colour), and the height at which they end."""
    shapes: list[Shape] = []
    x, y = left, top + _LEGEND_ROW / 2
    for name, colour in entries:
        width = 28 + 11 * LETTER_WIDTH * len(name)
        if x > left and x + width - 14 > right:
            x, y = left, y + _LEGEND_ROW
        shapes += [Dot(x + 4, y, 4, colour), Text(x + 13, y, name)]
        x += width
    return shapes, y + _LEGEND_ROW / 2


def _log_ticks(span: Span) -> list[float]:
    powers = range(math.floor(math.log10(span[0])), math.ceil(math.log10(span[1])))
    rounded = (factor * 10.0**power for power in powers for factor in (1, 2, 5))
    return [tick for tick in rounded if span[0] <= tick <= span[1]]
