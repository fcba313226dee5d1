"""Selectors as users name them: `pav`, `fixed:10`, `pav:margin=0.04,verifier=DIR`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from pav_core.records.errors import PavError
from pav_core.records.limits import MAX_CHUNK_LENGTH

MAX_SPEC_LENGTH = 4096
_COMMA_BEFORE_KEY = re.compile(r",(?=\s*[\w-]+\s*=)")  # Any other comma belongs to a value, such as a path.


@dataclass(frozen=True)
class Spec:
    name: str
    values: Mapping[str, object]
    """By key. A value given without a key, as in `fixed:10`, stands under the empty key."""

    @classmethod
    def parse(cls, text: str) -> "Spec":
        if len(text) > MAX_SPEC_LENGTH:
            raise PavError(f"The selector is longer than {MAX_SPEC_LENGTH} characters", "Shorten it")
        name, colon, arguments = text.partition(":")
        values = {}
        for argument in _COMMA_BEFORE_KEY.split(arguments) if colon else ():
            key, value = argument.split("=", 1) if "=" in argument else ("", argument)
            key = key.strip().lower().replace("-", "_")
            if not value.strip():
                raise PavError(f"Selector {text!r} lacks a value", "Write NAME, NAME:VALUE or NAME:KEY=VALUE")
            if key in values:
                raise PavError(f"Selector {text!r} gives {key} twice", "Give it once")
            values[key] = value.strip()
        return cls(name.strip().lower(), values)

    def keyed(self, main_key: str) -> dict[str, object]:
        """The values, with the one that has no key under `main_key`."""
        if "" in self.values and main_key in self.values:
            raise PavError(f"Selector {str(self)!r} gives {main_key} twice", "Give it once")
        return {key or main_key: value for key, value in self.values.items()}

    def __str__(self) -> str:
        arguments = ",".join(f"{key}={value}" if key else str(value) for key, value in self.values.items())
        return f"{self.name}:{arguments}" if arguments else self.name


def parse_baseline(text: str) -> int:
    """The horizon of `fixed:N`."""
    spec = Spec.parse(text)
    horizon = str(spec.keyed("horizon").get("horizon", ""))
    if spec.name != "fixed" or len(spec.values) != 1 or not re.fullmatch(r"[0-9]{1,6}", horizon):
        raise PavError(f"The baseline is {text!r:.80}", "Write fixed:N, with the N steps that you run today")
    if not 1 <= int(horizon) <= MAX_CHUNK_LENGTH:
        raise PavError(f"The baseline is {text}", f"Give a horizon from 1 to {MAX_CHUNK_LENGTH}")
    return int(horizon)
