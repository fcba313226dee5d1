"""The one way from pixels to policy input, for live topics and for bags.

The functions take sensor_msgs Image and CompressedImage messages, from rclpy or from rosbags.
"""

import io
import warnings
from typing import Any

import cv2
import numpy as np
import PIL.Image

from pav_core.records.arrays import Image
from pav_core.records.errors import PavError
from pav_core.records.framing import OPENPI_FRAMING, Framing
from pav_core.records.observation import IMAGE_SIZE

MAX_IMAGE_SIDE = 4096
"""Pixels."""
MAX_IMAGE_BYTES = 64 * 2**20

# Bytes a pixel and the conversion to RGB. OpenCV names a Bayer pattern by its second row, ROS by its first.
_ENCODINGS = {
    "rgb8": (3, None),
    "bgr8": (3, cv2.COLOR_BGR2RGB),
    "rgba8": (4, cv2.COLOR_RGBA2RGB),
    "bgra8": (4, cv2.COLOR_BGRA2RGB),
    "mono8": (1, cv2.COLOR_GRAY2RGB),
    "yuyv": (2, cv2.COLOR_YUV2RGB_YUYV),
    "yuv422_yuy2": (2, cv2.COLOR_YUV2RGB_YUYV),
    "uyvy": (2, cv2.COLOR_YUV2RGB_UYVY),
    "yuv422": (2, cv2.COLOR_YUV2RGB_UYVY),
    "bayer_rggb8": (1, cv2.COLOR_BayerBG2RGB),
    "bayer_bggr8": (1, cv2.COLOR_BayerRG2RGB),
    "bayer_gbrg8": (1, cv2.COLOR_BayerGR2RGB),
    "bayer_grbg8": (1, cv2.COLOR_BayerGB2RGB),
}
UNORDERED = {"8uc3": "8", "8uc4": "a8"}
"""OpenCV's names, each with what follows `rgb` or `bgr` in ROS's name once the order is known."""
_CHECK_DRIVER = "Check the camera's driver"


def policy_image(message: Any, framing: Framing = OPENPI_FRAMING) -> Image:
    """A raw or compressed message as the policy sees it: RGB, by default (224, 224, 3)."""
    return frame_picture(decode(message), framing)


def decode(message: Any) -> Image:
    """A raw or compressed message as RGB, at its own size."""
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


def frame_picture(image: Image, framing: Framing = OPENPI_FRAMING) -> Image:
    """A copy at the policy's size: openpi's very pixels with antialiasing, and LeRobot's without."""
    height, width = image.shape[:2]
    if (height, width) == (framing.height, framing.width):
        return image.copy()
    size = framing.width, framing.height
    if framing.padding != "none":
        ratio = max(width / framing.width, height / framing.height)
        size = max(1, int(width / ratio)), max(1, int(height / ratio))
    if framing.antialias:
        resized = np.asarray(PIL.Image.fromarray(image).resize(size, PIL.Image.Resampling.BILINEAR))
    else:
        resized = cv2.resize(image, size, interpolation=cv2.INTER_LINEAR)
    share = 1 if framing.padding == "top_left" else 2
    top, left = (framing.height - size[1]) // share, (framing.width - size[0]) // share
    framed = np.zeros((framing.height, framing.width, 3), dtype=np.uint8)
    framed[top : top + size[1], left : left + size[0]] = resized
    return framed


def _decode_raw(data: Image, encoding: str, width: int, height: int, step: int) -> Image:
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
    depth, conversion = _ENCODINGS[encoding.lower()]
    _check_size(width, height)
    splits_pixel_pair = depth == 2 and width % 2
    if step < width * depth or data.size != height * step or splits_pixel_pair:
        raise PavError(
            f"{data.size} bytes in rows of {step} are no {width}x{height} {encoding} image", _CHECK_DRIVER
        )
    pixels = data.reshape(height, step)[:, : width * depth].reshape(height, width, depth)
    return pixels if conversion is None else np.asarray(cv2.cvtColor(pixels, conversion), dtype=np.uint8)


def _decode_compressed(data: Image, format_: str) -> Image:
    """`format_` is a codec, or image_transport's `ORIGINAL; CODEC compressed ORDER`. Its ORDER is left out
    where the original's channels went to OpenCV's encoder as they were."""
    image = _open_picture(data, format_)
    words = format_.lower().replace(";", " ").split()
    original = words[0] if words and (";" in format_ or words[0] in _ENCODINGS) else ""
    order = words[words.index("compressed") + 1 :] if "compressed" in words else []
    encoding = order[0] if order else original or "bgr8"
    if encoding.startswith("bayer") and encoding in _ENCODINGS:
        if not np.array_equal(image[..., 0], image[..., 2]):
            return image  # Its publisher has already turned the mosaic into colours.
        height, width = image.shape[:2]
        return _decode_raw(np.ascontiguousarray(image[..., 0]), encoding, width, height, width)
    if order and encoding.startswith("rgb"):  # Red was written where the file has blue.
        return np.ascontiguousarray(image[..., ::-1])
    if encoding.startswith(("rgb", "bgr", "mono")):
        return image
    if encoding in UNORDERED:
        raise PavError(
            f"The image format {format_[:60]!r} does not say the order of its colours",
            "Have the camera's driver name it, as rgb8 or bgr8",
        )
    raise PavError(
        f"The image format {format_[:60]!r} is not supported",
        "Use the raw topic, or compress an rgb8, bgr8, mono8 or 8-bit Bayer one",
    )


def _open_picture(data: Image, format_: str) -> Image:
    try:
        # A small file can hold a huge picture. Pillow tells the size before it decodes; OpenCV cannot.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", PIL.Image.DecompressionBombWarning)
            picture = PIL.Image.open(io.BytesIO(data.data), formats=("JPEG", "PNG"))
        _check_size(*picture.size)
        if picture.mode.startswith("I"):
            raise PavError("The compressed image holds 16-bit values, such as depth", "Use a colour topic")
        return np.asarray(picture.convert("RGB"))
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
