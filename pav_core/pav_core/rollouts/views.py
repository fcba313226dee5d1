"""Camera frames for watching a bag, kept few and small. Training reads none of them."""

import io

import numpy as np
import PIL.Image

from pav_core.records.errors import PavError
from pav_core.records.images import decode
from pav_core.rollouts import messages
from pav_core.rollouts.storage import RawMessage

_RAW, _COMPRESSED = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
_QUALITY = 75
_SMALL_BYTES = 16 * 2**10
"""A frame of at most this size is kept as it came."""


class Throttle:
    """Lets `rate` frames a second pass, by their stamps. A camera at that rate loses none to its jitter."""

    _MAX_CREDIT = 4.0

    def __init__(self, rate: float) -> None:
        self._rate = rate
        self._credit = self._MAX_CREDIT
        self._stamp = 0

    def passes(self, stamp: int) -> bool:
        self._credit = min(self._MAX_CREDIT, self._credit + abs(stamp - self._stamp) * 1e-9 * self._rate)
        self._stamp = stamp
        passes = self._credit >= 1
        self._credit -= passes
        return passes


def small_frame(frame: RawMessage, width: int) -> RawMessage:
    """As a JPEG at most `width` wide; a raw topic's goes to `<topic>/compressed`, as in image_transport.

    What is no colour picture, such as depth, stays as it came.
    """
    if len(frame.data) <= _SMALL_BYTES or frame.type_name not in (_RAW, _COMPRESSED):
        return frame
    try:
        message = messages.deserialize(frame.data, frame.type_name)
        picture = PIL.Image.fromarray(decode(message))
    except (PavError, messages.BadMessage):
        return frame
    if picture.width > width:
        size = width, max(1, round(picture.height * width / picture.width))
        picture = picture.resize(size, PIL.Image.Resampling.BOX, reducing_gap=1)
    picture.save(jpeg := io.BytesIO(), "JPEG", quality=_QUALITY)
    data = np.frombuffer(jpeg.getvalue(), np.uint8)
    small = messages.TYPES.types[_COMPRESSED](message.header, "rgb8; jpeg compressed bgr8", data)
    topic = frame.topic + "/compressed" * (frame.type_name == _RAW)
    return RawMessage(topic, _COMPRESSED, frame.time, bytes(messages.TYPES.serialize_cdr(small, _COMPRESSED)))


def estimated_bytes_per_minute(cameras: int, rate: float, width: int) -> int:
    """Of a whole recording with 640x480 cameras, of which `rate` frames a second are kept at `width`."""
    for_training = 224 * 168 * 3 * 3  # Bytes a second, at three boundaries a second.
    frame = 0.2 * 0.75 * min(width, 640) ** 2 if width else 640 * 480 * 3
    return round(60 * cameras * (for_training + rate * frame))
