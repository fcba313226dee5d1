"""A drawing is a list of shapes, which comes out as SVG for a page or as pixels for a video.

Positions are (x, y) in pixels from the top left corner. Colours are `#rrggbb`.
"""

import html
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from io import BytesIO
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from pav_core.records.arrays import Floats
from pav_core.records.errors import PavError
from pav_core.records.files import replace_file

PAPER, INK, MUTED, FAINT, GRID = "#ffffff", "#1b2230", "#5f6b7c", "#a9b2bf", "#e6e9ee"
BLUE, GREEN, RED, AMBER, PURPLE = "#2563eb", "#0f8a5f", "#d92d20", "#d97706", "#a626c4"
LETTER_WIDTH = 0.56
"""Of an average letter, as a share of the text's size."""
_DASH = 4
_OVERSAMPLING = 2
"""Pillow draws jagged edges, so a picture is drawn this much larger and then shrunk."""


@dataclass(frozen=True, eq=False)
class Line:
    points: Floats
    """(N, 2)."""
    colour: str
    width: float = 1.0
    dashed: bool = False
    opacity: float = 1.0

    @cached_property
    def svg(self) -> str:
        dashes = f' stroke-dasharray="{_DASH}"' * self.dashed
        return (
            f'<path d="{_path(self.points)}" fill="none" stroke="{self.colour}" '
            f'stroke-width="{self.width:g}"{dashes}{_opacity(self.opacity)}/>'
        )

    def paint(self, pen: ImageDraw.ImageDraw, scale: float) -> None:
        for part in _dashes(self.points) if self.dashed else [self.points]:
            width = max(1, round(self.width * scale))
            pen.line((part * scale).ravel().tolist(), _rgba(self.colour, self.opacity), width, "curve")


@dataclass(frozen=True, eq=False)
class Area:
    points: Floats
    """(N, 2): the corners."""
    colour: str
    opacity: float = 1.0
    tip: str = ""
    """Shown by a browser under the pointer."""

    @cached_property
    def svg(self) -> str:
        start = f'path d="{_path(self.points)}z" fill="{self.colour}"{_opacity(self.opacity)}'
        return _element(start, self.tip)

    def paint(self, pen: ImageDraw.ImageDraw, scale: float) -> None:
        pen.polygon((self.points * scale).ravel().tolist(), _rgba(self.colour, self.opacity))


@dataclass(frozen=True)
class Dot:
    x: float
    y: float
    radius: float
    colour: str
    tip: str = ""

    @cached_property
    def svg(self) -> str:
        start = f'circle cx="{self.x:.1f}" cy="{self.y:.1f}" r="{self.radius:g}" fill="{self.colour}"'
        return _element(start, self.tip)

    def paint(self, pen: ImageDraw.ImageDraw, scale: float) -> None:
        x, y, radius = self.x * scale, self.y * scale, self.radius * scale
        pen.ellipse((x - radius, y - radius, x + radius, y + radius), self.colour)


@dataclass(frozen=True)
class Text:
    """One line, whose middle height is at `y`."""

    x: float
    y: float
    words: str
    colour: str = MUTED
    size: float = 11
    anchor: Literal["start", "middle", "end"] = "start"
    bold: bool = False
    """In SVG only: Pillow's own font has one weight."""

    @cached_property
    def svg(self) -> str:
        weight = ' font-weight="600"' * self.bold
        return (
            f'<text x="{self.x:.1f}" y="{self.y + 0.35 * self.size:.1f}" fill="{self.colour}" '
            f'font-size="{self.size:g}" text-anchor="{self.anchor}"{weight}>{_escaped(self.words)}</text>'
        )

    def paint(self, pen: ImageDraw.ImageDraw, scale: float) -> None:
        pen.text(
            (self.x * scale, (self.y + 0.35 * self.size) * scale),
            printable(self.words),
            self.colour,
            _font(self.size * scale),
            anchor={"start": "ls", "middle": "ms", "end": "rs"}[self.anchor],
        )


