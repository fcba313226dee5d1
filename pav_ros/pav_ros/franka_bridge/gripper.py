"""The Franka Hand's Grasp and Move actions, as the hand that `HandGoals` drives."""

import math
from collections.abc import Callable
from typing import Any

from pydantic import Field
from rclpy.action import ActionClient
from rclpy.node import Node
from rclpy.task import Future

from pav_core.arm.motion.hand import HandGoals
from pav_core.records.settings import Settings
from pav_ros.common.profiles import Profile, interface
from pav_ros.franka_bridge.fingers import Fingers

_OPEN_SLACK = 0.005
"""m."""


class GripperSettings(Settings):
    gripper_speed: float = Field(0.1, gt=0, le=0.1, description="m/s: how fast the fingers open and close")
    grasp_force: float = Field(
        30.0, ge=30, le=70, description="N: the force of a grasp, which holds an object of any width"
    )


class Gripper:
    def __init__(self, node: Node, profile: Profile, settings: GripperSettings, fingers: Fingers) -> None:
        self._log = node.get_logger()
        grasp, move = interface("franka_msgs/action/Grasp"), interface("franka_msgs/action/Move")
        self._grasp = ActionClient(node, grasp, profile.name(profile.gripper, "grasp"))
        self._move = ActionClient(node, move, profile.name(profile.gripper, "move"))
        self._opening = move.Goal(width=profile.robot.gripper_width, speed=settings.gripper_speed)
        self._closing = grasp.Goal(width=0.0, speed=settings.gripper_speed, force=settings.grasp_force)
        self._closing.epsilon.outer = self._opening.width  # Whatever the object's width, the grip holds.
        self._fingers = fingers
        self._goals = HandGoals(self)

    @property
    def found(self) -> bool:
        return bool(self._grasp.server_is_ready() and self._move.server_is_ready())

    @property
    def is_open(self) -> bool:
        return bool(self._fingers.width > self._opening.width - _OPEN_SLACK)

    def command(self, target: float) -> None:
        """0 is open and 1 closed."""
        if math.isfinite(target):
            self._goals.command(target)
        else:
            self._log.error(f"Ignoring the gripper target {target}", throttle_duration_sec=1.0)

    def update(self) -> None:
        self._goals.update()

    def start(self, closed: bool, on_end: Callable[[], None]) -> Callable[[], None]:
        client, request = (self._grasp, self._closing) if closed else (self._move, self._opening)
        handle: Any = None
        is_cancelled = False

        def end(problem: str) -> None:
            if problem and not is_cancelled:
                self._log.warning(f"The gripper failed: {problem}. Check that it is free, and home it.")
            on_end()

        def on_result(future: Future) -> None:
            result = future.result().result
            end("" if result.success else result.error or "the fingers did not get there")

        def on_reply(reply: Future) -> None:
            nonlocal handle
            if not reply.result().accepted:
                end("the goal was refused")
                return
            handle = reply.result()
            handle.get_result_async().add_done_callback(on_result)
            if is_cancelled:
                handle.cancel_goal_async()

        def cancel() -> None:
            nonlocal is_cancelled
            is_cancelled = True
            if handle is not None:
                handle.cancel_goal_async()

        client.send_goal_async(request).add_done_callback(on_reply)
        return cancel
