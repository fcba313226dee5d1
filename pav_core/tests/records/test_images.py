"""From message fields to the policy's pixels."""

import io
import struct
import subprocess
import sys
import zlib
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import PIL.Image
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pav_core.records.errors import PavError
from pav_core.records.framing import Framing
from pav_core.records.images import decode, frame_picture, policy_image, resize_with_pad

ORANGE = (250, 120, 10)
# Orange in BT.601's studio range.
Y, U, V = 142, 60, 192


def raw(encoding, rows, width=4, padding=b""):
    lines = [bytes(row) * (width // 2) + padding for row in rows * 4][:4]
    return SimpleNamespace(data=b"".join(lines), encoding=encoding, width=width, height=4, step=len(lines[0]))


def encoded(suffix, pixels):
    PIL.Image.fromarray(pixels).save(
        file := io.BytesIO(), {".jpg": "JPEG", ".png": "PNG"}[suffix], quality=95
    )
    return np.frombuffer(file.getvalue(), np.uint8).copy()


def compressed(format_, suffix, bgr):
    return SimpleNamespace(format=format_, data=encoded(suffix, np.full((6, 8, 3), bgr, np.uint8)[..., ::-1]))


def png_claiming(side):
    data = bytearray(compressed("png", ".png", 0).data.tobytes())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    return SimpleNamespace(format="png", data=bytes(data))


@pytest.mark.parametrize("padding", [b"", b"\xff" * 5])
@pytest.mark.parametrize(
    ("encoding", "rows"),
    [
        ("rgb8", [(250, 120, 10) * 2]),
        ("BGR8", [(10, 120, 250) * 2]),
        ("rgba8", [(250, 120, 10, 255) * 2]),
        ("bgra8", [(10, 120, 250, 0) * 2]),
        ("yuv422_yuy2", [(Y, U, Y, V)]),
        ("yuyv", [(Y, U, Y, V)]),
        ("yuv422", [(U, Y, V, Y)]),
        ("uyvy", [(U, Y, V, Y)]),
        ("bayer_rggb8", [(250, 120), (120, 10)]),
        ("bayer_bggr8", [(10, 120), (120, 250)]),
        ("bayer_gbrg8", [(120, 10), (250, 120)]),
        ("bayer_grbg8", [(120, 250), (10, 120)]),
    ],
)
def test_every_encoding_gives_the_same_colour(encoding, rows, padding):
    assert np.abs(policy_image(raw(encoding, rows, padding=padding)).astype(int) - ORANGE).max() <= 3


@pytest.mark.parametrize(
    "message",
    [
        compressed("jpeg", ".jpg", ORANGE[::-1]),
        compressed("png", ".png", ORANGE[::-1]),
        compressed("rgb8; jpeg compressed bgr8", ".jpg", ORANGE[::-1]),
        compressed("rgb8; png compressed rgb8", ".png", ORANGE),
    ],
)
def test_compressed_pictures_give_the_same_colour(message):
    assert np.abs(decode(message).astype(int) - ORANGE).max() <= 3


@pytest.mark.parametrize(
    ("size", "rows", "columns"),
    [
        ((480, 640), (28, 195), (0, 223)),
        ((1280, 720), (0, 223), (49, 174)),
        ((1, 4000), (111, 111), (0, 223)),
    ],
)
def test_a_picture_is_centred_on_black(size, rows, columns):
    lit = np.argwhere(resize_with_pad(np.full((*size, 3), 255, np.uint8)).all(axis=2))
    assert list(zip(lit.min(axis=0), lit.max(axis=0), strict=True)) == [rows, columns]


def test_a_compressed_mosaic_gives_the_raw_one_s_colours():
    mosaic = raw("bayer_rggb8", [(250, 120), (120, 10)])
    png = encoded(".png", np.frombuffer(mosaic.data, np.uint8).reshape(4, 4))
    assert np.array_equal(
        decode(SimpleNamespace(format="bayer_rggb8; png compressed ", data=png)), decode(mosaic)
    )


def test_without_antialiasing_pixels_are_sampled_and_with_it_averaged():
    stripes = np.zeros((24, 48, 3), np.uint8)
    stripes[:, 1::3] = 255
    sampled = frame_picture(stripes, Framing(height=16, width=16, padding="top_left", antialias=False))
    assert (sampled[:8].max(), sampled[8:].min()) == (0, 255)
    assert frame_picture(stripes, Framing(height=16, width=16, padding="none"))[:, 1:-1].max() == 85


def test_a_picture_of_the_policy_s_size_passes_unchanged():
    picture = np.random.default_rng(0).integers(0, 256, (224, 224, 3), dtype=np.uint8)
    assert np.array_equal(resize_with_pad(picture), picture)


@pytest.mark.parametrize(
    ("message", "words"),
    [
        (raw("16UC1", [(0,) * 4]), "'16UC1' is not supported"),
        (raw("8UC3", [(0,) * 6]), "'8UC3' does not say the order"),
        (compressed("8UC3; jpeg compressed ", ".jpg", 9), "does not say the order"),
        (compressed("yuv422; jpeg compressed ", ".jpg", 9), "'yuv422; jpeg compressed ' is not supported"),
        (raw("rgb8", [(0,) * 4]), "no 4x4 rgb8 image"),
        (raw("mono8", [(0, 0)], width=4098), "4098x4 pixels"),
        (raw("rgb8", [()], width=0), "0x4 pixels"),
        (SimpleNamespace(format="h264", data=b"\0\0\0\1"), "h264.*no whole JPEG"),
        (SimpleNamespace(format="jpeg", data=b""), "no whole JPEG"),
        (SimpleNamespace(format="jpeg", data=compressed("", ".jpg", 9).data[:-8]), "no whole JPEG"),
        (SimpleNamespace(format="png", data=encoded(".png", np.ones((4, 4), np.uint16))), "depth"),
        (SimpleNamespace(format="png", data=np.zeros(65 * 2**20, np.uint8)), "65 MiB"),
        (png_claiming(10_000), "10000x10000 pixels"),
        (png_claiming(60_000), "far larger than 4096"),
    ],
)
def test_what_cannot_be_read_is_refused_by_name(message, words):
    with pytest.raises(PavError, match=words):
        policy_image(message)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.sampled_from([".jpg", ".png"]), st.integers(0, 700), st.integers(0, 255))
def test_a_damaged_byte_gives_a_picture_or_a_message(suffix, place, value):
    message = compressed("", suffix, ORANGE)
    message.data[place % len(message.data)] = value
    with suppress(PavError):
        assert policy_image(message).shape == (224, 224, 3)


def noise(encoding, depth, width=34, height=21, padding=3):
    step = width * depth + padding
    data = np.random.default_rng(depth).bytes(height * step)
    return SimpleNamespace(data=data, encoding=encoding, width=width, height=height, step=step)


@pytest.mark.parametrize(
    ("encoding", "depth", "conversion"),
    [
        ("bgra8", 4, "BGRA2RGB"),
        ("mono8", 1, "GRAY2RGB"),
        ("yuyv", 2, "YUV2RGB_YUYV"),
        ("uyvy", 2, "YUV2RGB_UYVY"),
        # OpenCV names a Bayer pattern by its second row, and ROS by its first.
        ("bayer_rggb8", 1, "BayerBG2RGB"),
        ("bayer_bggr8", 1, "BayerRG2RGB"),
        ("bayer_gbrg8", 1, "BayerGR2RGB"),
        ("bayer_grbg8", 1, "BayerGB2RGB"),
    ],
)
def test_raw_encodings_give_opencvs_very_pixels(encoding, depth, conversion):
    cv2 = pytest.importorskip("cv2")
    for width, height in ((34, 21), (640, 480), (36 - depth, 4)):
        message = noise(encoding, depth, width, height, padding=0)
        rows = np.frombuffer(message.data, np.uint8).reshape(height, width, depth)
        assert np.array_equal(decode(message), cv2.cvtColor(rows, getattr(cv2, f"COLOR_{conversion}")))


@pytest.mark.parametrize(
    ("old", "new"),
    [((480, 640), (168, 224)), ((448, 448), (224, 224)), ((96, 96), (224, 224)), ((37, 501), (100, 9))],
)
def test_sampling_gives_opencvs_very_pixels(old, new):
    cv2 = pytest.importorskip("cv2")
    picture = np.random.default_rng(0).integers(0, 256, (*old, 3), np.uint8)
    framing = Framing(height=new[0], width=new[1], padding="none", antialias=False)
    assert np.array_equal(frame_picture(picture, framing), cv2.resize(picture, new[::-1]))


CV_BRIDGE = """
import ast, sys, types
from cv_bridge import CvBridge
for fields in ast.literal_eval(sys.stdin.read()):
    message, bridge = types.SimpleNamespace(is_bigendian=0, **fields), CvBridge()
    convert = bridge.compressed_imgmsg_to_cv2 if "format" in fields else bridge.imgmsg_to_cv2
    sys.stdout.buffer.write(convert(message, "rgb8").tobytes())
"""


def test_the_decoder_agrees_with_cv_bridge():
    """In a Python of its own, since a distribution's cv_bridge is built for that distribution's NumPy."""
    pythons = [[sys.executable], *[["/usr/bin/python3", "-I"]] * Path("/usr/bin/python3").exists()]
    pythons = [
        one
        for one in pythons
        if not subprocess.run([*one, "-c", "import cv_bridge"], stderr=subprocess.DEVNULL).returncode
    ]
    if not pythons:
        pytest.skip("cv_bridge is not installed")
    depths = {"rgb8": 3, "bgr8": 3, "rgba8": 4, "bgra8": 4, "mono8": 1, "yuv422": 2}
    depths |= {f"bayer_{pattern}8": 1 for pattern in ("rggb", "bggr", "gbrg", "grbg")}
    sent = [noise(encoding, depth, padding=0) for encoding, depth in depths.items()]
    sent.append(SimpleNamespace(format="png", data=encoded(".png", decode(sent[0])).tobytes()))
    fields = repr([vars(message) for message in sent]).encode()
    theirs = subprocess.run(
        [*pythons[0], "-c", CV_BRIDGE], input=fields, stdout=subprocess.PIPE, check=True
    ).stdout
    for message, pixels in zip(sent, np.frombuffer(theirs, np.uint8).reshape(-1, 21, 34, 3), strict=True):
        assert np.array_equal(decode(message), pixels), getattr(message, "encoding", "png")
