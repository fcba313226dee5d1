"""Markdown for the reference pages."""

import json
import re
import sys
from collections.abc import Container, Iterable, Sequence
from inspect import cleandoc
from typing import Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from pav_core.records.settings import Settings
from pav_ros.common.parameters import constraints, parameter_fields

COMMAND = "python -m pav_ros.reference docs/reference"
_UNIT = re.compile(r"([\w/^%]{1,8})(?:: |, (?=in ))(.*)")


def document(title: str, *blocks: str) -> str:
    return "\n\n".join([f"# {title}", f"<!-- Generated: {COMMAND} -->", *filter(None, blocks)]) + "\n"


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Without the columns that hold nothing."""
    body = [[" ".join(cell.split()).replace("|", r"\|") for cell in row] for row in rows]
    kept = [column for column in range(len(heads)) if any(row[column] for row in body)]
    lines = [heads, ["---"] * len(heads), *body] if body else []
    return "\n".join("| " + " | ".join(line[column] for column in kept) + " |" for line in lines)


def about(kind: type) -> str:
    """A class's own docstring, or else that of the module that is named after it."""
    named_alike = kind.__name__.lower().startswith(kind.__module__.rpartition(".")[2])
    return cleandoc(vars(kind).get("__doc__") or (named_alike and sys.modules[kind.__module__].__doc__) or "")


def settings_table(kind: type[Settings], without: Container[str] = ()) -> str:
    rows = []
    for name, field in parameter_fields(kind):
        if name not in without:
            text = field.description or kind.model_fields[name.partition(".")[0]].description or ""
            described = _UNIT.fullmatch(text)
            unit, meaning = described.groups() if described else ("", text)
            default = "required" if field.is_required() else _shown(_default(kind, name))
            rows.append((f"`{name}`", default, unit, _range(field), meaning))
    return table(("Name", "Default", "Unit", "Range", "Meaning"), rows)


def _default(kind: type[Settings], name: str) -> Any:
    """A group's default may differ from that of its own class."""
    first, *inner = name.split(".")
    value = kind.model_fields[first].get_default(call_default_factory=True)
    for key in inner:
        value = getattr(value, key)
    return value


def _shown(value: Any) -> str:
    if value in (None, ""):
        return ""
    plain = json.loads(
        json.dumps(to_jsonable_python(value)), parse_float=lambda text: float(f"{float(text):.5g}")
    )
    return f"`{plain if isinstance(plain, str) else json.dumps(plain)}`"


def _range(field: FieldInfo) -> str:
    for kind in (field.annotation, *get_args(field.annotation)):
        if get_origin(kind) is Literal:
            return ", ".join(map(str, get_args(kind)))
    return constraints(field)
