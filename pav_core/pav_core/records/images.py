"""The one way from pixels to policy input, for live topics and for bags.

The functions take sensor_msgs Image and CompressedImage messages, from rclpy or from rosbags.
"""

import io
import warnings
from typing import Any

import numpy as np
import PIL.Image

from pav_core.records import pixels
from pav_core.records.arrays import Image
from pav_core.records.errors import PavError
from pav_core.records.framing import OPENPI_FRAMING, Framing
from pav_core.records.observation import IMAGE_SIZE

MAX_IMAGE_SIDE = 4096
"""Pixels."""
MAX_IMAGE_BYTES = 64 * 2**20

_ENCODINGS = {
    "rgb8": (3, "RGB"),
    "bgr8": (3, "BGR"),
    "rgba8": (4, "RGBX"),
    "bgra8": (4, "BGRX"),
    "mono8": (1, "L"),
    "yuyv": (2, "yuyv"),
    "yuv422_yuy2": (2, "yuyv"),
    "uyvy": (2, "uyvy"),
    "yuv422": (2, "uyvy"),
    **{f"bayer_{pattern}8": (1, pattern) for pattern in ("rggb", "bggr", "gbrg", "grbg")},
}
"""Bytes a pixel, and their order: in capitals as Pillow names it, or else as `pixels` does."""
_Picture = Image | PIL.Image.Image
"""RGB. Passing between NumPy and Pillow costs a copy, so a picture stays with the one that made it."""
UNORDERED = {"8uc3": "8", "8uc4": "a8"}
"""OpenCV's names, each with what follows `rgb` or `bgr` in ROS's name once the order is known."""
_CHECK_DRIVER = "Check the camera's driver"


def policy_image(message: Any, framing: Framing = OPENPI_FRAMING) -> Image:
    """A raw or compressed message as the policy sees it: RGB, by default (224, 224, 3)."""
    return frame_picture(_decode(message), framing)


def decode(message: Any) -> Image:
    """A raw or compressed message as RGB, at its own size."""
    return np.asarray(_decode(message))


def _decode(message: Any) -> _Picture:
    data = np.frombuffer(message.data, dtype=np.uint8)
    if data.size > MAX_IMAGE_BYTES:
        raise PavError(
            f"The image message holds {data.size >> 20} MiB (at most {MAX_IMAGE_BYTES >> 20})",
            "Lower the camera's resolution",
        )
    if hasattr(message, "format"):
        return _decode_compressed(data, message.format)
    return _decode_raw(data, message.encoding, message.width, message.height, message.step)


def resize_with_pad(image: Image, size: int = IMAGE_SIZE) -> Image:
    """Fit into a square and centre on black. Pillow's bilinear filter gives openpi's very pixels."""
    return frame_picture(image, Framing.model_construct(height=size, width=size))


def frame_picture(image: _Picture, framing: Framing = OPENPI_FRAMING) -> Image:
    """A copy at the policy's size: openpi's very pixels with antialiasing, and LeRobot's without."""
    width, height = image.size if isinstance(image, PIL.Image.Image) else image.shape[1::-1]
    if (height, width) == (framing.height, framing.width):
        return np.array(image, order="C")
    size = framing.width, framing.height
    if framing.padding != "none":
        ratio = max(width / framing.width, height / framing.height)
        size = max(1, int(width / ratio)), max(1, int(height / ratio))
    if framing.antialias:
        picture = image if isinstance(image, PIL.Image.Image) else PIL.Image.fromarray(image)
        resized = np.asarray(picture.resize(size, PIL.Image.Resampling.BILINEAR))
    else:
        resized = pixels.sample_bilinearly(np.asarray(image), *size)
    share = 1 if framing.padding == "top_left" else 2
    top, left = (framing.height - size[1]) // share, (framing.width - size[0]) // share
    framed = np.zeros((framing.height, framing.width, 3), dtype=np.uint8)
    framed[top : top + size[1], left : left + size[0]] = resized
    return framed


def check_layout(message: Any) -> None:
    """Raise if a raw message's bytes cannot be the image that it claims to be. This decodes nothing."""
    if not hasattr(message, "format"):
        _check_raw(len(message.data), message.encoding, message.width, message.height, message.step)