Shape = Line | Area | Dot | Text


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    @property
    def corners(self) -> Floats:
        left, top, right, bottom = self
        return np.array([(left, top), (right, top), (right, bottom), (left, bottom)])


class Track(NamedTuple):
    """Where a player's cursor runs: the box's left edge is one step of the episode, and its right another."""

    box: Box
    first_step: int
    last_step: int

    def x_at(self, step: float) -> float:
        return float(np.interp(step, (self.first_step, self.last_step), (self.box.left, self.box.right)))


@dataclass
class Drawing:
    width: int
    height: int
    description: str
    """For a reader who cannot see it."""
    shapes: list[Shape] = field(default_factory=list)
    """From back to front."""
    track: Track | None = None

    def add(self, *shapes: Shape) -> None:
        self.shapes += shapes

    def copy(self) -> "Drawing":
        """It shares the shapes so far, which are then turned into SVG only once."""
        return replace(self, shapes=list(self.shapes))

    def svg(self) -> str:
        """Safe to put into a page as it is: all text in it is escaped."""
        track = ""
        if self.track:
            numbers = (*self.track.box, self.track.first_step, self.track.last_step)
            track = f' data-track="{" ".join(f"{number:g}" for number in numbers)}"'
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {self.width} {self.height}" '
            f'width="{self.width}" height="{self.height}" '
            f'role="img" aria-label="{_escaped(self.description)}" '
            f'font-family="system-ui, sans-serif" stroke-linejoin="round"{track}>'
            f'<rect width="100%" height="100%" fill="{PAPER}"/>'
            f"{''.join(shape.svg for shape in self.shapes)}</svg>"
        )

    def picture(self, scale: int = 1, *, transparent: bool = False) -> Image.Image:
        """`scale` times the drawing's size: RGB on white, or RGBA to lay over another picture."""
        larger = scale * _OVERSAMPLING
        size = self.width * larger, self.height * larger
        picture = Image.new("RGBA", size) if transparent else Image.new("RGB", size, PAPER)
        pen = ImageDraw.Draw(picture, "RGBA")
        for shape in self.shapes:
            shape.paint(pen, larger)
        return picture.reduce(_OVERSAMPLING)

    def save(self, path: Path) -> None:
        if path.suffix.lower() == ".svg":
            replace_file(path, self.svg() + "\n")
        elif path.suffix.lower() == ".png":
            self.picture(scale=2).save(file := BytesIO(), "PNG", optimize=True)
            replace_file(path, file.getvalue())
        else:
            raise PavError(f"A chart cannot be saved as {path.name}", "End the name with .svg or .png")


def shortened(words: str, letters: int) -> str:
    """Keeps both ends, since selectors and paths often differ only in the last letters."""
    if len(words) <= letters:
        return words
    head = (letters - 1) // 2
    return f"{words[:head]}\u2026{words[head + 1 - letters :]}"


def _path(points: Floats) -> str:
    """Each point relative to the one before it, which compresses far better."""
    tenths = np.rint(points * 10)
    tenths[1:] -= tenths[:-1].copy()
    return "m" + ("%g " * tenths.size % tuple((tenths.ravel() / 10).tolist())).rstrip()


def _dashes(points: Floats) -> Iterator[Floats]:
    along = np.concatenate([[0], np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum()])
    for start in np.arange(0, along[-1], 2 * _DASH):
        yield np.column_stack([np.interp((start, start + _DASH), along, column) for column in points.T])


def _element(start: str, tip: str) -> str:
    return f"<{start}><title>{_escaped(tip)}</title></{start.split()[0]}>" if tip else f"<{start}/>"


def _opacity(opacity: float) -> str:
    return f' opacity="{opacity:g}"' if opacity < 1 else ""


def _rgba(colour: str, opacity: float) -> tuple[int, ...]:
    return *ImageColor.getrgb(colour), round(255 * opacity)


def printable(words: str) -> str:
    """With a space in place of each control code."""
    return words if words.isprintable() else "".join(one if one.isprintable() else " " for one in words)


def _escaped(words: str) -> str:
    return html.escape(printable(words))


@cache
def _font(size: float) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
