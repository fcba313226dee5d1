"""Reads the chunk and the context that a user's own policy gives, in `Chooser` and in `python:FILE:NAME`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pav_core.records.arrays import Floats
from pav_core.records.errors import PavError
from pav_core.records.limits import MAX_CONTEXT_DIM
from pav_core.records.proposal import Proposal, Signal
from pav_core.records.user_values import read_array

SIGNALS: tuple[Signal, ...] = ("context", "attention", "estimates", "samples")
"""What a reply may hold beside its `actions`."""
_MAX_NUMBERS = 2**22
_WHAT_TO_GIVE = "Give an (H, A) array of H actions, or a mapping with it under `actions`"


def read_reply(reply: Any) -> Proposal:
    """A copy of an (H, A) chunk, or of a mapping with `actions` and any signals. A batch of one is fine."""
    if not isinstance(reply, Mapping):
        reply = {"actions": reply}
    if "actions" not in reply:
        raise PavError(f"The policy's reply has no `actions`, only {list(reply)!s:.200}", _WHAT_TO_GIVE)
    actions = read_numbers(reply["actions"], "chunk")
    if not actions.size or not (actions.ndim == 2 or (actions.ndim == 3 and len(actions) == 1)):
        raise PavError(f"The policy's chunk has shape {actions.shape}", _WHAT_TO_GIVE)
    signals = {name: read_numbers(reply[name], name) for name in SIGNALS[1:] if reply.get(name) is not None}
    return Proposal(actions.reshape(actions.shape[-2:]), read_context(reply.get("context")), **signals)


def read_context(values: Any) -> Floats | None:
    """(C,) float32, as a copy."""
    if values is None:
        return None
    context = read_numbers(values, "context")
    if context.size not in context.shape or not 0 < context.size <= MAX_CONTEXT_DIM:
        raise PavError(
            f"The context has shape {context.shape}",
            f"Give a vector of 1 to {MAX_CONTEXT_DIM} numbers, such as the mean over tokens",
        )
    if not np.abs(context).max() <= np.finfo(np.float32).max:
        raise PavError("The context holds NaN or infinity", "Check the policy's weights and its inputs")
    return context.astype(np.float32, copy=False).ravel()


def read_numbers(values: Any, name: str) -> Floats:
    """A copy: float32 if it was that, and float64 otherwise."""
    array = read_array(values, f"The policy's {name}", _MAX_NUMBERS)
    return array.astype(np.float32 if array.dtype == np.float32 else np.float64)
