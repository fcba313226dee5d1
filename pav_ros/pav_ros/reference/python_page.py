"""The names that `pav_core` exports, from their signatures and docstrings."""

import inspect
import re
from collections.abc import Iterator
from typing import Any

import pav_core
from pav_core.control.learn.advice import Advice
from pav_ros.reference.tables import document, table

_INTRODUCTION = """\
Import these names from `pav_core`. [Your own loop](../own-policy.md) shows them at work, and
[the paper's method](../paper.md) the last five."""
_FIRST = ("Chooser", "Episode", "ActionChunkBroker", "PavError", "AlarmStop")
_SECTION = re.compile(r"^(Args|Attributes|Raises):\n((?:    .*\n?)+)", re.MULTILINE)
_ENTRY = re.compile(r"^    (\S+): (.*(?:\n        .*)*)", re.MULTILINE)
_HEADS = {
    "Args": ("Argument", "Meaning"),
    "Attributes": ("Attribute", "Meaning"),
    "Raises": ("Raises", "When"),
}


def page() -> str:
    blocks = [_INTRODUCTION]
    for name in dict.fromkeys([*_FIRST, *pav_core.__all__]):
        thing = getattr(pav_core, name)
        is_made_by_users = name != "Episode" and not (inspect.isclass(thing) and issubclass(thing, Exception))
        blocks += [f"## {name}", _call(name, thing) * is_made_by_users, _text(thing), *_members(name, thing)]
        if name == "Chooser":
            blocks += ["### The verdict of learn", _text(Advice)]
    return document("The Python API", *blocks)


def _members(owner: str, thing: Any) -> Iterator[str]:
    for name, member in vars(thing).items() if inspect.isclass(thing) else ():
        is_public = not name.startswith("_") or name == "__call__"
        if is_public and (inspect.isfunction(member) or isinstance(member, property)) and member.__doc__:
            yield f"### {owner}.{name}".replace(".__call__", ", when called")
            yield "" if isinstance(member, property) else _call(name, member)
            yield _text(member)


def _call(name: str, function: Any) -> str:
    """Without the annotations, which each Python prints differently."""
    parameters = inspect.signature(function).parameters.values()
    bare = [one.replace(annotation=one.empty) for one in parameters if one.name != "self"]
    return f"`{name}{inspect.Signature(bare)}`"


def _text(thing: Any) -> str:
    text = _SECTION.sub(_as_table, inspect.cleandoc(thing.__doc__ or ""))
    return text.replace("Returns:\n    ", "Returns: ").strip()


def _as_table(section: re.Match[str]) -> str:
    return (
        table(_HEADS[section[1]], ((f"`{name}`", text) for name, text in _ENTRY.findall(section[2]))) + "\n"
    )
