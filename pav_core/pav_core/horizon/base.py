"""The one interface of PAV and its rivals."""

from abc import ABC, abstractmethod

import numpy as np

from pav_core.records.arrays import Floats
from pav_core.records.episode import STRIDE
from pav_core.records.proposal import NO_NEEDS, Choice, Needs, Proposal


class Selector(ABC):
    needs: Needs = NO_NEEDS
    stride: int = STRIDE
    """Control steps between the block boundaries that are recorded and scored."""

    def reset(self, rng: np.random.Generator) -> None:  # noqa: B027 (most selectors keep no state)
        """Start an episode. Whatever is random comes from `rng`."""

    @abstractmethod
    def select(self, proposal: Proposal, state: Floats) -> Choice:
        """Choose for a chunk proposed at the measured `state`, (8,)."""
