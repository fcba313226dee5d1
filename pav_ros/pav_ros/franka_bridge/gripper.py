"""From a stream of gripper targets to one Grasp or Move goal for each change."""

import math
from dataclasses import dataclass
from time import monotonic
from typing import Any

from pydantic import Field
from rclpy.action import ActionClient
from rclpy.node import Node
from rclpy.task import Future

from pav_core.execution.arm_episode import CLOSE_ABOVE, OPEN_BELOW
from pav_core.records.settings import Settings
from pav_core.robot.franka import GRIPPER_WIDTH
from pav_ros.common.profiles import Profile, interface
from pav_ros.franka_bridge.fingers import Fingers

_OPEN_WIDTH = GRIPPER_WIDTH - 0.005
_STREAM_GAP = 1.0
"""s without a target, after which somebody else may have moved the fingers."""
# s to wait for a cancelled goal to end. The hand's stop is unreliable, and letting go must not wait for it.
_PATIENCE_TO_OPEN = 0.3
_PATIENCE_TO_CLOSE = 3.0


class GripperSettings(Settings):
    gripper_speed: float = Field(0.1, gt=0, le=0.1, description="m/s: how fast the fingers open and close")
    grasp_force: float = Field(30.0, ge=30, le=70, description="N: the force of a grasp")


@dataclass
class _Goal:
    handle: Any = None
    """None until the server has accepted it."""
    superseded_at: float | None = None


class Gripper:
    """Never waits. A goal that is still pending is cancelled before the next, and the newest wish wins."""

    def __init__(self, node: Node, profile: Profile, settings: GripperSettings, fingers: Fingers) -> None:
        self._log = node.get_logger()
        grasp, move = interface("franka_msgs/action/Grasp"), interface("franka_msgs/action/Move")
        self._grasp = ActionClient(node, grasp, profile.name(profile.gripper, "grasp"))
        self._move = ActionClient(node, move, profile.name(profile.gripper, "move"))
        self._opening = move.Goal(width=GRIPPER_WIDTH, speed=settings.gripper_speed)
        self._closing = grasp.Goal(width=0.0, speed=settings.gripper_speed, force=settings.grasp_force)
        self._closing.epsilon.outer = GRIPPER_WIDTH  # Whatever the object's width, the hand keeps its grip.
        self._fingers = fingers
        self._wish: bool | None = None
        """Here and in `_sent`, true is closed."""
        self._sent: bool | None = None
        self._pending: _Goal | None = None
        self._heard_at = -math.inf

    @property
    def found(self) -> bool:
        return bool(self._grasp.server_is_ready() and self._move.server_is_ready())

    def command(self, target: float) -> None:
        """0 is open and 1 closed. A value near 0.5 changes nothing."""
        if not math.isfinite(target):
            self._log.error(f"Ignoring the gripper target {target}", throttle_duration_sec=1.0)
            return
        if monotonic() - self._heard_at > _STREAM_GAP and self._pending is None:
            self._look_at_fingers()
        self._heard_at = monotonic()
        if not OPEN_BELOW <= target <= CLOSE_ABOVE:
            self._wish = target > CLOSE_ABOVE
            self.update()

    def update(self) -> None:
        """Call often: it also ends the wait for a goal that ignores its cancellation."""
        if self._wish is None or self._wish == self._sent:
            return
        if not self.found:
            self._wish = self._sent = self._pending = None  # A gripper that comes back must not move unasked.
            return
        if self._wish and monotonic() - self._heard_at > _STREAM_GAP:
            self._wish = None  # The episode that wanted to close has ended.
            return
        if self._pending:
            self._sent = None  # Once cancelled, the fingers may be anywhere.
            if self._pending.superseded_at is None:
                self._pending.superseded_at = monotonic()
                self._cancel_if_superseded(self._pending)
            patience = _PATIENCE_TO_CLOSE if self._wish else _PATIENCE_TO_OPEN
            if monotonic() - self._pending.superseded_at < patience:
                return
        self._sent, self._pending = self._wish, _Goal()
        client, request = (self._grasp, self._closing) if self._wish else (self._move, self._opening)
        goal = self._pending
        client.send_goal_async(request).add_done_callback(lambda reply: self._on_accepted(goal, reply))

    def _look_at_fingers(self) -> None:
        """Keep `_sent` only where the measured width bears it out."""
        self._wish = None
        if self._fingers.width > _OPEN_WIDTH:
            self._sent = None if self._sent else False
        elif self._sent is False:
            self._sent = None

    def _on_accepted(self, goal: _Goal, reply: Future) -> None:
        if not reply.result().accepted:
            self._on_ended(goal, "the goal was refused")
            return
        goal.handle = reply.result()

        def on_result(future: Future) -> None:
            result = future.result().result
            self._on_ended(goal, "" if result.success else result.error or "the fingers did not get there")

        goal.handle.get_result_async().add_done_callback(on_result)
        self._cancel_if_superseded(goal)

    def _on_ended(self, goal: _Goal, problem: str) -> None:
        if problem and goal.superseded_at is None:
            self._log.warning(f"The gripper failed: {problem}. Check that it is free, and home it.")
        if goal is self._pending:
            self._pending = None
            self.update()

    @staticmethod
    def _cancel_if_superseded(goal: _Goal) -> None:
        if goal.handle is not None and goal.superseded_at is not None:
            goal.handle.cancel_goal_async()
