"""Whether the trajectory controller is the active one, as the controller manager says."""

import math
from time import monotonic
from typing import Any

from rclpy.node import Node
from rclpy.task import Future

from pav_core.records.errors import ErrorCode, PavError
from pav_ros.common.profiles import Profile, interface

_ASKING_PERIOD = 0.25
_REPLY_TIMEOUT = 2.0
"""Both in s."""


class Controllers:
    """An inactive controller still subscribes to its topic, and drops every trajectory in silence."""

    def __init__(self, node: Node, profile: Profile) -> None:
        self._profile, self._name, self._joints = profile, profile.controller, set(profile.file.joints)
        self._manager = manager = profile.name("controller_manager")
        self._client = node.create_client(
            interface("controller_manager_msgs/srv/ListControllers"), f"{manager}/list_controllers"
        )
        self._request: Future | None = None
        self._asked_at = -math.inf
        self._listed: list[Any] | None = None

    @property
    def type(self) -> str:
        """The trajectory controller's class; empty until it is known."""
        return next((one.type for one in self._listed or () if one.name == self._name), "")

    @property
    def rivals(self) -> list[str]:
        """The other active controllers that command any of the arm's joints."""
        return [
            one.name
            for one in self._listed or ()
            if one.state == "active"
            and one.name != self._name
            and any(claim.rpartition("/")[0] in self._joints for claim in one.claimed_interfaces)
        ]

    def update(self) -> None:
        """Call often. It never waits."""
        if self._request and self._request.done():
            self._listed, self._request = list(self._request.result().controller), None
        if monotonic() - self._asked_at > (_REPLY_TIMEOUT if self._request else _ASKING_PERIOD):
            self._drop_request()
            if self._client.service_is_ready():
                self._request = self._client.call_async(self._client.srv_type.Request())
                self._asked_at = monotonic()

    def forget(self) -> None:
        """The controllers have been switched, so that only a new answer counts."""
        self._drop_request()
        self._listed, self._asked_at = None, -math.inf

    def fault(self) -> PavError | None:
        if self._listed is None:
            return PavError(
                f"{self._client.srv_name} has not answered", "Check the driver, and `driver_namespace`"
            )
        state = next((one.state for one in self._listed if one.name == self._name), None)
        if state == "active":
            return None
        if state is None:
            loaded = ", ".join(one.name for one in self._listed) or "none"
            return PavError(
                f"The controller {self._name} is not loaded; the driver has {loaded}",
                "Spawn the trajectory controller, or give its name as controller:=NAME",
            )
        switch = f"ros2 control switch_controllers -c {self._manager} --activate {self._name}"
        if rivals := self.rivals:
            return PavError(
                f"The controller {self._name} is {state}, and {', '.join(rivals)} commands the arm",
                f"Run `{switch} --deactivate {' '.join(rivals)}`",
                ErrorCode.OTHER_MASTER,
            )
        others = ", ".join(
            one.name for one in self._listed if one.state == "active" and one.claimed_interfaces
        )
        return PavError(
            f"The controller {self._name} is {state}" + f", and {others} is active" * bool(others),
            f"After a reflex, call /pav/recover; otherwise run `{switch}`"
            if self._profile.is_franka
            else f"Clear what stopped the robot, and let its driver run again; otherwise run `{switch}`",
        )

    def hand_fault(self) -> PavError | None:
        """A hand's controller that the manager does not list belongs to a driver of its own."""
        name, joint = self._profile.gripper, self._profile.file.hand.joint
        for one in (one for one in self._listed or () if one.name == name):
            if one.state != "active":
                return PavError(f"The hand's controller {name} is {one.state}", "Activate it")
            joints = sorted({claim.rpartition("/")[0] for claim in one.claimed_interfaces})
            if joint not in joints or (self._profile.file.hand.kind == "trajectory" and len(joints) > 1):
                return PavError(
                    f"The hand's controller {name} has the joints {', '.join(joints)}, and not {joint} alone",
                    "Correct hand in the robot file",
                )
        return None

    def _drop_request(self) -> None:
        if self._request:
            self._client.remove_pending_request(self._request)
            self._request = None
