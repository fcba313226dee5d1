"""Prefetch: ask for the next chunk while this one is still being executed. The paper does not do this.

By the time the reply comes, the arm has moved on. So the chunk's first actions are dropped, and the rest is
joined to the running motion. The horizon still counts from the observation, and a prefix that would end
before the next reply is made longer. The arm waits if the reply is late, or if it starts further than
`safety.max_start_distance` from the running command.
"""

import numpy as np
from pydantic import Field

from pav_core.records.episode import STRIDE, Decision
from pav_core.records.proposal import Choice, Guide
from pav_core.records.settings import Settings


def reply_ticks(seconds: float, rate: float) -> int:
    """Ticks from a query until its chunk can be used. Even an instant reply misses its own tick."""
    return int(round(seconds * rate, 6)) + 1


class Prefetch(Settings):
    lead: float = Field(
        default=0.0,
        ge=0,
        le=1,
        description="s: the policy's latency, by which a query is made early; 0 is synchronous",
    )
    fresh_look_horizon: int = Field(
        default=STRIDE,
        ge=0,
        le=500,
        description="steps: after a verifier's horizon of at most this, the arm waits for a fresh look",
    )
    overlap: int = Field(
        default=0,
        ge=0,
        le=500,
        description="steps that the arm spreads over each reply, so that it slows down and never waits "
        "for a fresh look; 0 keeps full speed",
    )
    guided: bool = Field(
        default=False, description="hold the next chunk to the running one as RTC does, if the policy can"
    )
    fade: int = Field(
        default=0, ge=0, le=500, description="steps after the reply over which that guidance fades out"
    )

    @property
    def joining(self) -> str:
        """The settings beside the lead that are not at their defaults, for the bag. Empty without a lead."""
        changed = self.model_dump(exclude={"lead"}, exclude_defaults=True) if self.lead else {}
        return ", ".join(f"{name}={value}" for name, value in changed.items())

    def ticks_after(self, choice: Choice, rate: float) -> int:
        """How many ticks before the end of this choice's prefix the next query is due."""
        expects_trouble = len(choice.scores) > 0 and choice.horizon <= self.fresh_look_horizon
        return 0 if not self.lead or (expects_trouble and not self.overlap) else reply_ticks(self.lead, rate)

    def steps_during(self, ticks: int) -> int:
        """How many actions are executed, at most, while a reply takes `ticks`."""
        return min(self.overlap or ticks, ticks)

    def guide(self, running: Decision, step: int, left: int) -> Guide | None:
        """For a query at `step`, while `left` actions of the running prefix are still to be executed."""
        if left <= 0 or not (self.lead and self.guided):
            return None
        actions = running.actions[step - running.step :][: left + self.fade]
        fading = (left + self.fade - np.arange(len(actions))) / (self.fade + 1)
        return Guide(actions, np.minimum(fading, 1))


SYNCHRONOUS = Prefetch()
