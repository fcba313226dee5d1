"""The hands that the bridge drives. Each gets one goal whenever the gripper's target changes."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from rclpy.action import ActionClient, get_action_names_and_types
from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.task import Future
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from pav_core.arm.live.peers import check_sole_master
from pav_core.arm.motion.hand import HandGoals
from pav_core.arm.motion.homing import OPEN_HAND
from pav_core.records.errors import PavError
from pav_ros.bridge.joints import JointTopic
from pav_ros.common.profiles import GRIPPER_ACTIONS, Profile, interface
from pav_ros.common.running import other_publishers


class DrivenHand(ABC):
    def __init__(self, node: Node) -> None:
        self._node = node
        self._goals = HandGoals(self)

    @property
    @abstractmethod
    def found(self) -> bool: ...

    @property
    @abstractmethod
    def is_open(self) -> bool: ...

    @abstractmethod
    def start(self, closed: bool, on_end: Callable[[], None]) -> Callable[[], None]:
        """Send a goal without waiting. Returns what cancels it."""

    def fault(self) -> PavError | None:
        """Why a hand that is found cannot be relied on."""
        return None

    def command(self, target: float) -> None:
        """0 is open and 1 closed."""
        if math.isfinite(target):
            self._goals.command(target)
        else:
            self._node.get_logger().error(f"Ignoring the gripper target {target}", throttle_duration_sec=1.0)

    def update(self) -> None:
        """Call often."""
        self._goals.update()

    def _pursue(
        self, client: ActionClient, goal: Any, problem_of: Callable[[Any], str], on_end: Callable[[], None]
    ) -> Callable[[], None]:
        """`start` for an action. `problem_of` says what went wrong in a result, if anything."""
        handle: Any = None
        is_cancelled = False

        def end(problem: str) -> None:
            if problem and not is_cancelled:
                self._node.get_logger().warning(
                    f"The gripper failed: {problem}. Check that it is free, and home it."
                )
            on_end()

        def on_reply(reply: Future) -> None:
            nonlocal handle
            if not reply.result().accepted:
                end("the goal was refused")
                return
            handle = reply.result()
            handle.get_result_async().add_done_callback(lambda done: end(problem_of(done.result().result)))
            if is_cancelled:
                handle.cancel_goal_async()

        def cancel() -> None:
            nonlocal is_cancelled
            is_cancelled = True
            if handle is not None:
                handle.cancel_goal_async()

        client.send_goal_async(goal).add_done_callback(on_reply)
        return cancel


class _JointHand(DrivenHand):
    """A hand that is commanded and measured by the position of one joint."""

    def __init__(self, node: Node, profile: Profile) -> None:
        super().__init__(node)
        self._profile, self._hand = profile, profile.file.hand
        self._measured = JointTopic(node, profile.joint_topic, [self._hand.joint])
        self._position = math.nan

    @property
    def is_open(self) -> bool:
        return self._hand.closure(self._position) <= OPEN_HAND

    def update(self) -> None:
        for (position,) in self._measured.take():
            self._position = float(position)
        super().update()


class ActionHand(_JointHand):
    """ros2_control's gripper controllers. Humble's takes GripperCommand, and Jazzy's may take either."""

    def __init__(self, node: Node, profile: Profile) -> None:
        super().__init__(node, profile)
        self._client: ActionClient | None = None

    @property
    def found(self) -> bool:
        return bool(self._client and self._client.server_is_ready())

    def update(self) -> None:
        if not self._client:  # Only the server can say which of the two it takes.
            offered = dict(get_action_names_and_types(self._node)).get(self._profile.hand_command, [])
            for name in [name for name in GRIPPER_ACTIONS if name in offered][:1]:
                self._action = interface(name)
                self._client = ActionClient(self._node, self._action, self._profile.hand_command)
        super().update()

    def start(self, closed: bool, on_end: Callable[[], None]) -> Callable[[], None]:
        hand, goal = self._hand, self._action.Goal()
        position = hand.closed if closed else hand.open
        if hasattr(goal.command, "max_effort"):
            goal.command.position, goal.command.max_effort = position, hand.effort
        else:
            goal.command.name, goal.command.position = [hand.joint], [position]
            goal.command.effort = [hand.effort] if hand.effort else []

        def problem_of(result: Any) -> str:  # Fingers that stall while they close hold something.
            return (
                "" if result.reached_goal or (closed and result.stalled) else "the fingers did not get there"
            )

        return self._pursue(self._client, goal, problem_of, on_end)


class TrajectoryHand(_JointHand):
    """The one joint of a trajectory controller of its own."""

    def __init__(self, node: Node, profile: Profile) -> None:
        super().__init__(node, profile)
        self._publisher = node.create_publisher(JointTrajectory, profile.hand_command, 1)

    @property
    def found(self) -> bool:
        return bool(self._publisher.get_subscription_count())

    def fault(self) -> PavError | None:
        try:
            check_sole_master({self._publisher.topic_name: other_publishers(self._node, self._publisher)}, 1)
        except PavError as rival:
            return rival
        return None

    def start(self, closed: bool, on_end: Callable[[], None]) -> Callable[[], None]:
        hand = self._hand
        point = JointTrajectoryPoint(
            positions=[hand.closed if closed else hand.open],
            velocities=[0.0],
            time_from_start=Duration(seconds=hand.seconds).to_msg(),
        )
        self._publisher.publish(JointTrajectory(joint_names=[hand.joint], points=[point]))
        on_end()  # A later message replaces this one, so nothing has to wait for it.
        return lambda: None


def open_hand(node: Node, profile: Profile) -> DrivenHand | None:
    """None if the arm has no hand, or if the executor commands it in the arm's own messages."""
    if profile.file.hand.kind == "none" or profile.file.hand_is_in_controller:
        return None
    return (ActionHand if profile.file.hand.kind == "gripper_action" else TrajectoryHand)(node, profile)
