"""The stand-in controller against joint_trajectory_controller's rules, and its splines against SciPy's."""

from collections.abc import Sequence

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rclpy.duration import Duration
from rclpy.time import Time
from scipy.interpolate import BPoly
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from pav_ros.stand_in.trajectory_controller import RejectedTrajectory, TrajectoryController

NOW = 1000.0
REST = np.zeros(2)


def point(seconds: float, positions: Sequence[float] = (1.0, 2.0), **fields: object) -> JointTrajectoryPoint:
    time = Duration(seconds=seconds).to_msg()
    return JointTrajectoryPoint(time_from_start=time, positions=positions, **fields)


def trajectory(*points: JointTrajectoryPoint, names: str = "ab", stamp: float = 0.0) -> JointTrajectory:
    message = JointTrajectory(joint_names=list(names), points=points)
    message.header.stamp = Time(seconds=stamp).to_msg()
    return message


def following(message: JointTrajectory) -> TrajectoryController:
    controller = TrajectoryController(["a", "b"], REST)
    controller.receive(message, NOW, REST, REST)
    return controller


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        (trajectory(), "no points"),
        (trajectory(point(1, [1.0]), names="a"), "1 joints"),
        (trajectory(point(1, [1.0, 2.0, 3.0]), names="abf"), "3 joints"),
        (trajectory(point(1), names="af"), "f is not"),
        (trajectory(point(1, velocities=[0.0, 2e-7])), "not at rest"),
        (trajectory(point(1), stamp=NOW - 1.01), "in the past"),
        (trajectory(point(1), point(1)), "strictly increase"),
        (trajectory(point(2), point(1)), "strictly increase"),
        (trajectory(point(1, [], velocities=[0.0, 0.0])), "0 positions"),
        (trajectory(point(1, velocities=[0.0])), "1 velocities"),
        (trajectory(point(1, accelerations=[0.0] * 3)), "3 accelerations"),
        (trajectory(point(1, effort=[0.0, 0.0])), "efforts"),
    ],
)
def test_a_rejected_message_leaves_the_old_trajectory_running(message: JointTrajectory, reason: str) -> None:
    controller = following(trajectory(point(4, [4.0, 8.0])))
    with pytest.raises(RejectedTrajectory, match=reason):
        controller.receive(message, NOW, REST, REST)
    assert controller.sample(NOW + 3)[0] == pytest.approx([3, 6])


def test_what_the_real_controller_does_not_check_is_accepted() -> None:
    wild = trajectory(point(0, [np.nan, 1e3], velocities=[1e-7, 0.0]))
    np.testing.assert_equal(following(wild).sample(NOW)[0], [np.nan, 1e3])


def test_joints_are_matched_by_name() -> None:
    assert following(trajectory(point(0), names="ba")).sample(NOW)[0] == pytest.approx([2, 1])


def test_a_new_trajectory_replaces_the_old_and_starts_at_the_measured_state() -> None:
    controller = following(trajectory(point(1), point(9, [9.0, 9.0])))
    controller.receive(trajectory(point(1, [0.5, 0.5])), NOW + 1, np.array([0.1, 0.3]), REST)
    assert controller.sample(NOW + 1.5)[0] == pytest.approx([0.3, 0.4])
    np.testing.assert_equal(controller.sample(NOW + 9), [[0.5, 0.5], [0, 0], [0, 0]])


def test_a_stamp_sets_the_start() -> None:
    points = point(0, [0.0, 0.0]), point(2, [2.0, 4.0])
    assert following(trajectory(*points, stamp=NOW - 1)).sample(NOW)[0] == pytest.approx([1, 2])
    assert following(trajectory(*points, stamp=NOW + 1)).sample(NOW + 1.5)[0] == pytest.approx([0.5, 1])


@settings(derandomize=True, deadline=None, max_examples=30)
@given(seed=st.integers(0, 2**16), fields=st.integers(1, 3))
def test_points_are_joined_by_the_line_cubic_or_quintic_that_their_fields_allow(
    seed: int, fields: int
) -> None:
    rng = np.random.default_rng(seed)
    times = np.cumsum([0, *rng.integers(1, 20, 4)]) / 64
    knots = rng.normal(size=(5, fields, 2))
    knots[0, 2:] = knots[-1, 1:2] = 0  # No acceleration is measured, and the last point is at rest.
    names = ("positions", "velocities", "accelerations")
    points = [
        point(time, **dict(zip(names, knot.tolist(), strict=False)))
        for time, knot in zip(times[1:], knots[1:], strict=True)
    ]
    controller = TrajectoryController(["a", "b"], REST)
    controller.receive(trajectory(*points), NOW, knots[0, 0], knots[0, min(fields - 1, 1)])
    spline = BPoly.from_derivatives(times, knots)
    for time in rng.uniform(0, times[-1], 10):
        expected = [spline(time, order) for order in range(3)]
        np.testing.assert_allclose(controller.sample(NOW + time), expected, rtol=1e-6, atol=1e-5)
