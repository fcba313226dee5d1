"""Arrays and success flags as a user's code gives them. Every entry point reads them through this module."""

from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pav_core.records.errors import PavError

MAX_NUMBERS = 2**27
"""In one array: a history of twenty full-HD pictures fits."""
_MAX_AXES = 8


def read_array(values: Any, what: str, most: int = MAX_NUMBERS) -> NDArray[Any]:
    """Real numbers from a NumPy or JAX array, a torch tensor on any device, a PIL image or nested lists.

    The result may share its memory with `values`. `what` starts the message, as in "The policy's chunk".
    """
    try:
        return _as_array(values, most, _MAX_AXES)
    except (OverflowError, MemoryError):
        raise PavError(f"{what} holds more than {most:,} numbers", "Give a smaller array") from None
    except (TypeError, ValueError, RuntimeError):
        kind = f"{type(values).__name__}{f' of {values.dtype}' if hasattr(values, 'dtype') else ''}"
        raise PavError(
            f"{what} is a {kind}, which is no array of numbers",
            "Give a NumPy array or a torch tensor of real numbers",
        ) from None


def _as_array(values: Any, most: int, axes: int) -> NDArray[Any]:
    if isinstance(values, list | tuple | deque):
        # NumPy would first make room for the whole, which for text or repeated rows can be terabytes.
        if len(values) > most:
            raise OverflowError
        if not axes:
            raise ValueError
        if not all(isinstance(one, int | float) for one in values):
            return np.stack([_as_array(one, most // len(values), axes - 1) for one in values])
    elif hasattr(values, "detach"):  # A torch tensor. NumPy has no bfloat16.
        is_narrow_float = values.is_floating_point() and values.element_size() < 4
        values = (values.float() if is_narrow_float else values).detach().cpu().numpy()
    array = np.asarray(values)
    if array.dtype.kind not in "buif" and not np.can_cast(array.dtype, np.float64):
        raise TypeError
    if array.size > most:
        raise OverflowError
    return array


def read_success(flag: Any, what: str) -> bool:
    """True or False, 1 or 0, an array or tensor that holds one of them, or robomimic's `{"task": flag}`."""
    value = flag["task"] if isinstance(flag, Mapping) and "task" in flag else flag
    try:
        number = read_array(value, what, 1).item()
    except (PavError, ValueError):
        number = None
    if number not in (0, 1):
        raise PavError(f"{what} is {flag!r:.60}", "Give True for a success and False for a failure")
    return bool(number)
