"""The Franka Hand as franka_gripper offers it: Grasp, Move and stop."""

from collections import deque
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from rclpy.action import ActionServer, CancelResponse
from rclpy.action.server import ServerGoalHandle
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.task import Future
from std_srvs.srv import Trigger

from pav_ros.common.profiles import Profile, interface

if TYPE_CHECKING:
    from pav_core.plugins.franka.simulator.franka import FrankaEnv

_ARRIVED = 0.0005
"""m from the goal's width."""
_STALL_SECONDS = 0.1
_NOMINAL_STROKE = 0.08
"""m. A hand whose own stroke is shorter takes such a goal too, and opens as far as it can."""


@dataclass
class _Command:
    goal: ServerGoalHandle
    grasp: bool
    outcome: Future = field(default_factory=Future)
    """Becomes (success, error)."""
    seconds: float = 0.0
    stalled_seconds: float = 0.0


class Hand:
    """As in the driver, every goal is accepted and none preempts another. An obstructed Move never ends."""

    def __init__(self, node: Node, env: "FrankaEnv", profile: Profile, delay: float) -> None:
        self._env = env
        self._delay = delay
        self._width = env.gripper_width()
        self._commands: deque[_Command] = deque()
        for action in ("Grasp", "Move"):
            self._serve(
                node, interface(f"franka_msgs/action/{action}"), profile.name(profile.gripper, action.lower())
            )
        node.create_service(Trigger, profile.name(profile.gripper, "stop"), self._on_stop)

    def update(self, seconds: float) -> None:
        """Call after the physics has advanced by `seconds`."""
        before, self._width = self._width, self._env.gripper_width()
        if any(command.goal.is_cancel_requested for command in self._commands):
            self.stop()
        if not self._commands:
            return
        command = self._commands[0]
        request = command.goal.request
        if not (0 <= request.width <= _NOMINAL_STROKE and request.speed > 0):
            self._finish(False, "libfranka gripper: Command failed!")
            return
        moving_since = command.seconds - self._delay
        command.seconds += seconds
        if moving_since < 0:
            return
        width = min(request.width, 2 * self._env.robot.hand.open)
        self._env.move_gripper(width, request.speed)
        stalled = abs(self._width - before) < 0.1 * request.speed * seconds
        command.stalled_seconds = command.stalled_seconds + seconds if stalled else 0.0
        excess = self._width - width
        if command.grasp and command.stalled_seconds > _STALL_SECONDS:
            held = -request.epsilon.inner < excess < request.epsilon.outer
            if not held:
                self._env.move_gripper(self._width)
            self._finish(held)
        elif not command.grasp and abs(excess) < _ARRIVED:
            self._finish(True)

    def stop(self) -> None:
        """End every goal, and the grip."""
        self._env.move_gripper(self._env.gripper_width())
        while self._commands:
            self._finish(False, "libfranka gripper: Command aborted!")

    def _finish(self, success: bool, error: str = "") -> None:
        self._commands.popleft().outcome.set_result((success, error))

    def _serve(self, node: Node, action: Any, name: str) -> None:
        def begin(goal: ServerGoalHandle) -> None:
            # Queued now, since `conclude` may wait behind a rendering, and a late grasp misses its object.
            command = _Command(goal, grasp=hasattr(goal.request, "epsilon"))
            self._commands.append(command)

            async def conclude(goal: ServerGoalHandle) -> Any:
                success, error = await command.outcome
                if goal.is_cancel_requested:
                    goal.canceled()
                elif success:
                    goal.succeed()
                else:
                    goal.abort()
                return action.Result(success=success, error=error)

            goal.execute(conclude)

        ActionServer(
            node,
            action,
            name,
            execute_callback=lambda _: None,  # Each goal brings its own.
            handle_accepted_callback=begin,
            callback_group=ReentrantCallbackGroup(),
            cancel_callback=lambda goal: CancelResponse.ACCEPT,
            result_timeout=10,
        )

    def _on_stop(self, request: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        self.stop()
        response.success = True
        return response
