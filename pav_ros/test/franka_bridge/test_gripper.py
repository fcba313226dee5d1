"""franka_bridge's gripper goals, against a hand whose goals end only when the test says so."""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

import pytest
from franka_msgs.action import Grasp, Move
from harness import Processes, Ros, wait_for
from rclpy.action import ActionServer, CancelResponse
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.task import Future
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64

from pav_msgs.msg import RobotStatus
from pav_ros.common.running import nanoseconds

OPEN, CLOSED = 0.0, 1.0


class SlowHand:
    def __init__(self, ros: Ros) -> None:
        self.reset()
        self._statuses = ros.listen(RobotStatus, "/pav/robot_status")
        self._targets = ros.node.create_publisher(Float64, "/pav/gripper_target", 100)
        self._fingers = ros.node.create_publisher(JointState, "/franka_gripper/joint_states", 1)
        for action in (Grasp, Move):
            ActionServer(
                ros.node,
                action,
                f"/franka_gripper/{action.__name__.lower()}",
                partial(self._execute, action),
                callback_group=ReentrantCallbackGroup(),
                cancel_callback=lambda _: CancelResponse.ACCEPT,
            )
        ros.node.create_timer(0.02, self._tick)
        wait_for(lambda: self._statuses and self._statuses[-1].gripper_found, "the bridge")
        wait_for(lambda: self._targets.get_subscription_count() and self._fingers.get_subscription_count())

    def reset(self) -> None:
        self.goals: list[Any] = []
        self.pending: list[Any] = []
        self.stuck = False
        self.stops = True
        """Whether a stuck goal ends when it is cancelled."""
        self.width = 0.08

    @property
    def kinds(self) -> list[type]:
        return [type(goal) for goal in self.goals]

    def send(self, *targets: float, then: float = 0.2) -> None:
        """Publish the targets, and let the bridge run for `then` s."""
        for target in targets:
            self._targets.publish(Float64(data=target))
        until = time.time_ns() + then * 1e9
        wait_for(lambda: nanoseconds(self._statuses[-1].header.stamp) > until, "the bridge's status")

    def expect(self, *kinds: type) -> None:
        wait_for(lambda: len(self.goals) >= len(kinds), f"{len(kinds)} goals")
        assert self.kinds == [kind.Goal for kind in kinds]

    async def _execute(self, action: Any, goal: Any) -> Any:
        ended = Future()
        self.goals.append(goal.request)
        self.pending.append((goal, ended))
        await ended
        if goal.is_cancel_requested:
            goal.canceled()
        else:
            goal.succeed()
        return action.Result(success=True)

    def _tick(self) -> None:
        self._fingers.publish(JointState(name=["fr3_finger_joint1"], position=[self.width / 2]))
        for goal, ended in list(self.pending):
            if not self.stuck or (self.stops and goal.is_cancel_requested):
                self.pending.remove((goal, ended))
                ended.set_result(None)


@pytest.fixture(scope="module")
def started(tmp_path_factory: pytest.TempPathFactory) -> Iterator[SlowHand]:
    with ExitStack() as stack:
        stack.enter_context(Processes(tmp_path_factory.mktemp("logs"))).node("franka_bridge", robot="fr3")
        yield SlowHand(stack.enter_context(Ros()))


@pytest.fixture
def hand(started: SlowHand) -> SlowHand:
    started.stuck = False
    started.send(OPEN)
    wait_for(lambda: not started.pending)
    started.reset()
    return started


def test_a_wobble_gives_no_goal_and_each_change_gives_one(hand: SlowHand) -> None:
    hand.send(*[0.48, 0.52] * 25, float("nan"), float("inf"), *[OPEN] * 15)
    hand.send(*[CLOSED] * 15)
    hand.expect(Grasp)
    hand.send(*[OPEN] * 15)
    hand.expect(Grasp, Move)
    grasp, move = hand.goals
    assert grasp.width + grasp.epsilon.outer >= 0.08, "an object of any width must count as grasped"
    assert move.width == 0.08


def test_opening_cancels_a_grasp_that_never_ends(hand: SlowHand) -> None:
    hand.stuck = True
    hand.send(CLOSED)
    hand.expect(Grasp)
    hand.send(OPEN)
    hand.expect(Grasp, Move)
    wait_for(lambda: len(hand.pending) == 1, "the grasp to be cancelled")


def test_opening_does_not_wait_for_a_hand_that_ignores_the_cancel(hand: SlowHand) -> None:
    hand.stuck, hand.stops = True, False
    hand.send(CLOSED)
    hand.expect(Grasp)
    hand.send(OPEN)
    hand.expect(Grasp, Move)


def test_one_goal_is_pending_and_the_newest_wish_wins(hand: SlowHand) -> None:
    hand.send(CLOSED)
    hand.expect(Grasp)
    wait_for(lambda: not hand.pending)
    hand.stuck, hand.stops = True, False
    hand.send(OPEN)
    hand.expect(Grasp, Move)
    hand.send(CLOSED, OPEN, CLOSED, OPEN, CLOSED, then=0.5)
    hand.expect(Grasp, Move)
    hand.stuck = False
    hand.send(CLOSED)
    hand.expect(Grasp, Move, Grasp)


def test_the_hand_does_not_close_after_the_targets_have_ceased(hand: SlowHand) -> None:
    hand.send(CLOSED)
    hand.expect(Grasp)
    wait_for(lambda: not hand.pending)
    hand.stuck, hand.stops = True, False
    hand.send(OPEN)
    hand.expect(Grasp, Move)
    hand.send(CLOSED, then=1.2)
    hand.stuck = False
    hand.send()
    hand.expect(Grasp, Move)


def test_fingers_that_were_closed_between_episodes_are_opened(hand: SlowHand) -> None:
    hand.width = 0.03
    hand.send(then=1.1)
    hand.send(OPEN, OPEN)
    hand.expect(Move)
