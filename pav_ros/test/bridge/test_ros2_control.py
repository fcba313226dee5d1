"""The bridge on a plain ros2_control driver: each kind of hand, and what it refuses."""

import pytest
from harness import wait_for
from light_rig import LightDriver, wait_until_ready
from small_arms import robot_file, small_robot
from std_msgs.msg import Float64

from pav_msgs.msg import RobotStatus

HAND = small_robot("so101").hand.model_dump(exclude_unset=True)


def refusal(statuses, words):
    wait_for(lambda: statuses and not statuses[-1].ready and words in statuses[-1].cause, words)


@pytest.mark.parametrize("kind", ["gripper_action", "trajectory"])
def test_the_hand_grips_an_object_and_lets_go(ros, processes, tmp_path, kind):
    file = robot_file(tmp_path, "so101", hand=HAND | {"kind": kind})
    driver, statuses = LightDriver(ros, robot=str(file)), ros.listen(RobotStatus, "/pav/robot_status")
    bridge, targets = (
        driver.start_bridge(processes),
        ros.node.create_publisher(Float64, "/pav/gripper_target", 1),
    )
    hand = driver.arm.hand
    hand.blocked_at = 0.4
    wait_until_ready(statuses)
    for closed, position, target in ((1.0, 0.4, HAND["closed"]), (0.0, HAND["open"], HAND["open"])):
        wait_for(
            lambda closed=closed, expected=(position, target): (
                targets.publish(Float64(data=closed))
                or (hand.position, hand.target) == pytest.approx(expected)
            ),
            "the hand",
        )
    assert "failed" not in bridge.output


def test_a_controller_with_other_joints_is_named_with_them(ros, processes, tmp_path):
    with_hand = robot_file(
        tmp_path, "so101", hand=HAND | {"kind": "trajectory", "controller": "c"}, controller="c"
    )
    driver, statuses = LightDriver(ros, robot=str(with_hand)), ros.listen(RobotStatus, "/pav/robot_status")
    driver.start_bridge(processes, robot="so101")
    refusal(statuses, "wrist_flex_joint, wrist_roll_joint, gripper_joint, and the robot file gives it")


def test_a_speed_scaling_that_the_file_omits_and_a_protective_stop_bar_motion(ros, processes, tmp_path):
    driver, statuses = LightDriver(ros, robot="ur5e"), ros.listen(RobotStatus, "/pav/robot_status")
    driver.start_bridge(processes, robot=str(robot_file(tmp_path, "ur5e", speed_scaling=None)))
    wait_until_ready(statuses)
    driver.arm.speed_scaling = 0.5
    refusal(statuses, "runs at 50% of its speed, and PAV has been told 100%")
    driver.arm.stop("asked for")
    refusal(statuses, "is inactive")
