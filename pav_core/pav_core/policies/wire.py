"""The messages of openpi's websocket protocol: msgpack maps that may hold NumPy arrays."""

import logging
import os
from numbers import Real
from typing import Any

import msgpack
import numpy as np

from pav_core.records.errors import PavError

Message = dict[str, Any]

MAX_MESSAGE_BYTES = 16 * 2**20
"""Twice what three uncompressed 1280x720 pictures take."""
EXTENSION_KEY = "pav"
"""Holds all that PAV adds to the metadata and to a request."""
API_KEY_VARIABLE = "PAV_POLICY_API_KEY"

# At the debug level the websockets library would log the headers, and with them the API key.
LIBRARY_LOGGER = logging.getLogger(f"{__name__}.websockets")
LIBRARY_LOGGER.setLevel(logging.CRITICAL)


def api_key() -> str:
    """The key that client and server share; empty without one."""
    key = os.environ.get(API_KEY_VARIABLE, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise PavError(f"{API_KEY_VARIABLE} holds a character that HTTP cannot carry", "Use printable ASCII")
    return key


def address(host: str, port: int, *, secure: bool = False) -> str:
    return f"{'wss' if secure else 'ws'}://{f'[{host}]' if ':' in host else host}:{port}"


def pack(message: Message) -> bytes:
    packed: bytes = msgpack.packb(message, default=_pack_numpy)
    return packed


def unpack(frame: bytes | str) -> Message:
    """Raises ValueError for anything but a map of plain values and arrays."""
    try:
        message = msgpack.unpackb(frame, object_hook=_unpack_numpy)
    except (ValueError, TypeError, KeyError, OverflowError, SyntaxError) as error:
        raise ValueError(f"not a valid msgpack message ({type(error).__name__}: {error!s:.100})") from None
    if not isinstance(message, dict):
        raise ValueError(f"a msgpack {type(message).__name__}, not a map")
    return message


def numbers(value: Any) -> np.ndarray[Any, Any]:
    """An entry of a message as an array of numbers. Raises ValueError for anything else."""
    # NumPy would first make every cell of a list as wide as its longest text.
    if isinstance(value, list) and not all(
        isinstance(cell, Real) for cell in np.array(value, object).ravel()
    ):
        raise ValueError("a list that is ragged or holds more than numbers")
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise ValueError("text" if array.dtype.kind in "SU" else f"of type {type(value).__name__}")
    return array


def _pack_numpy(value: np.ndarray[Any, Any] | np.generic) -> dict[bytes, Any]:
    dtype = _plain_dtype(value.dtype).str
    if isinstance(value, np.generic):
        return {b"__npgeneric__": True, b"data": value.item(), b"dtype": dtype}
    data = value.ravel().view(np.uint8).data  # A picture is not copied.
    return {b"__ndarray__": True, b"data": data, b"dtype": dtype, b"shape": value.shape}


def _unpack_numpy(fields: dict[Any, Any]) -> Any:
    if b"__ndarray__" in fields:
        return np.frombuffer(fields[b"data"], _plain_dtype(fields[b"dtype"])).reshape(fields[b"shape"])
    if b"__npgeneric__" in fields:
        return _plain_dtype(fields[b"dtype"]).type(fields[b"data"])
    return fields


def _plain_dtype(description: Any) -> np.dtype[Any]:
    dtype: np.dtype[Any] = np.dtype(description)
    if dtype.kind not in "biufSU":
        raise ValueError(f"arrays of type {dtype} are not allowed")
    return dtype
