"""A hand's joint behind the controllers of ros2_control. Times are in s."""

from typing import Any

import numpy as np
from rclpy.action import ActionServer, CancelResponse
from rclpy.action.server import ServerGoalHandle
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.task import Future
from trajectory_msgs.msg import JointTrajectory

from pav_ros.common.profiles import Profile, interface
from pav_ros.stand_in.trajectory_controller import RejectedTrajectory, TrajectoryController


class HandJoint:
    """It starts open, and takes the robot file's `seconds` for a whole stroke."""

    controller_type = ""

    def __init__(self, profile: Profile) -> None:
        self.hand = profile.file.hand
        self.position = self.target = self.hand.open
        self.blocked_at = self.hand.closed
        """Where an object stops the closing fingers."""

    def advance(self, now: float, seconds: float) -> None:
        hand = self.hand
        reach = 2 * abs(hand.open - hand.closed) / hand.seconds * seconds  # A smooth stroke peaks at 15/8.
        moved = self.position + np.clip(self.target - self.position, -reach, reach)
        lowest, highest = sorted((hand.open, self.blocked_at))
        self.position = float(np.clip(moved, lowest, highest))


class TrajectoryHand(HandJoint):
    controller_type = "joint_trajectory_controller/JointTrajectoryController"

    def __init__(self, node: Node, profile: Profile) -> None:
        super().__init__(profile)
        self._node = node
        self._controller = TrajectoryController([self.hand.joint], np.array([self.position]))
        node.create_subscription(JointTrajectory, profile.hand_command, self._receive, 10)

    def advance(self, now: float, seconds: float) -> None:
        self.target = float(self._controller.sample(now)[0, 0])
        super().advance(now, seconds)

    def _receive(self, trajectory: JointTrajectory) -> None:
        now = self._node.get_clock().now().nanoseconds * 1e-9
        try:
            self._controller.receive(trajectory, now, np.array([self.position]), np.zeros(1))
        except RejectedTrajectory as reason:
            self._node.get_logger().error(f"The hand's controller rejects a trajectory: {reason}")


class ActionHand(HandJoint):
    """A new goal preempts the last. A stall aborts the goal, as by default, and the grip holds."""

    controller_type = "position_controllers/GripperActionController"

    def __init__(self, node: Node, profile: Profile, action: str) -> None:
        super().__init__(profile)
        self._action = interface(f"control_msgs/action/{action}")
        self._goal: tuple[ServerGoalHandle, Future] | None = None
        ActionServer(
            node,
            self._action,
            profile.hand_command,
            execute_callback=lambda _: None,  # Each goal brings its own.
            handle_accepted_callback=self._begin,
            callback_group=ReentrantCallbackGroup(),
            cancel_callback=lambda _: CancelResponse.ACCEPT,
            result_timeout=10,
        )

    def advance(self, now: float, seconds: float) -> None:
        if self._goal and self._goal[0].is_cancel_requested:
            self.target = self.position
            self._end()
        before = self.position
        super().advance(now, seconds)
        if seconds and self.position == before:
            is_there = bool(np.isclose(self.position, self.target))
            self._end(reached_goal=is_there, stalled=not is_there)

    def _begin(self, goal: ServerGoalHandle) -> None:
        self._end()
        self.target, ended = float(np.ravel(goal.request.command.position)[0]), Future()
        self._goal = goal, ended

        async def conclude(goal: ServerGoalHandle) -> Any:
            result = await ended
            if goal.is_cancel_requested:
                goal.canceled()
            elif result.reached_goal:
                goal.succeed()
            else:
                goal.abort()
            return result

        goal.execute(conclude)

    def _end(self, **result: bool) -> None:
        if self._goal:
            self._goal[1].set_result(self._action.Result(**result))
            self._goal = None
