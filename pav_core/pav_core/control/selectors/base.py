"""The one interface of PAV and its rivals."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pav_core.records.arrays import Floats
from pav_core.records.episode import STRIDE, Check, Decision, EpisodeInfo
from pav_core.records.observation import Observation
from pav_core.records.proposal import NO_NEEDS, Choice, Needs, Proposal


@dataclass(frozen=True)
class Watch:
    """What a selector wants to see while its prefix runs."""

    source: str = ""
    """The context source of each look, as in `Needs`. The policy's own costs a pass through its encoder."""
    every: int | None = None
    """Steps between two looks, counted from the query; by default a block."""


@dataclass(frozen=True)
class Look:
    """The scene in mid-prefix, after `step` executed actions."""

    step: int
    decision: Decision
    """The one that is running, which is always the selector's latest choice."""
    observation: Observation
    context: Floats
    """(C,), from the source that the selector watches."""


class Selector(ABC):
    """Its methods may be called on another thread than the control loop's, but never two at once."""

    needs: Needs = NO_NEEDS
    stride: int = STRIDE
    """Control steps between the block boundaries that are recorded and scored."""
    control_rate: float | None = None
    """Hz that it was made for; None if any rate will do."""
    watch: Watch | None = None
    stops_on_alarm = False
    """Whether a choice that raises the alarm ends the episode."""

    def assign(self, info: EpisodeInfo) -> tuple["Selector", EpisodeInfo]:
        """Before anything else of an episode: the selector that is to run it, and the info to record."""
        return self, info

    def verdict(self, task: str = "") -> str | None:
        """What measured episodes say of this selector on `task`, or on every task, in words."""
        return None

    def close(self) -> None:  # noqa: B027 (most selectors hold nothing)
        """No further episode will be run."""

    def reset(self, rng: np.random.Generator) -> None:  # noqa: B027 (most selectors keep no state)
        """Start an episode. Whatever is random comes from `rng`."""

    def start(self, info: EpisodeInfo) -> None:  # noqa: B027 (most selectors serve any task)
        """After `reset`: learn which episode this is, or refuse it with a PavError."""

    def notice(self, step: int, observation: Observation) -> None:  # noqa: B027 (most need only the reply)
        """Before `select`: what the policy was shown, after `step` executed actions."""

    def consult(self, ask: Callable[[Needs], Proposal]) -> Proposal:
        """The proposal to choose from. Each `ask` queries the policy, with the same observation."""
        return ask(self.needs)

    @abstractmethod
    def select(self, proposal: Proposal, state: Floats) -> Choice:
        """Choose for a chunk proposed at the measured `state`, (S,)."""

    def check(self, look: Look) -> Check:
        """Called only if the selector has a `watch`. A check that says `cut` ends the prefix."""
        return Check(look.step, 0.0, 0.0)
