"""A 6-joint and a 5-joint arm, from their files: dry run, home, episodes, stop, record and learn."""

import json

import numpy as np
import pytest
from harness import DEADLINE, Ros, wait_for
from plain_robot import Run, go_home
from sensor_msgs.msg import JointState
from small_arms import URDFS, robot_file, small_robot
from stack import bring_up
from std_msgs.msg import Float64
from trajectory_msgs.msg import JointTrajectory
from visualization_msgs.msg import MarkerArray

from pav_core.arm.robot.recorded import recorded_robot
from pav_core.policies.fake_server import FakePolicyServer, ramp
from pav_core.records.errors import ErrorCode
from pav_core.rollouts.bag import read_bag
from pav_core.rollouts.folder import find_bags
from pav_msgs.msg import RecorderStatus
from pav_msgs.srv import SetLabel


def reach_and_grip(request):
    chunk = ramp(request, 0.005)
    chunk[2:, -1] = 1
    return {"actions": chunk}


def six_joints(folder):
    """The shipped file, with the driver's URDF and GripperCommand."""
    return {"robot": "ur5e"}, {"gripper_action": "GripperCommand"}, {"front", "wrist", "side"}


def five_joints(folder):
    """A user's file: the hand is in the arm's controller, and one camera is named after it."""
    hand = small_robot("so101").hand.model_dump(exclude_unset=True) | {
        "kind": "trajectory",
        "controller": "arm",
    }
    (folder / "profile.yaml").write_text(json.dumps({"cameras": {"top": "top", "gripper": "hand"}}))
    words = {
        "robot": robot_file(folder, "so101", controller="arm", hand=hand, urdf=None),
        "driver_namespace": "follower",
        "policy_profile": folder / "profile.yaml",
        "cameras": "top=/usb/image_raw",
    }
    return words, {}, {"top", "gripper"}


@pytest.mark.parametrize(("name", "make"), [("ur5e", six_joints), ("so101", five_joints)])
def test_an_afternoon(ros, processes, tmp_path, name, make):
    robot, (words, playing, cameras) = small_robot(name), make(tmp_path)
    inside = "/follower" if "driver_namespace" in words else ""
    controller = "/arm" if inside else f"/{robot.file.controller}"
    processes.node("stand_in", urdf=URDFS[name], **words, **playing)
    states, markers = (
        ros.listen(JointState, f"{inside}/joint_states"),
        ros.listen(MarkerArray, "/pav/markers"),
    )
    targets = ros.listen(JointTrajectory, f"{inside}{controller}/joint_trajectory")
    recorder = ros.listen(RecorderStatus, "/pav/recorder_status")

    def measured(joint):
        return states[-1].position[states[-1].name.index(joint)]

    def launch(**arguments):
        arguments |= words | {"policy": server.url, "table_height": 0.0}
        started = bring_up(processes, "place_cube", tmp_path / "bags", **arguments)
        started.wait_for_output("Ready for goals")
        return started

    def saved(result):
        wait_for(
            lambda: (
                recorder[-1].episode_id == result.episode_id and recorder[-1].state == RecorderStatus.SAVED
            )
        )
        return result

    with FakePolicyServer(reach_and_grip) as server:
        dry = launch(dry_run=True, selector="fixed:5")
        ros.meet_executor()
        wait_for(lambda: states and markers and recorder, "the driver, the monitor and the recorder")
        with Ros() as other:  # A client must not outlive its executor.
            assert saved(Run(other, max_steps=5).result).reason.startswith("dry run")
        assert not targets
        assert dry.stop() == 0

        launch(selector="learn", baseline="fixed:10")
        slider = ros.node.create_publisher(Float64, "/stand_in/speed_scaling", 1)
        for label, per_cent in (("success", 100.0), ("failure", 40.0 if robot.file.speed_scaling else 100.0)):
            wait_for(slider.get_subscription_count)
            slider.publish(Float64(data=per_cent))
            result = saved(Run(ros, max_steps=12).result)
            assert (result.outcome, result.steps) == ("unlabelled", 12), result.reason
            assert ros.call(SetLabel, "/pav/label", episode_id=result.episode_id, label=label).success
        wait_for(lambda: measured(robot.hand.joint) == pytest.approx(robot.hand.closed), "the hand to close")
        assert measured(robot.joint_names[0]) > 0.05
        slider.publish(Float64(data=100.0))

        stopped = Run(ros, max_steps=500).reach(3)
        stopped.handle.cancel_goal_async()
        assert saved(stopped.result).error_code == ErrorCode.CANCELLED
        assert not np.any(targets[-1].points[-1].velocities)

        homed = go_home(ros)
        assert homed.success, homed.reason
        joints = *robot.joint_names, robot.hand.joint
        home = pytest.approx([*robot.home, robot.hand.open], abs=1e-3)
        wait_for(lambda: list(map(measured, joints)) == home, "the states, which this process hears late")

        server.script = lambda _: {"actions": np.zeros((50, 8))}
        assert f"{robot.joint_names[-1]}, gripper" in Run(ros, selector="fixed:5").result.reason

    assert markers[-1].markers[0].header.frame_id == "base_link"
    records = [read_bag(bag, images=True).episode().record for bag in find_bags([tmp_path / "bags"])]
    learnt = [record for record in records if record.outcome in ("success", "failure")]
    assert len(learnt) == 2
    for record in learnt:
        assert record.info.assignment
        assert record.info.robot.removeprefix("my_") == name
        assert recorded_robot(record.info).joint_names == robot.joint_names
        assert record.decisions[0].actions.shape == (50, robot.joints + 1)
        assert record.boundaries[0].images.keys() == cameras


def test_doctor_drafts_a_file_and_checks_the_rig_with_it(processes, tmp_path):
    processes.node("stand_in", robot="ur5e", urdf=URDFS["ur5e"])
    file = tmp_path / "mine.yaml"
    assert (
        processes.module("pav_ros.doctor", f"draft:={file}", f"patience:={DEADLINE}").wait(2 * DEADLINE) == 0
    )
    text = file.read_text()
    assert "speed_scaling: speed_scaling_state_broadcaster/speed_scaling" in text
    for key, value in {
        "fingertips": "tool0",
        "open": 0,
        "closed": 0.79,
        "acceleration": 5,
        "jerk": 1000,
    }.items():
        text = text.replace(f"{key}:  #", f"{key}: {value}  #")
    file.write_text(text)
    with FakePolicyServer() as server:
        arguments = {"robot": file, "policy": server.url, "selector": "fixed:5", "table_height": 0.0}
        bring_up(processes, "place_cube", tmp_path / "bags", **arguments).wait_for_output("Ready for goals")
        doctor = processes.module("pav_ros.doctor", "listen:=0.5", f"pictures:={tmp_path}", "patience:=60")
        assert doctor.wait(2 * DEADLINE) == 0
    assert "the fingertips are 0.450 m above the base" in doctor.output
