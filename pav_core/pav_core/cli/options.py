"""Argument types that several commands share."""

import argparse
import ast

from pav_core.control.selectors.spec import parse_baseline
from pav_core.records.errors import PavError
from pav_core.records.limits import MAX_STRIDE

_WORDS = {"true": True, "false": False, "none": None, "null": None}
_MAX_VALUE_LENGTH = 10_000


def positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def seed(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**31:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 to {2**31 - 1}")
    return int(text)


def stride(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= MAX_STRIDE:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to {MAX_STRIDE}")
    return int(text)


def baseline(text: str) -> int:
    try:
        return parse_baseline(text)
    except PavError as error:
        raise argparse.ArgumentTypeError(str(error).rstrip(".")) from None


def keyword(text: str) -> tuple[str, object]:
    """KEY=VALUE. The value is a Python literal, true, false or none if it reads as one, or else text."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not (key.isidentifier() and equals and 0 < len(value) <= _MAX_VALUE_LENGTH):
        raise argparse.ArgumentTypeError(f"{text!r:.80} is not KEY=VALUE")
    try:
        return key, _WORDS[value.lower()] if value.lower() in _WORDS else ast.literal_eval(value)
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return key, value
