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
_CHECK_DRIVER = "Check the camera's driver"


def policy_image(message: Any) -> Image:
    """A raw or compressed message as the policy sees it: RGB, (224, 224, 3)."""
    return resize_with_pad(decode(message))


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
    height, width = image.shape[:2]
    ratio = max(width, height) / size
    new_width, new_height = max(1, int(width / ratio)), max(1, int(height / ratio))
    top, left = (size - new_height) // 2, (size - new_width) // 2
    padded = np.zeros((size, size, 3), dtype=np.uint8)
    resized = PIL.Image.fromarray(image).resize((new_width, new_height), PIL.Image.Resampling.BILINEAR)
    padded[top : top + new_height, left : left + new_width] = np.asarray(resized)
    return padded


def _decode_raw(data: Image, encoding: str, width: int, height: int, step: int) -> Image:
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
    try:
        # A small file can hold a huge picture. Pillow tells the size before it decodes; OpenCV cannot.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", PIL.Image.DecompressionBombWarning)
            picture = PIL.Image.open(io.BytesIO(data.data), formats=("JPEG", "PNG"))
        _check_size(*picture.size)
        if picture.mode.startswith("I"):
            raise PavError("The compressed image holds 16-bit values, such as depth", "Use a colour topic")
        image = np.asarray(picture.convert("RGB"))
    except PIL.Image.DecompressionBombError:
        raise PavError(
            f"The image is far larger than {MAX_IMAGE_SIDE} pixels a side", "Lower the camera's resolution"
        ) from None
    except (OSError, ValueError, SyntaxError):
        raise PavError(
            f"The compressed image ({format_[:40]!r}) is no whole JPEG or PNG", _CHECK_DRIVER
        ) from None
    # OpenCV-based publishers that name RGB as the compressed order wrote red where the file has blue.
    return np.ascontiguousarray(image[..., ::-1]) if "compressed rgb" in format_.lower() else image


def _check_size(width: int, height: int) -> None:
    if not (0 < width <= MAX_IMAGE_SIDE and 0 < height <= MAX_IMAGE_SIDE):
        raise PavError(
            f"The image is {width}x{height} pixels (1 to {MAX_IMAGE_SIDE} a side)",
            "Set the camera's resolution",
        )
