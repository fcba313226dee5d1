"""The rule that an engineer would write first: look again, and often, just before the gripper acts."""

import numpy as np
from pydantic import Field

from pav_core.control.selectors.rival import Rival
from pav_core.records.arrays import Floats
from pav_core.records.proposal import Choice, Proposal
from pav_core.records.settings import Settings


class GripperSettings(Settings):
    lead: int = Field(10, ge=0, description="steps before the gripper opens or closes at which to query")
    min_horizon: int = Field(5, ge=1, description="steps, used close to the event")
    max_horizon: int = Field(25, ge=1, description="steps, used far from any event")


class GripperEvent(Rival[GripperSettings]):
    reads_joint_targets = True
    settings_type = GripperSettings
    grid = (
        "gripper:15,min_horizon=3,max_horizon=15",
        "gripper:10",
        "gripper:5",
        "gripper:10,max_horizon=35",
        "gripper:5,min_horizon=10",
        "gripper:5,min_horizon=10,max_horizon=50",
    )

    def reset(self, rng: np.random.Generator) -> None:
        self._closed: bool | None = None

    def select(self, proposal: Proposal, state: Floats) -> Choice:
        closed = proposal.actions[:, -1] >= 0.5
        # The last command, not the measured width: fingers that hold an object are only half closed.
        events = np.flatnonzero(closed != (closed[0] if self._closed is None else self._closed))
        wanted = int(events[0]) - self.settings.lead if len(events) else len(closed)
        horizon = min(max(wanted, self.settings.min_horizon), self.settings.max_horizon, len(closed))
        self._closed = bool(closed[horizon - 1])
        return Choice(horizon)
