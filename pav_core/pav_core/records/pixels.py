"""Conversions that give OpenCV's very pixels, in NumPy. Policies were trained on those pixels.

Each follows OpenCV's integer arithmetic, so that the rounding is the same too.
"""

import numpy as np
from numpy.typing import NDArray

from pav_core.records.arrays import Image

_YUV_BITS = 20
_Y_GAIN, _V_TO_RED, _V_TO_GREEN, _U_TO_GREEN, _U_TO_BLUE = 1220542, 1673527, -852492, -409993, 2116026
"""ITU-R BT.601 in its studio range, times 2 ** _YUV_BITS."""
_WEIGHT_ONE = 2**11


def from_yuv422(pixels: Image, order: str) -> Image:
    """(H, W, 2) to RGB. `order` is "yuyv" or "uyvy": the four bytes of two neighbouring pixels."""
    pairs = pixels.reshape(len(pixels), -1, 4)
    u, v = (pairs[..., order.index(part)].astype(np.int32) - 128 for part in "uv")
    colours = _V_TO_RED * v, _V_TO_GREEN * v + _U_TO_GREEN * u, _U_TO_BLUE * u
    rgb = np.empty((*pairs.shape[:2], 2, 3), np.uint8)
    for side, byte in enumerate((order.index("y"), order.rindex("y"))):
        luma = (pairs[..., byte].astype(np.int32) - 16).clip(min=0) * _Y_GAIN + (1 << _YUV_BITS - 1)
        for channel, colour in enumerate(colours):
            rgb[:, :, side, channel] = ((luma + colour) >> _YUV_BITS).clip(0, 255)
    return rgb.reshape(*pixels.shape[:2], 3)


def from_bayer(mosaic: Image, pattern: str) -> Image:
    """(H, W) to RGB, at least 3 a side. `pattern` names the colours of the first 2 x 2 pixels, as "rggb".

    A colour that a pixel lacks is the mean of the neighbours that have it. The edges repeat their neighbours.
    """
    wide, (height, width) = mosaic.astype(np.uint16), mosaic.shape
    rgb = np.empty((height - 2, width - 2, 3), np.uint8)
    for row in (1, 2):
        for column in (1, 2):
            for channel, colour in enumerate("rgb"):
                near = [(down, right) for down in (-1, 0, 1) for right in (-1, 0, 1)]
                near = [
                    (down, right)
                    for down, right in near
                    if _at(pattern, row + down, column + right) == colour
                ]
                near = [(0, 0)] if (0, 0) in near else near
                total = sum(
                    wide[row + down : height - 1 + down : 2, column + right : width - 1 + right : 2]
                    for down, right in near
                )
                rgb[row - 1 :: 2, column - 1 :: 2, channel] = (total + len(near) // 2) // len(near)
    return np.pad(rgb, [(1, 1), (1, 1), (0, 0)], mode="edge")


def sample_bilinearly(image: Image, width: int, height: int) -> Image:
    """Resize without antialiasing: each new pixel mixes the four old ones around its centre."""
    upper, lower, upper_weight, lower_weight = _neighbours(image.shape[0], height)
    left, right, left_weight, right_weight = _neighbours(image.shape[1], width)
    # Within a row, the three colours of a pixel are three columns.
    left, right = ((3 * side[:, None] + np.arange(3)).ravel() for side in (left, right))
    left_weight, right_weight = left_weight.repeat(3), right_weight.repeat(3)
    total = np.full((height, 3 * width), 2, np.int32)
    for rows, weight in ((upper, upper_weight), (lower, lower_weight)):
        lines = image[rows].reshape(height, -1)
        across = lines.take(left, axis=1) * left_weight + lines.take(right, axis=1) * right_weight
        total += (weight[:, None] * (across >> 4)) >> 16
    return (total >> 2).astype(np.uint8).reshape(height, width, 3)


def _at(pattern: str, row: int, column: int) -> str:
    return pattern[2 * (row % 2) + column % 2]


def _neighbours(old: int, new: int) -> tuple[NDArray[np.int32], ...]:
    """Along one axis: the old pixels before and after each new one's centre, and their weights."""
    centres = ((np.arange(new) + 0.5) * (1 / (new / old)) - 0.5).astype(np.float32)
    before = np.floor(centres)
    weights = np.rint(_WEIGHT_ONE * np.stack([1 - (centres - before), centres - before]))
    places = np.clip([before, before + 1], 0, old - 1)
    return (*places.astype(np.int32), *weights.astype(np.int32))
