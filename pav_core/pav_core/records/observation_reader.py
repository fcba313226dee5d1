"""The one reader of users' observations, for `Chooser`, the broker and Gymnasium.

An observation is an array, or mappings and tuples of arrays under any keys. Its pictures are the cameras
(`cameras.py` says what counts as one), its text is the instruction, and its other numbers are the state, in
the order of the sorted keys. Stored verifiers depend on that order.
"""

import logging
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pav_core.records.arrays import Floats, Image
from pav_core.records.cameras import Camera
from pav_core.records.errors import PavError
from pav_core.records.limits import MAX_STATE_DIM
from pav_core.records.user_values import read_array

_MAX_NESTING = 8
_UNIX_TIME = 1e9
"""A single number above this is a clock, and says nothing of the robot."""
_STAMP = re.compile(r"time_?stamp|(^|[/._])stamps?($|/|_([mun]?s|n?sec)$)", re.IGNORECASE)
"""Matches `timestamp`, `header/stamp/sec` and `camera_stamp_ns`, and not the object in `stamp_pose`."""
_log = logging.getLogger(__name__)


class ObservationReader:
    """The first observation decides what is state and what is a camera. Later ones must be like it."""

    def __init__(self, *, ignore: Iterable[str] = (), cameras_only: bool = False) -> None:
        """`ignore` names keys to leave out. With `cameras_only`, every value has to be a picture."""
        self._ignore = set(ignore)
        self._cameras_only = cameras_only
        self._shapes: dict[str, tuple[int, ...] | None] | None = None
        """By key, without axes of length 1; None for a value of None."""
        self._cameras: dict[str, Camera] = {}
        self._state_keys: list[str] = []
        self._left_out: list[str] = []
        self._camera_notes: list[str] = []

    @property
    def cameras(self) -> list[str]:
        return [camera.name for camera in self._cameras.values()]

    def read(self, raw: Any, *, pictures: bool = True) -> tuple[Floats, dict[str, Image]]:
        """Copies of the state, (S,), and of the pictures if wanted. With no number the state is one zero."""
        if type(raw) is np.ndarray and raw.dtype.kind == "f" and self._is_a_vector_like(raw):
            return self._checked(raw.astype(np.float64), {"": raw}), {}
        arrays = self._arrays(raw)
        shapes = {key: None if array is None else array.squeeze().shape for key, array in arrays.items()}
        given = {key: array for key, array in arrays.items() if array is not None}
        if self._shapes is None:
            self._learn(raw, given)
            self._shapes = shapes
        elif shapes != self._shapes:
            raise PavError(
                f"The observation has changed: {_difference(self._shapes, shapes):.300}",
                "Give the same keys and shapes at every step",
            )
        parts = [given[key].ravel() for key in self._state_keys]
        state = np.concatenate(parts, dtype=np.float64) if parts else np.zeros(1)
        wanted = self._cameras if pictures else {}
        return self._checked(state, given), {one.name: one.read(given[key]) for key, one in wanted.items()}

    def announce(self, who: str, cameras: "ObservationReader | None" = None) -> None:
        """Log what the first observation was read as. `cameras` is the reader of pictures given apart."""
        sizes = {key: math.prod((self._shapes or {})[key] or ()) for key in self._state_keys}
        keys = ", ".join(f"{key} ({size})" for key, size in sizes.items() if key)
        notes = (cameras or self)._camera_notes
        is_plain = set(self._shapes or ()) <= {""} and not notes  # Nothing was guessed.
        _log.log(
            logging.INFO if is_plain else logging.WARNING,
            "%s reads a state of %d numbers%s. Cameras: %s.%s",
            who,
            sum(sizes.values()),
            f" from {keys:.1000}" if keys else "",
            ", ".join(notes) or "none",
            f" Left out: {', '.join(self._left_out):.300}." if self._left_out else "",
        )

    def _is_a_vector_like(self, raw: NDArray[Any]) -> bool:
        """The common case, which a simulator meets at every step."""
        return raw.ndim == 1 and self._shapes == {"": raw.shape} and raw.size > 0

    def _arrays(self, raw: Any) -> dict[str, NDArray[Any] | None]:
        arrays: dict[str, NDArray[Any] | None] = {}
        for key, leaf in _leaves(raw):
            if self._is_ignored(key) or (key and not self._cameras_only and _text(leaf) is not None):
                continue
            if key in arrays:
                raise PavError(f"The observation holds {key!r:.60} twice", "Rename one of them")
            what = f"The observation's {key!r:.60}" if key else "The observation"
            is_absent = key and not self._cameras_only and (leaf is None or isinstance(leaf, bytes))
            arrays[key] = None if is_absent else read_array(leaf, what)
        return arrays

    def _is_ignored(self, key: str) -> bool:
        return any(_is_under(key, ignored) for ignored in self._ignore)

    def _learn(self, raw: Any, arrays: Mapping[str, NDArray[Any]]) -> None:
        leaves = dict(_leaves(raw))
        if unknown := sorted(one for one in self._ignore if not any(_is_under(key, one) for key in leaves)):
            raise PavError(
                f"The observation has no {unknown[0]!r:.60} to ignore", f"Choose from {list(leaves)!s:.300}"
            )
        cameras, state_keys = {}, []
        for key, array in arrays.items():
            if camera := Camera.find(key or "pixels", array, any_size=self._cameras_only):
                camera.read(array)  # Its values show their range.
                cameras[key] = camera
            elif self._cameras_only:
                raise PavError(
                    f"The picture {key!r:.60} has shape {array.shape}", "Give RGB of shape (height, width, 3)"
                )
            elif array.size and not _is_a_clock(key, array):
                state_keys.append(key)
        if (size := sum(arrays[key].size for key in state_keys)) > MAX_STATE_DIM:
            largest = max(state_keys, key=lambda key: arrays[key].size)
            raise PavError(
                f"The state holds {size} numbers (at most {MAX_STATE_DIM})"
                + (f", most of them under {largest!r:.60}" if largest else ""),
                "Leave large arrays out, unless they are pictures",
            )
        self._cameras, self._state_keys = cameras, state_keys
        self._camera_notes = [camera.describe(arrays[key]) for key, camera in cameras.items()]
        used = {*cameras, *state_keys}
        self._left_out = [key for key, leaf in leaves.items() if key not in used and _text(leaf) is None]

    def _checked(self, state: Floats, arrays: Mapping[str, NDArray[Any]]) -> Floats:
        if not math.isfinite(state.dot(state)):  # This is quicker than looking at each number.
            for key in self._state_keys:
                values = arrays[key].ravel()
                for index in np.flatnonzero(~np.isfinite(values))[:1]:
                    place = f"index {index} of {key!r:.60}" if key else f"index {index}"
                    raise PavError(
                        f"The state holds {values[index]} at {place}",
                        "Check where the state comes from",
                    )
        return state


