"""Settings that users write: declared once as pydantic models, read from YAML or JSON."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.events import AliasEvent, CollectionEndEvent, CollectionStartEvent, ScalarEvent
from ruamel.yaml.reader import Reader, ReaderError

from pav_core.records.errors import PavError

MAX_FILE_BYTES = 64 * 1024
MAX_NESTING = 8
MAX_VALUES = 100_000
"""In a YAML file, with each alias counted as all that it stands for."""


def nearest(name: str, valid: Iterable[str]) -> str:
    """The valid name that `name` most resembles."""
    return get_close_matches(name.lower(), list(valid), n=1, cutoff=0)[0]


class Settings(BaseModel):
    """Frozen, finite and strict about keys. Give each field a description, with its unit, and a range."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _match_keys(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        values = {}
        for key, value in given.items():
            name = str(key).strip().lower().replace("-", "_")
            if name not in cls.model_fields:
                raise ValueError(f"unknown key {key!r} (nearest: {nearest(name, cls.model_fields)!r})")
            if name in values:
                raise ValueError(f"{name!r} is given twice")
            wanted = cls.model_fields[name].annotation
            # Otherwise `true` would pass as 1, and so would a thousand written as 1.000.
            if isinstance(value, bool | float) and wanted in (int, int | None):
                raise ValueError(f"{name} must be a whole number in plain digits, not {value}")
            if isinstance(value, bool) and wanted in (float, float | None):
                raise ValueError(f"{name} must be a number, not {value}")
            values[name] = value
        return values


S = TypeVar("S", bound=Settings)


def parse_settings(kind: type[S], values: Any, source: str) -> S:
    """Validate `values`; `source` says where they came from, for the message."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        problem = first["msg"].removeprefix("Value error, ")
        if first["type"] not in ("value_error", "missing"):
            problem += f", not {first['input']!r:.60}"
        raise PavError(f"{source}: {key + ': ' if key else ''}{problem}", "Correct that setting") from None


def read_mapping(path: Path) -> dict[Any, Any]:
    """The top-level mapping of a YAML or JSON file; an empty file gives an empty one."""
    values = read_yaml(path)
    if not isinstance(values, dict | None):
        raise PavError(f"{path} holds no settings, but {values!r:.60}", "Write `key: value` lines")
    return values or {}


def read_yaml(path: Path, *, aliases: bool = False) -> Any:
    """Any YAML or JSON file, in bounded time and memory. Allow `aliases` in files that programs write."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise PavError(f"{path} is larger than {MAX_FILE_BYTES // 1024} KiB", "Name a settings file")
        text = Reader(content).buffer.rstrip("\0")
        # Text pasted from a web page has no-break spaces, which indent nothing and change an instruction.
        text = text.replace("\N{NO-BREAK SPACE}", " ")
        _check_structure(text, path, aliases)
        return YAML(typ="safe", pure=True).load(text)
    except OSError as error:
        raise PavError(f"Cannot read {path}: {error.strerror}", "Check the path") from None
    except ReaderError:
        raise PavError(f"{path} is not UTF-8 text", "Save it as UTF-8") from None
    except (YAMLError, ValueError, TypeError, LookupError, AssertionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}" if mark else ""
        problem = getattr(error, "problem", error)
        raise PavError(
            f"{path}{where}: {problem!s:.200}", "Write `key: value` lines, indented by spaces"
        ) from None


def load_settings(kind: type[S], path: Path) -> S:
    return parse_settings(kind, read_mapping(path), str(path))


def _check_structure(text: str, path: Path, aliases: bool) -> None:
    """Refuse a small file that stands for a huge one, by nesting or aliases, before any value is built."""
    values = 0
    sizes: dict[str, int] = {}
    opened: list[tuple[str, int]] = []
    for event in YAML(typ="safe", pure=True).parse(text):
        if isinstance(event, AliasEvent):
            if not aliases:
                raise PavError(f"{path} uses the YAML alias *{event.anchor}", "Write the value out")
            values += sizes.get(event.anchor, 1)
        elif isinstance(event, CollectionStartEvent):
            opened.append((event.anchor, values))
            sizes[event.anchor] = MAX_VALUES  # An alias inside its own anchor has no end.
        elif isinstance(event, CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = values - before + 1
        values += isinstance(event, CollectionStartEvent | ScalarEvent)
        if len(opened) > MAX_NESTING:
            raise PavError(f"{path} is nested more than {MAX_NESTING} deep", "Name a settings file")
        if values > MAX_VALUES:
            raise PavError(f"{path} stands for more than {MAX_VALUES:,} values", "Name a settings file")
