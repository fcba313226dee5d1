"""Picture encoders, for the contexts that PAV builds. benchmarks/anchored/encoders.py compares them."""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache

import numpy as np

from pav_core.records.arrays import Floats, Image

Encoder = Callable[[Sequence[Image]], Floats]
"""N pictures of any sizes to (N, F) features."""

ENCODERS = ("colours", "dinov2")
DEFAULT_ENCODER = "colours"

_SIDE = 56
_GRID = 4
_AXES = [[1, 1, 1], [2, -1, -1], [-1, 2, -1], [-1, -1, 2], [1, -1, 0], [0, 1, -1], [1, 0, -1]]
_HUES = np.array([*_AXES, *np.negative(_AXES)], np.float32) / 2
"""(14, 3): light, dark, and twelve hues round the colour circle."""
_PLACES = np.linspace(-1, 1, _SIDE, dtype=np.float32)
_DARK = 5
"""Of 255: keeps the noise of a black picture from being magnified."""


@cache
def open_encoder(name: str) -> Encoder:
    if name == "dinov2":
        from pav_core.policies.dinov2 import Dinov2

        return Dinov2()
    return colours


def colours(pictures: Sequence[Image]) -> Floats:
    """(N, 90): where each hue stands out (x, y) and how much, then the mean colours of a 4 by 4 grid.

    Each channel is divided by its mean, so that exposure and white balance do not count.
    """
    small = [_thumbnail(picture) for picture in pictures]
    count, cell = len(small), _SIDE // _GRID
    pixels = np.array(small).transpose(0, 3, 1, 2).reshape(count, 3, -1).astype(np.float32, order="C")
    pixels /= pixels.mean(axis=2, keepdims=True) + _DARK
    contrast = _HUES @ (pixels - pixels.mean(axis=2, keepdims=True))
    salience = np.square(np.maximum(contrast, 0)).reshape(count, len(_HUES), _SIDE, _SIDE)
    columns, rows = salience.sum(axis=2), salience.sum(axis=3)
    total = rows.sum(axis=2)
    places = [lines @ _PLACES / (total + 1e-3) for lines in (columns, rows)]
    grid = pixels.reshape(count, 3, _GRID, cell, _GRID, cell).mean(axis=3).mean(axis=4)
    return np.hstack([*places, np.sqrt(total) / _SIDE, grid.reshape(count, -1)])


def _thumbnail(picture: Image) -> Floats:
    """(56, 56, 3): the mean over each pixel's area, rounded to whole levels, as OpenCV's INTER_AREA gives it.

    The picture is centred on a black square, so that it gives the same before and after openpi's padding.
    """
    height, width, _ = picture.shape
    side, rows = max(height, width), np.zeros((_SIDE, width * 3), np.float32)
    lines = picture.reshape(height, width * 3)
    for row, band, shares in _bands(height, side):  # One product with all the shares takes five times longer.
        np.dot(shares, lines[band].astype(np.float32), out=rows[row])
    return np.asarray(np.rint(_shares(width, side) @ rows.reshape(_SIDE, width, 3)))


@lru_cache(maxsize=64)
def _shares(length: int, side: int) -> Floats:
    """(56, length): the share that each of `length` pixels, centred on `side`, has in each of the 56."""
    edges = np.arange(_SIDE + 1)[:, None] * side / _SIDE - (side - length) // 2
    covered = np.clip(edges - np.arange(length), 0, 1)
    return np.asarray(np.diff(covered, axis=0) * _SIDE / side, np.float32)


@lru_cache(maxsize=64)
def _bands(length: int, side: int) -> list[tuple[int, slice, Floats]]:
    """For each row of `_shares` that is not all zero: its index, and the place and values of the rest."""
    bands = []
    for row, shares in enumerate(_shares(length, side)):
        if len(used := np.flatnonzero(shares)):
            band = slice(used[0], used[-1] + 1)
            bands.append((row, band, shares[band]))
    return bands
