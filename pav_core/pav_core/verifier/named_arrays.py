"""Dataclasses of arrays as the flat, named arrays that safetensors stores."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")


def flatten(part: Any, prefix: str = "") -> dict[str, NDArray[Any]]:
    """A nested dataclass's fields are named `outer.inner`. None gives no arrays."""
    arrays: dict[str, NDArray[Any]] = {}
    for field in fields(part) if part else ():
        name, value = prefix + field.name, getattr(part, field.name)
        arrays |= flatten(value, f"{name}.") if is_dataclass(value) else {name: np.asarray(value)}
    return arrays


def unflatten(kind: type[T], arrays: Mapping[str, NDArray[Any]], prefix: str = "") -> T:
    """The inverse of `flatten`. Raises KeyError for a missing array."""
    values: list[Any] = []
    for field in fields(kind):  # type: ignore[arg-type]
        name = prefix + field.name
        if isinstance(field.type, type) and is_dataclass(field.type):
            values.append(unflatten(field.type, arrays, f"{name}."))
        else:
            values.append(arrays[name].item() if field.type in (int, float) else arrays[name])
    return kind(*values)
