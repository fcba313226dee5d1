"""Selectors that never look at the chunk."""

from collections.abc import Iterator, Sequence
from itertools import cycle

import numpy as np
from pydantic import Field

from pav_core.control.selectors.base import Selector
from pav_core.control.selectors.rival import Rival
from pav_core.records.arrays import Floats
from pav_core.records.episode import STRIDE
from pav_core.records.errors import PavError
from pav_core.records.proposal import Choice, Proposal
from pav_core.records.settings import Settings


class FixedSettings(Settings):
    horizon: int = Field(10, ge=1, description="steps executed of every chunk")


class Fixed(Rival[FixedSettings]):
    settings_type = FixedSettings
    grid = tuple(f"fixed:{horizon}" for horizon in (5, 10, 15, 25, 35, 50))

    def check_chunk_length(self, length: int) -> None:
        if self.settings.horizon > length:
            raise PavError(
                f"fixed:{self.settings.horizon} is longer than the policy's chunk of {length} actions",
                f"Choose a horizon from 1 to {length}",
            )

    def select(self, proposal: Proposal, state: Floats) -> Choice:
        self.check_chunk_length(len(proposal.actions))
        return Choice(self.settings.horizon)


class RandomSettings(Settings):
    max_horizon: int | None = Field(None, ge=1, description="steps; the chunk's length by default")
    stride: int = Field(STRIDE, ge=1, le=100, description="steps in a block")


class Random(Rival[RandomSettings]):
    """A whole number of blocks, uniformly: how the paper collects training rollouts."""

    settings_type = RandomSettings
    grid = tuple(f"random:{horizon}" for horizon in (10, 15, 20, 30, 40, 50))

    def __init__(self, settings: RandomSettings) -> None:
        super().__init__(settings)
        self.stride = settings.stride

    def reset(self, rng: np.random.Generator) -> None:
        self._rng = rng

    def select(self, proposal: Proposal, state: Floats) -> Choice:
        longest = len(proposal.actions[: self.settings.max_horizon])
        blocks = int(self._rng.integers(max(1, longest // self.stride))) + 1
        return Choice(min(blocks * self.stride, longest))


class Shuffled(Selector):
    """The control: PAV's own `horizons` without their timing. What PAV gains over it comes from looking."""

    def __init__(self, horizons: Sequence[int]) -> None:
        self._horizons = horizons

    def reset(self, rng: np.random.Generator) -> None:
        self._draws: Iterator[int] = cycle(rng.permutation(self._horizons))

    def select(self, proposal: Proposal, state: Floats) -> Choice:
        return Choice(min(int(next(self._draws)), len(proposal.actions)))
