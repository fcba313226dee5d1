"""Whether the arm is under control, as its driver shows it."""

import math
from time import monotonic
from typing import Any, Protocol

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from std_msgs.msg import Float64

from pav_core.arm.robot.controller_clock import ControllerClock
from pav_core.records.errors import PavError
from pav_ros.bridge.controllers import Controllers
from pav_ros.common.mailbox import Mailbox
from pav_ros.common.profiles import Profile, interface

NEWEST = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
_SCALING_TOLERANCE = 0.05
_SCALING_PATIENCE = 0.3
"""s for which two topics may differ on the speed scaling, while it changes."""
_UNSCALED = "joint_trajectory_controller/JointTrajectoryController"


class Watch(Protocol):
    has_advanced: bool
    """Whether the last update brought news."""

    @property
    def age(self) -> float:
        """s for which the driver's state has stood still."""

    @property
    def mode_name(self) -> str: ...

    @property
    def joints(self) -> list[float]:
        """rad, as the driver measures them; empty unless its state is fresh."""

    def update(self) -> None: ...

    def fault(self) -> PavError | None:
        """Why the arm would not follow the trajectory controller."""


class ControllerWatch:
    """The trajectory controller publishes its state only while it is active and its hardware runs."""

    def __init__(self, node: Node, profile: Profile, controllers: Controllers, timeout: float) -> None:
        self.has_advanced = False
        self._profile, self._controllers, self._timeout = profile, controllers, timeout
        kind = interface("control_msgs/msg/JointTrajectoryControllerState")
        self._states = Mailbox(node, kind, profile.controller_state_topic, NEWEST)
        self._state: Any = None
        self._heard_at = -math.inf
        self._clock = ControllerClock(profile.scaling_topic)
        self._scalings = (
            Mailbox(node, Float64, profile.scaling_topic, NEWEST) if profile.scaling_topic else None
        )
        self._tells_scaling = False
        self._agreed_at = monotonic()

    @property
    def age(self) -> float:
        return monotonic() - self._heard_at

    @property
    def mode_name(self) -> str:
        return "unknown" if self.fault() else "move"

    @property
    def joints(self) -> list[float]:
        if self.age > self._timeout:
            return []
        measured = dict(zip(self._state.joint_names, self._state.feedback.positions, strict=False))
        names = self._profile.file.joints
        return [measured[name] for name in names] if measured.keys() >= set(names) else []

    def update(self) -> None:
        self.has_advanced = False
        for state, _ in self._states.take():
            self._state = state
            self.has_advanced, self._heard_at = True, monotonic() - self._states.waited
            self._tells_scaling |= getattr(self._state, "speed_scaling_factor", 0) > 0
            break  # A controller at 1 kHz must not keep the node here.
        for scaling, _ in self._scalings.take() if self._scalings else ():
            self._clock.tell(scaling.data, _now())
            break
        if not self.has_advanced or abs(self._controllers_scaling - self._clock.rate) <= _SCALING_TOLERANCE:
            self._agreed_at = monotonic()

    def fault(self) -> PavError | None:
        profile = self._profile
        if fault := self._controllers.fault():
            return fault
        if self.age > self._timeout:
            return PavError(
                f"Nothing comes on {profile.controller_state_topic}",
                "Read the driver's log, clear what stopped the arm, and activate the controller again",
            )
        if sorted(self._state.joint_names) != sorted(wanted := profile.file.controller_joints):
            return PavError(
                f"The controller {profile.controller} has the joints {', '.join(self._state.joint_names)}, "
                f"and the robot file gives it {', '.join(wanted)}",
                "Correct controller, joints or hand in that file. A hand among them is of kind trajectory",
            )
        try:
            self._clock.check(_now(), self._timeout)
        except PavError as error:
            return error
        if monotonic() - self._agreed_at > _SCALING_PATIENCE:
            return PavError(
                f"The controller {profile.controller} runs at {self._controllers_scaling:.0%} of its speed, "
                f"and PAV has been told {self._clock.rate:.0%}",
                "Run at 100%, or use a controller that follows the robot file's speed_scaling",
            )
        return None

    @property
    def _controllers_scaling(self) -> float:
        """The factor that the controller itself applies, as far as that can be known."""
        if self._tells_scaling:
            return float(self._state.speed_scaling_factor)
        return 1.0 if self._controllers.type == _UNSCALED else self._clock.rate


def _now() -> int:
    return round(monotonic() * 1e9)
