"""Recognises a picture among an observation's arrays, and turns it into RGB uint8 of (height, width, 3).

An array is a picture if its last axes are one of these, where an axis of colours has 3 entries:

    (height, width, colours) or (colours, height, width)    uint8 at any size; other types from 16 by 16
    (height, width, 4), (height, width, 1), (height, width)  RGBA, grey or depth, from 32 by 32

Axes before those are a batch of one and a history, whose last entry is the newest.
"""

import weakref
from collections import deque
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pav_core.records.arrays import Image
from pav_core.records.errors import PavError

_SMALLEST_COLOURED, _SMALLEST_OTHER = 16, 32
"""Pixels a side. Smaller arrays, such as keypoints or a history of joint angles, are state."""
_RANGES = ((0, 1), (-1, 1), (0, 255))
"""Of a colour picture that is not uint8. The first that fits is taken."""
_OVERSHOOT = 0.1
"""By which resizing can leave a range."""


@dataclass
class Camera:
    """How one key of an observation holds its picture, as found in the first observation."""

    name: str
    shape: tuple[int, ...]
    axes: int
    """Those of one frame: 3 with channels, 2 without."""
    channels_first: bool = False
    value_range: tuple[int, int] | None = None
    """None for uint8, for one channel, and while the picture has been all black."""
    _spare_memory: deque[bytearray] = field(default_factory=lambda: deque(maxlen=4))

    @classmethod
    def find(cls, name: str, array: NDArray[Any], *, any_size: bool = False) -> "Camera | None":
        """None for an array that is no picture. With `any_size` it is known to be meant as one."""
        shape, is_bytes = array.shape, array.dtype == np.uint8
        coloured = 1 if any_size or is_bytes else _SMALLEST_COLOURED
        other = 1 if any_size else _SMALLEST_OTHER
        if array.ndim >= 3 and shape[-1] == 3 and min(shape[-3:-1]) >= coloured:
            camera = cls(name, shape, 3)
        elif array.ndim >= 3 and shape[-3] == 3 and min(shape[-2:]) >= coloured:
            camera = cls(name, shape, 3, channels_first=True)
        elif array.ndim >= 3 and shape[-1] in (1, 4) and min(shape[-3:-1]) >= other:
            camera = cls(name, shape, 3)
        elif array.ndim >= 2 and min(shape[-2:]) >= other:
            # Four planes are a history of grey frames, unless the last is an opaque alpha channel.
            has_alpha = shape[-3:-2] == (4,) and bool((array[..., 3, :, :] == (255 if is_bytes else 1)).all())
            camera = cls(name, shape, 3, channels_first=True) if has_alpha else cls(name, shape, 2)
        elif array.ndim >= 3 and min(shape[-3:-1]) >= other:
            raise PavError(
                f"{name!r:.60} has shape {shape}, like a picture with {shape[-1]} channels",
                "Give each frame's colours an axis of their own, or flatten the array if it is state",
            )
        else:
            return None
        if not array.size or sum(length > 1 for length in shape[: -camera.axes]) > 1:
            raise PavError(
                f"{name!r:.60} has shape {shape}, which is not one camera's picture or history",
                "Give one robot's observation, with each camera under its own key",
            )
        return camera

    def describe(self, array: NDArray[Any]) -> str:
        height, width, channels = self._frame(array).shape
        frames = int(np.prod(array.shape[: -self.axes]))
        notes = [f"{width}x{height}", *["one channel"] * (channels == 1)]
        notes += [f"the last of {frames} frames"] * (frames > 1)
        notes += ["values {} to {}".format(*self.value_range)] if self.value_range else []
        return f"{self.name} ({', '.join(notes)})"

    def read(self, array: NDArray[Any]) -> Image:
        """A copy, since a driver may fill the same array again."""
        frame = self._frame(array)
        if frame.shape[2] == 1:
            return np.repeat(frame if frame.dtype == np.uint8 else _grey(frame), 3, axis=2)
        if frame.dtype == np.uint8:
            return self._copy(frame)
        low, high = self._range_of(frame)
        scaled = np.subtract(frame, low, dtype=np.float32)
        scaled *= 255 / (high - low)
        scaled += 0.5
        return np.asarray(scaled.clip(0, 255, out=scaled).astype(np.uint8))

    def _copy(self, frame: Image) -> Image:
        """Into the memory of an earlier copy that nobody uses any more. Fresh memory is five times slower."""
        memory = self._spare_memory.pop() if self._spare_memory else bytearray(frame.size)
        height, width, _ = frame.shape
        strides = (
            (width, 1, height * width) if frame.strides[2] > frame.strides[1] else None
        )  # Keep its order.
        copy: Image = np.ndarray(frame.shape, np.uint8, memory, strides=strides)
        weakref.finalize(copy, self._spare_memory.append, memory).atexit = False
        copy[:] = frame
        return copy

    def _frame(self, array: NDArray[Any]) -> NDArray[Any]:
        """(height, width, 1 or 3), as a view."""
        frame = array.reshape(self.shape)[(-1,) * (len(self.shape) - self.axes)]
        if self.axes == 2:
            return np.asarray(frame[:, :, None])
        return np.asarray((np.moveaxis(frame, 0, 2) if self.channels_first else frame)[:, :, :3])

    def _range_of(self, frame: NDArray[Any]) -> tuple[int, int]:
        least, most = float(frame.min()), float(frame.max())
        if least == most == 0 and not self.value_range:
            return _RANGES[0]
        ranges = _RANGES[-1:] if frame.dtype.kind in "iu" else _RANGES
        for low, high in [self.value_range] if self.value_range else ranges:
            if low - _OVERSHOOT <= least and most <= high + _OVERSHOOT:
                self.value_range = low, high
                return low, high
        before = ", though it began within {} to {}".format(*self.value_range) if self.value_range else ""
        raise PavError(
            f"The picture {self.name!r:.60} has values from {least:.3g} to {most:.3g}{before}",
            "Give it as uint8, before any normalisation, or flatten the array if it is state",
        )


def _grey(frame: NDArray[Any]) -> Image:
    """A depth map has no known range, so each frame is scaled by its own. Holes are black."""
    values = np.nan_to_num(frame.astype(np.float32), nan=0, posinf=0, neginf=0)
    values -= min(values.min(), 0)
    return np.asarray(np.rint(values * (255 / (values.max() or 1))).astype(np.uint8))
