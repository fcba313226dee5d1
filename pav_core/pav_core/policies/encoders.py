"""Picture encoders, for the contexts that PAV builds."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from pav_core.records.arrays import Floats, Image

Encoder = Callable[[Sequence[Image]], Floats]
"""N pictures of any sizes to (N, F) features."""

ENCODERS = ("thumbnails",)
DEFAULT_ENCODER = "thumbnails"
_THUMBNAIL_SIDE = 8


@cache
def open_encoder(name: str) -> Encoder:
    return thumbnails


def thumbnails(pictures: Sequence[Image], side: int = _THUMBNAIL_SIDE) -> Floats:
    """(N, 3 side²): the mean colour of each cell of a grid, from 0 to 1."""
    import cv2  # A policy's server has no OpenCV.

    cells = [cv2.resize(picture, (side, side), interpolation=cv2.INTER_AREA) for picture in pictures]
    return np.array(cells, np.float32).reshape(len(pictures), -1) / 255
