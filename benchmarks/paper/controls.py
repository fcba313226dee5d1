"""Experiments that overrule some of a verifier's choices, to show which of them cost success."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from benchmarks.tasks import BENCHMARKS, Task
from pav_core.control.selectors.base import Selector
from pav_core.records.arrays import Floats
from pav_core.records.episode import EpisodeInfo
from pav_core.records.proposal import Choice, Proposal

CONTROLS = ("only in pauses", "only outside pauses", "never below the baseline", "shuffled")
"""With the first two, the baseline runs elsewhere. The last draws the verifier's usual horizons blindly."""


def is_pause(task: Task, chunk: Floats) -> bool:
    """Whether a chunk starts under 0.05 rad/s on the Franka, or under 15 % of full speed in Meta-World."""
    if task in BENCHMARKS["second"]:
        return bool(np.linalg.norm(chunk[4, :-1] - chunk[0, :-1]) < 0.05 * 4 / 15)
    return bool(np.linalg.norm(chunk[:4, :3].mean(axis=0)) < 0.15)


@dataclass(frozen=True)
class Control:
    name: str
    task: Task
    baseline: int
    usual_horizons: Sequence[int]
    """What the verifier chose on the tuning scenes."""

    def horizon(self, chosen: int, chunk: Floats, rng: np.random.Generator) -> int:
        match self.name:
            case "only in pauses":
                return chosen if is_pause(self.task, chunk) else self.baseline
            case "only outside pauses":
                return self.baseline if is_pause(self.task, chunk) else chosen
            case "never below the baseline":
                return max(chosen, self.baseline)
        return int(rng.choice(self.usual_horizons))


class Overruled(Selector):
    def __init__(self, verifier: Selector, control: Control) -> None:
        self._verifier, self._control = verifier, control
        self.needs, self.stride = verifier.needs, verifier.stride

    def reset(self, rng: np.random.Generator) -> None:
        self._rng = rng

    def start(self, info: EpisodeInfo) -> None:
        self._verifier.start(info)

    def select(self, proposal: Proposal, state: Floats) -> Choice:
        chosen = self._verifier.select(proposal, state).horizon
        return Choice(self._control.horizon(chosen, proposal.actions, self._rng))
