"""The one interface of PAV and its rivals."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np

from pav_core.arrays import Floats
from pav_core.horizon.rule import STRIDE
from pav_core.policies.base import NO_NEEDS, Needs, Proposal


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


class Selector(ABC):
    needs: Needs = NO_NEEDS
    stride: int = STRIDE
    """Control steps between the block boundaries that are recorded and scored."""

    def reset(self, rng: np.random.Generator) -> None:  # noqa: B027 (most selectors keep no state)
        """Start an episode. Whatever is random comes from `rng`."""

    @abstractmethod
    def select(self, proposal: Proposal, state: Floats) -> Choice:
        """Choose for a chunk proposed at the measured `state`, (8,)."""
