"""What a policy proposes, and how much of it is chosen."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from pav_core.records.arrays import Floats

Signal = Literal["context", "attention", "estimates", "samples", "pinned"]
"""What a policy may give beside its actions; each is the `Proposal` field of that name."""


@dataclass(frozen=True, eq=False)
class Guide:
    """What the proposed chunk should go on from, as in real-time chunking (RTC, arXiv 2506.07339)."""

    actions: Floats
    """(G, A) with G <= H, in the units of `Proposal.actions`: the running chunk from the query's step."""
    weights: Floats
    """(G,): 1 for the actions that run while the policy thinks, then fading towards 0."""


@dataclass(frozen=True, eq=False)
class Pins:
    """Chunks to decode with some positions held, at each denoising step, at t noise + (1 - t) action."""

    actions: Floats
    """(H, A), in the units of `Proposal.actions`."""
    held: NDArray[np.bool_]
    """(N, H): the positions that each of the N chunks holds."""


@dataclass(frozen=True)
class Needs:
    """What is wanted from a query."""

    signals: frozenset[Signal] = frozenset()
    samples: int = 0
    """Chunks to draw beside the proposed one; each counts as an extra policy call."""
    context_source: str = ""
    """How PAV builds the context; empty for the policy's own."""
    pins: Pins | None = None
    """Gives `Proposal.pinned`. Each of its chunks counts as an extra policy call."""
    guide: Guide | None = None
    """A policy that cannot follow this or `steer` ignores it."""
    steer: Callable[[Floats], Floats] | None = None
    """From a chunk's first action, (A,), to the gradient of a loss that denoising is to lower, (A,)."""

    @property
    def extra_calls(self) -> int:
        return self.samples + (len(self.pins.held) if self.pins else 0)


NO_NEEDS = Needs()


@dataclass(frozen=True)
class Proposal:
    actions: Floats
    """(H, A). For an arm, absolute joint targets in rad, then the gripper from 0 (open) to 1 (closed)."""
    context: Floats | None = None
    """(C,): the pooled prefix, as `pool_prefix` gives it."""
    attention: Floats | None = None
    """(H, H): attention between actions at the third denoising step, averaged over layers and heads."""
    estimates: Floats | None = None
    """(L, H, A): each denoising step's estimate of the clean chunk, in the policy's normalised units."""
    samples: Floats | None = None
    """(N, H, A): further chunks for the same observation, in the units of `actions`."""
    pinned: Floats | None = None
    """(N, H, A): the chunks that `Needs.pins` asked for, in the units of `actions`."""


@dataclass(frozen=True)
class Choice:
    horizon: int
    """Control steps to execute, from 1 to the chunk's length."""
    q: Floats = field(default_factory=lambda: np.zeros(0))
    """(K,): the verifier's output for each block; empty without a verifier."""
    scores: Floats = field(default_factory=lambda: np.zeros(0))
    """(K,) in [0, 1]: the score of the prefix that ends with each block; empty without a verifier."""
    threshold: float = 0.0
    """The score that a prefix had to reach."""
    chances: Floats = field(default_factory=lambda: np.zeros(0))
    """(H,): the chance that each horizon from 1 to H had of being drawn; empty if none was drawn."""
    value: float | None = None
    """The verifier's chance that the episode will succeed."""
    alarm: bool = False
    """Whether the episode looks lost."""
    reason: str = ""
    """Why this horizon, in plain words; empty for a selector that has none."""
