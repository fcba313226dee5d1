"""What the policy sees."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pav_core.records.arrays import Floats, Image
from pav_core.records.errors import PavError
from pav_core.records.limits import MAX_CONTEXT_DIM

CAMERAS = ("front", "wrist", "side")
IMAGE_SIZE = 224
_MAX_NESTING = 8


@dataclass(frozen=True)
class Observation:
    images: Mapping[str, Image]
    """By camera name; RGB (height, width, 3)."""
    state: Floats
    """(S,). For an arm, the joints in rad, then the gripper from 0 (open) to 1 (closed)."""
    instruction: str
    raw: Any = field(default=None, compare=False, repr=False)
    """As the environment gave it, for a policy that reads it in that form."""
    earlier: tuple["Observation", ...] = field(default=(), compare=False, repr=False)
    """Those of the control steps just before, oldest first, for a policy with a `history`."""


def state_in(raw: Any) -> Floats:
    """(S,): a copy of every number in an observation, pictures aside, in the order of the sorted keys.

    An observation is an array, or mappings and tuples of arrays. One with no number gives a single zero.
    """
    if isinstance(raw, np.ndarray) and raw.ndim == 1 and raw.size and raw.dtype.kind == "f":
        state = raw.astype(np.float64)
    else:
        parts = [_numbers(name, leaf) for name, leaf in _leaves(raw) if not _is_picture_or_text(leaf)]
        state = np.concatenate(parts, dtype=np.float64) if any(map(len, parts)) else np.zeros(1)
    if len(state) > MAX_CONTEXT_DIM:
        raise PavError(
            f"The state holds {len(state)} numbers (at most {MAX_CONTEXT_DIM})",
            "Give pictures as RGB uint8 arrays, and leave other large arrays out",
        )
    if not math.isfinite(state.dot(state)) and not np.isfinite(state).all():  # The first is quicker.
        index = np.flatnonzero(~np.isfinite(state))[0]
        raise PavError(f"The state holds {state[index]} at index {index}", "Check where the state comes from")
    return state


def pictures_in(raw: Any) -> dict[str, Image]:
    """The RGB uint8 arrays in an observation, by their keys, each (height, width, 3) and at its own size."""
    pictures = {name or "pixels": leaf for name, leaf in _leaves(raw) if _is_picture(leaf)}
    return {name: one if one.shape[2] == 3 else np.moveaxis(one, 0, 2) for name, one in pictures.items()}


def text_in(raw: Any) -> str:
    """The words in an observation, such as a prompt."""
    return " ".join(leaf for _, leaf in _leaves(raw) if isinstance(leaf, str))


def _leaves(raw: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, Any]]:
    if len(path) > _MAX_NESTING:
        raise PavError(f"The observation is nested more than {_MAX_NESTING} deep", "Flatten it")
    if isinstance(raw, Mapping | tuple):
        for key in sorted(raw, key=str) if isinstance(raw, Mapping) else range(len(raw)):
            yield from _leaves(raw[key], (*path, str(key)))
    else:
        yield "/".join(path), raw


def _is_picture(leaf: Any) -> bool:
    return isinstance(leaf, np.ndarray) and leaf.dtype == np.uint8 and leaf.ndim == 3 and 3 in leaf.shape[::2]


def _is_picture_or_text(leaf: Any) -> bool:
    return isinstance(leaf, str) or _is_picture(leaf)


def _numbers(name: str, leaf: Any) -> Floats:
    try:
        return np.asarray(leaf).astype(np.float64, casting="same_kind").ravel()
    except (TypeError, ValueError, RuntimeError):
        raise PavError(
            f"The state{f' under {name!r:.60}' if name else ''} is a {type(leaf).__name__}, "
            "which is no array of numbers",
            "Give a NumPy array, or a mapping of arrays",
        ) from None
