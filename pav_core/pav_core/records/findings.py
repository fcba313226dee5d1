"""The result of one of `doctor`'s checks."""

from typing import Literal, NamedTuple

from pav_core.records.errors import PavError


class Finding(NamedTuple):
    level: Literal["ok", "warn", "FAIL"]
    text: str
    """With its remedy, unless it is ok."""


def passed(text: str) -> Finding:
    return Finding("ok", text)


def warning(cause: str, remedy: str) -> Finding:
    """Episodes can run, but perhaps not as the user wants."""
    return Finding("warn", str(PavError(cause, remedy)))


def failed(cause: str, remedy: str) -> Finding:
    return Finding("FAIL", str(PavError(cause, remedy)))