def text_in(raw: Any) -> str:
    """The words in an observation, such as a prompt."""
    return " ".join(text for _, leaf in _leaves(raw) if (text := _text(leaf)))


def _leaves(raw: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, Any]]:
    if len(path) > _MAX_NESTING:
        raise PavError(f"The observation is nested more than {_MAX_NESTING} deep", "Flatten it")
    if isinstance(raw, Mapping | tuple):
        for key in sorted(raw, key=str) if isinstance(raw, Mapping) else range(len(raw)):
            yield from _leaves(raw[key], (*path, str(key)))
    else:
        yield "/".join(path), raw


def _text(leaf: Any) -> str | None:
    """Also of a batch or a history of prompts, in which the last counts. None for anything else."""
    if isinstance(leaf, np.ndarray) and leaf.dtype.kind in "UO" and leaf.size:
        leaf = leaf.flat[-1]
    elif isinstance(leaf, list) and leaf and all(isinstance(one, str) for one in leaf):
        leaf = leaf[-1]
    return str(leaf) if isinstance(leaf, str) else None


def _is_under(key: str, group: str) -> bool:
    return key == group or key.startswith(f"{group}/")


def _is_a_clock(key: str, array: NDArray[Any]) -> bool:
    """A verifier would learn when the episodes were recorded, and meet only later times."""
    return bool(_STAMP.search(key) or (key and array.size == 1 and _UNIX_TIME < array.item() < math.inf))


def _difference(
    before: Mapping[str, tuple[int, ...] | None], now: Mapping[str, tuple[int, ...] | None]
) -> str:
    changes = []
    for key in sorted(before.keys() | now.keys()):
        name = repr(key) if key else "the array without a key"
        if key not in before or key not in now:
            changes.append(f"{name} is {'new' if key in now else 'missing'}")
        elif before[key] != now[key]:
            changes.append(f"{name if key else 'it'} went from shape {before[key]} to {now[key]}")
    return ", ".join(changes)
