"""The Franka Hand's Grasp and Move actions."""

from collections.abc import Callable
from typing import Any

from pydantic import Field
from rclpy.action import ActionClient
from rclpy.node import Node

from pav_core.records.errors import PavError
from pav_core.records.settings import Settings
from pav_ros.bridge.hands import DrivenHand
from pav_ros.common.profiles import Profile, interface
from pav_ros.franka_bridge.fingers import Fingers

_OPEN_SLACK = 0.005
"""m."""


class GripperSettings(Settings):
    gripper_speed: float = Field(0.1, gt=0, le=0.1, description="m/s: how fast the fingers open and close")
    grasp_force: float = Field(
        30.0, ge=30, le=70, description="N: the force of a grasp, which holds an object of any width"
    )


class Gripper(DrivenHand):
    def __init__(self, node: Node, profile: Profile, settings: GripperSettings) -> None:
        super().__init__(node)
        grasp, move = interface("franka_msgs/action/Grasp"), interface("franka_msgs/action/Move")
        self._grasp = ActionClient(node, grasp, profile.name(profile.gripper, "grasp"))
        self._move = ActionClient(node, move, profile.name(profile.gripper, "move"))
        self._opening = move.Goal(width=2 * profile.file.hand.open, speed=settings.gripper_speed)
        self._closing = grasp.Goal(width=0.0, speed=settings.gripper_speed, force=settings.grasp_force)
        self._closing.epsilon.outer = self._opening.width  # Whatever the object's width, the grip holds.
        self._fingers = Fingers(node, profile)

    @property
    def found(self) -> bool:
        return bool(self._grasp.server_is_ready() and self._move.server_is_ready())

    @property
    def is_open(self) -> bool:
        return bool(self._fingers.width > self._opening.width - _OPEN_SLACK)

    def fault(self) -> PavError | None:
        return self._fingers.fault()

    def update(self) -> None:
        self._fingers.update()
        super().update()

    def start(self, closed: bool, on_end: Callable[[], None]) -> Callable[[], None]:
        client, goal = (self._grasp, self._closing) if closed else (self._move, self._opening)
        return self._pursue(client, goal, _problem_of, on_end)


def _problem_of(result: Any) -> str:
    return "" if result.success else result.error or "the fingers did not get there"
