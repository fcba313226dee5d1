"""Denoising towards given actions, whatever the framework. Time runs from 1, which is noise, to 0."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pav_core.records.arrays import Floats
from pav_core.records.errors import PavError

Decode = Callable[[Floats], Floats]
"""For one request: from the model's normalised, padded chunk, (H, P), to the policy's actions, (H, D)."""


class Pull(NamedTuple):
    """Both (H, P), in the model's normalised units."""

    wanted: Any
    weights: Any


def pull_towards(actions: list[list[float]], weights: Any, decode: Decode, shape: tuple[int, int]) -> Pull:
    """`weights` has one entry for each of `actions`. Later steps and the padding get no weight."""
    # Normalisation and relative actions are affine in each entry, so two chunks tell their inverse.
    zero = decode(np.zeros(shape, np.float32))
    unit = decode(np.ones(shape, np.float32)) - zero
    length, width = min(len(actions), len(zero)), zero.shape[1]
    if widths := {len(row) for row in actions} - {width}:
        raise PavError(
            f"The actions to continue from are {widths.pop()} wide, and the policy's are {width}",
            "Send actions as the policy gives them",
        )
    varies = np.abs(unit[:length]) > 1e-6
    pull = Pull(np.zeros(shape, np.float32), np.zeros(shape, np.float32))
    pull.wanted[:length, :width] = (actions[:length] - zero[:length]) / np.where(
        varies, unit[:length], np.inf
    )
    pull.weights[:length, :width] = np.asarray(weights)[:length, None] * varies
    return pull


def guided(velocity: Any, noisy: Any, time: Any, pull: Pull, steps: int) -> Any:
    """Real-time chunking (arXiv 2506.07339). As in LeRobot, the denoiser's own Jacobian is left out.

    A gain above the number of `steps` would overshoot in one of them.
    """
    gain = ((time**2 + (1 - time) ** 2) / (time * (1 - time)).clip(1e-6, None)).clip(None, steps)
    return velocity - gain * pull.weights * (pull.wanted - (noisy - time * velocity))


def pinned(velocity: Any, noise: Any, pull: Pull) -> Any:
    """At this velocity, an entry of weight 1 stands at t noise + (1 - t) wanted at every time t."""
    return velocity + pull.weights * (noise - pull.wanted - velocity)
