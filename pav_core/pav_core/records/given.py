"""Merges settings from several places. No given value is dropped without an error or a warning."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from pav_core.records.errors import PavError

_log = logging.getLogger(__name__)


class Given:
    """Values by dotted name, each with the place where it was written."""

    def __init__(self, values: Mapping[Any, Any] | None = None, place: str = "") -> None:
        self.values: dict[str, Any] = {}
        self._places: dict[str, str] = {}
        for name, value in flattened(values or {}):
            self.add(name, value, place)

    @classmethod
    def of_words(cls, words: Iterable[str], rename: Callable[[str], str] = str) -> "Given":
        """From `name:=value` words. As in `ros2 launch`, the last of one name holds."""
        given = cls()
        for word in words:
            name, sign, value = word.partition(":=")
            if not (name.strip() and sign):
                raise PavError(f"{word!r:.80} is not an argument", "Write name:=value, with no spaces")
            if not value.strip():
                raise PavError(
                    f"{name}:= has no value",
                    "Give one or leave it out; look for a shell variable that is unset",
                )
            given._replace(rename(key(name)), value, "on the command line")
        return given

    def add(self, name: str, value: Any, place: str) -> None:
        """Refuses a second, different value. `place` is for messages, as in "at the top of rig.yaml"."""
        if value is None:
            raise PavError(f"{name} has no value {place}", "Give one, or remove it")
        if self._differs(name, value):
            raise PavError(
                f"{name} is given twice: {self.values[name]} {self._places[name]}, and {value} {place}",
                "Keep one",
            )
        self.values[name], self._places[name] = value, place

    def outrank(self, higher: "Given") -> None:
        """Let each value of `higher` replace the one of its name, and log that. Its neighbours stay."""
        for name, value in higher.values.items():
            self._replace(name, value, higher._places[name])

    def _replace(self, name: str, value: Any, place: str) -> None:
        if self._differs(name, value):
            _log.warning(
                "%s is %s %s, in place of %s %s", name, value, place, self.values[name], self._places[name]
            )
        self.values[name], self._places[name] = value, place

    def _differs(self, name: str, value: Any) -> bool:
        """The command line gives only text, so its "5" and "true" equal a file's 5 and true."""
        if name not in self.values or self.values[name] == value:
            return False
        return type(self.values[name]) is type(value) or str(self.values[name]).lower() != str(value).lower()


def key(written: object) -> str:
    """A setting's name, however it was spelt."""
    return str(written).strip().lower().replace("-", "_")


def flattened(values: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from flattened(value, f"{prefix}{key(name)}.")
        else:
            yield prefix + key(name), value


def nested(flat: Mapping[str, Any]) -> dict[str, Any]:
    """Values by dotted name, as the mappings that a settings model takes."""
    root: dict[str, Any] = {}
    for name, value in flat.items():
        *groups, last = name.split(".")
        values = root
        for group in groups:
            values = values.setdefault(group, {})
        values[last] = value
    return root
