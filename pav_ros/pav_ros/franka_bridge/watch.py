"""Whether the arm is under control, from the driver's robot state."""

import math
from time import monotonic
from typing import Any

from rclpy.node import Node

from pav_core.records.errors import PavError
from pav_ros.bridge.watch import NEWEST
from pav_ros.common.mailbox import Mailbox
from pav_ros.common.profiles import SIMULATOR, STATE_BROADCASTER, Mode, Profile

_RECOVER = "call /pav/recover"
_PAUSE = 0.15
"""s: three updates without news."""
_FAULTS = {
    Mode.OTHER: ("The robot is not ready", "Unlock the joints and activate FCI in Desk"),
    Mode.IDLE: ("No controller is driving the arm", f"Activate the trajectory controller, or {_RECOVER}"),
    Mode.GUIDING: ("The arm is being guided by hand", f"Let go of it, then {_RECOVER}"),
    Mode.REFLEX: ("A reflex stopped the arm", f"Clear what stopped it, then {_RECOVER}"),
    Mode.USER_STOPPED: ("The user stop is pressed", f"Release it when that is safe, then {_RECOVER}"),
    Mode.AUTOMATIC_RECOVERY: ("The robot is recovering from an error", "Wait for it"),
}


class Watch:
    def __init__(self, node: Node, profile: Profile, timeout: float) -> None:
        self._profile = profile
        self._timeout = timeout
        self._states = Mailbox(node, profile.state_type, profile.state_topic, NEWEST)
        self._advanced_at = self._updated_at = -math.inf
        self.has_advanced = False
        """Whether the last update brought news."""
        self.state: Any = None
        """The newest robot state; None before the first."""

    @property
    def mode(self) -> Mode | None:
        """None unless the state is fresh."""
        if self.age > self._timeout or self._misread:
            return None
        return Mode(self.state.robot_mode) if self.state.robot_mode in set(Mode) else Mode.OTHER

    @property
    def mode_name(self) -> str:
        return "unknown" if (mode := self.mode) is None else mode.name.lower().replace("_", " ")

    @property
    def age(self) -> float:
        """s for which the state has stood still."""
        return monotonic() - self._advanced_at

    @property
    def has_paused(self) -> bool:
        return self.age > _PAUSE

    @property
    def joints(self) -> list[float]:
        """rad, as the robot measures them; empty unless the state is fresh."""
        if self.mode is None:
            return []
        return list(
            map(float, self.state.measured_joint_state.position if self._profile.official else self.state.q)
        )

    def update(self) -> None:
        before, self._updated_at, self.has_advanced = self._updated_at, monotonic(), False
        for state, _ in self._states.take():
            # Only the robot's own clock tells: after an error, drivers go on stamping their last state anew.
            if self.state is not None and (passed := state.time - self.state.time):
                self._advanced_at = min(max(before, self._advanced_at + passed), self._updated_at)
                self.has_advanced = True
            self.state = state

    def fault(self) -> PavError | None:
        if self._misread:
            return PavError(
                "franka_msgs is PAV's stand-in, which cannot read a real robot's state",
                "Source the driver's workspace, and start PAV again",
            )
        if self.state is None:
            return PavError(
                f"No robot state on {self._profile.state_topic}",
                f"Start the driver, and spawn its {STATE_BROADCASTER}",
            )
        mode = self.mode
        if mode is None:
            return self.stopped()
        return None if mode is Mode.MOVE else PavError(*_FAULTS[mode])

    def stopped(self) -> PavError:
        return PavError(
            "The robot's state has stopped, as it does after a reflex stop or when the driver ends",
            f"Read the driver's log, clear what stopped the arm, then {_RECOVER}",
        )

    @property
    def _misread(self) -> bool:
        return hasattr(self.state, "STAND_IN") and self.state.header.frame_id != SIMULATOR