def _check_raw(size: int, encoding: str, width: int, height: int, step: int) -> None:
    if encoding.lower() in UNORDERED:
        raise PavError(
            f"The image encoding {encoding!r} does not say the order of its colours",
            "Have the camera's driver name it, as rgb8 or bgr8",
        )
    if encoding.lower() not in _ENCODINGS:
        raise PavError(
            f"The image encoding {encoding[:40]!r} is not supported",
            f"Publish one of {', '.join(_ENCODINGS)}",
        )
    depth, _ = _ENCODINGS[encoding.lower()]
    _check_size(width, height)
    splits_pixel_pair = depth == 2 and width % 2
    is_tiny_mosaic = encoding.lower().startswith("bayer") and min(width, height) < 3
    if step < width * depth or size != height * step or splits_pixel_pair or is_tiny_mosaic:
        raise PavError(
            f"{size} bytes in rows of {step} are no {width}x{height} {encoding} image", _CHECK_DRIVER
        )


def _decode_raw(data: Image, encoding: str, width: int, height: int, step: int) -> _Picture:
    _check_raw(data.size, encoding, width, height, step)
    depth, order = _ENCODINGS[encoding.lower()]
    rows = data.reshape(height, step)[:, : width * depth].reshape(height, width, depth)
    if order == "RGB":
        return rows
    if order == "L":
        return PIL.Image.fromarray(rows[..., 0]).convert("RGB")
    if order.isupper():
        return PIL.Image.frombytes("RGB", (width, height), data.data, "raw", order, step)
    return pixels.from_yuv422(rows, order) if depth == 2 else pixels.from_bayer(rows[..., 0], order)


def _decode_compressed(data: Image, format_: str) -> _Picture:
    """`format_` is a codec, or image_transport's `ORIGINAL; CODEC compressed ORDER`. Its ORDER is left out
    where the original's channels went to OpenCV's encoder as they were."""
    picture = _open_picture(data, format_)
    words = format_.lower().replace(";", " ").split()
    original = words[0] if words and (";" in format_ or words[0] in _ENCODINGS) else ""
    order = words[words.index("compressed") + 1 :] if "compressed" in words else []
    encoding = order[0] if order else original or "bgr8"
    if encoding.startswith("bayer") and encoding in _ENCODINGS:
        image = np.asarray(picture)
        if not np.array_equal(image[..., 0], image[..., 2]):
            return image  # Its publisher has already turned the mosaic into colours.
        height, width = image.shape[:2]
        return _decode_raw(np.ascontiguousarray(image[..., 0]), encoding, width, height, width)
    if order and encoding.startswith("rgb"):  # Red was written where the file has blue.
        return PIL.Image.merge("RGB", picture.split()[::-1])
    if encoding.startswith(("rgb", "bgr", "mono")):
        return picture
    if encoding in UNORDERED:
        raise PavError(
            f"The image format {format_[:60]!r} does not say the order of its colours",
            "Have the camera's driver name it, as rgb8 or bgr8",
        )
    raise PavError(
        f"The image format {format_[:60]!r} is not supported",
        "Use the raw topic, or compress an rgb8, bgr8, mono8 or 8-bit Bayer one",
    )


def _open_picture(data: Image, format_: str) -> PIL.Image.Image:
    try:
        # A small file can hold a huge picture. Pillow tells the size before it decodes.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", PIL.Image.DecompressionBombWarning)
            picture = PIL.Image.open(io.BytesIO(data.data), formats=("JPEG", "PNG"))
        _check_size(*picture.size)
        if picture.mode.startswith("I"):
            raise PavError("The compressed image holds 16-bit values, such as depth", "Use a colour topic")
        return picture.convert("RGB")
    except PIL.Image.DecompressionBombError:
        raise PavError(
            f"The image is far larger than {MAX_IMAGE_SIDE} pixels a side", "Lower the camera's resolution"
        ) from None
    except (OSError, ValueError, SyntaxError):
        raise PavError(
            f"The compressed image ({format_[:40]!r}) is no whole JPEG or PNG", _CHECK_DRIVER
        ) from None


def _check_size(width: int, height: int) -> None:
    if not (0 < width <= MAX_IMAGE_SIDE and 0 < height <= MAX_IMAGE_SIDE):
        raise PavError(
            f"The image is {width}x{height} pixels (1 to {MAX_IMAGE_SIDE} a side)",
            "Set the camera's resolution",
        )
