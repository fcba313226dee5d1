"""Picture encoders, for the contexts that PAV builds. benchmarks/study/contexts.py compares them."""

from collections.abc import Callable, Sequence
from functools import cache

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
    colours([np.zeros((_SIDE, _SIDE, 3), np.uint8)])  # Imports OpenCV before the first query.
    return colours


def colours(pictures: Sequence[Image]) -> Floats:
    """(N, 90): where each hue stands out (x, y) and how much, then the mean colours of a 4 by 4 grid.

    Each channel is divided by its mean, so that exposure and white balance do not count.
    """
    import cv2  # A policy's server has no OpenCV.

    small = [cv2.resize(_squared(one), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA) for one in pictures]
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


def _squared(picture: Image) -> Image:
    """Centred on black, so that a picture gives the same features before and after openpi's padding."""
    height, width, _ = picture.shape
    if height == width:
        return picture
    square = np.zeros((max(height, width), max(height, width), 3), np.uint8)
    top, left = (len(square) - height) // 2, (len(square) - width) // 2
    square[top : top + height, left : left + width] = picture
    return square
