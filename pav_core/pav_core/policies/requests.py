"""The parts of a request, checked before a model sees them."""

from typing import Any

import numpy as np

from pav_core.policies.wire import Message, numbers
from pav_core.records.arrays import Floats, Image
from pav_core.records.errors import PavError

_REMEDY = "Correct the client's profile"


def read_image(request: Message, key: str) -> Image:
    image = _numbers(request, key)
    if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3 or not image.size:
        raise PavError(f"{key!r} is {image.dtype} {image.shape}, not uint8 (height, width, 3)", _REMEDY)
    return image


def read_state(request: Message, size: int, *keys: str) -> Floats:
    """A `size` of 0 stands for any."""
    state = _numbers(request, *keys)
    if state.shape != (size or state.size,) or not np.isfinite(state).all():
        raise PavError(
            f"The state is {state.dtype} {state.shape}, not {size or 'a row of'} finite numbers", _REMEDY
        )
    return state.astype(np.float64)


def read_prompt(request: Message, *keys: str) -> str:
    prompt = _entry(request, *keys)
    if not isinstance(prompt, str):
        raise PavError(f"The prompt is of type {type(prompt).__name__}, not text", _REMEDY)
    return prompt


def _numbers(request: Message, *keys: str) -> np.ndarray[Any, Any]:
    try:
        return numbers(_entry(request, *keys))
    except ValueError as error:
        raise PavError(f"{keys[0]!r} is {error}, not an array of numbers", _REMEDY) from None


def _entry(request: Message, *keys: str) -> Any:
    """The value under the first of `keys` that the request has."""
    for key in keys:
        if key in request:
            return request[key]
    raise PavError(f"The request has no {keys[0]!r}, only {list(request)!s:.300}", _REMEDY)
