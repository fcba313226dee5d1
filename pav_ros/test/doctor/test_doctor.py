"""`doctor` on a rig with many faults at once. The afternoon's test runs it on a sound one."""

import re

import cv2
import pytest
from builtin_interfaces.msg import Time
from plain_robot import PlainRobot, picture
from rclpy.qos import qos_profile_sensor_data

from pav_core.policies.fake_server import FakePolicyServer, ramp
from pav_core.records.errors import PavError
from pav_msgs.msg import ExecutorStatus, RecorderStatus, RobotStatus
from pav_ros.common import dds
from pav_ros.common.presence import EXECUTOR_TOPIC, LATCHED
from pav_ros.doctor.program import DoctorSettings, joint_topics, with_changes
from pav_ros.doctor.system_checks import check_dds, check_disk
from pav_ros.executor.settings import ExecutorSettings


def examine(processes, folder, *words):
    """What was found, by check."""
    doctor = processes.module("pav_ros.doctor", f"pictures:={folder}", "patience:=1", "listen:=2", *words)
    assert doctor.wait(120) == 1
    assert "Traceback" not in doctor.output
    findings = {}
    for level, name, text in re.findall(r"^(ok|warn|FAIL) +(\w+(?: camera)?) +(.*)", doctor.output, re.M):
        findings[name] = f"{findings.get(name, '')}{level}: {text}\n"
    return findings


def test_each_fault_is_named_with_its_remedy(ros, processes, tmp_path):
    robot = PlainRobot(
        ros,
        {
            "/camera/front/image_raw": (picture((0, 0, 255), "bgr8"), qos_profile_sensor_data),
            "/camera/wrist/image_raw": (picture((1, 2), "16UC1"), 1),
            "/camera/side/color/image_raw": (picture((9, 9, 9)), 1),
        },
    )
    robot.stamp = lambda: Time(sec=1000)
    status = RobotStatus(
        cause="The arm is in a reflex stop", remedy="Call /pav/recover", controller_found=True
    )
    bridge = ros.node.create_publisher(RobotStatus, "/pav/robot_status", 1)
    ros.node.create_timer(0.1, lambda: bridge.publish(status))
    with FakePolicyServer() as server:
        server.stop()
        found = examine(processes, tmp_path, "robot:=fr3", f"policy:={server.url}")
    expected = {
        "executor": "FAIL: No executor is running.*Start the launch file",
        "workspace": "FAIL: table_height is not set",
        "front camera": "FAIL: .*clocks differ.*use_sim_time",
        "wrist camera": "FAIL: .*16UC1",
        "side camera": "FAIL: Nobody publishes.*set side_camera.* /camera/side/color/image_raw",
        "joints": "FAIL: No position has come for fr3_joint1.*set robot:=panda",
        "clocks": "FAIL: The stamps of .* old on arrival.*Synchronise",
        "controller": "ok",
        "gripper": "FAIL: .*load_gripper:=true",
        "robot": "FAIL: The arm is in a reflex stop. Call /pav/recover",
        "disk": "FAIL: No recorder",
        "DDS": "ok",
        "policy": f"FAIL: .*{server.url}",
        "verifier": "warn: Not checked",
    }
    assert found.keys() == expected.keys()
    for name, pattern in expected.items():
        assert re.match(pattern, found[name]), found[name]
    saved = cv2.cvtColor(cv2.imread(str(tmp_path / "front.png")), cv2.COLOR_BGR2RGB)
    assert saved.shape == (224, 224, 3)
    assert (saved[0, 112].tolist(), saved[112, 112].tolist()) == ([0, 0, 0], [255, 0, 0])
    assert not robot.targets
    assert not robot.gripper


def test_it_queries_the_policy_and_opens_the_verifier(ros, processes, tmp_path):
    robot = PlainRobot(ros, rate=5)
    with FakePolicyServer(lambda request: {"actions": 57.3 * ramp(request)}) as server:
        found = examine(processes, tmp_path, f"policy:={server.url}", "verifier:=/no/verifier")
    assert re.search(
        "64x48 rgb8 at . Hz, reliable.*\nwarn: .*slower.*\nwarn: .*one colour", found["side camera"]
    )
    assert re.search("ok: It gives no context.*\nFAIL: The policy's chunk holds .*scaling", found["policy"])
    assert re.match("FAIL: .*/no/verifier", found["verifier"])
    assert server.requests[0]["prompt"] == "place the orange cube in the tray"
    assert not robot.targets


def test_it_repeats_that_the_executor_is_loading(ros, processes, tmp_path):
    status = ExecutorStatus(state=ExecutorStatus.LOADING, loading="the policy", process="process 7 on lab")
    ros.node.create_publisher(ExecutorStatus, EXECUTOR_TOPIC, LATCHED).publish(status)
    doctor = processes.module("pav_ros.doctor", f"pictures:={tmp_path}", "patience:=60")
    doctor.wait_for_output("The executor (process 7 on lab) is loading the policy ...")
    assert doctor.stop() == 130
    assert "No executor" not in doctor.output


def test_an_executor_that_ros_does_not_list_yet_gives_no_traceback(ros):
    assert joint_topics(ros.node) == []


def test_a_limit_given_to_doctor_leaves_the_executors_others():
    executor = ExecutorSettings(safety={"max_target_step": 0.05, "workspace": {"table_height": 0.1}})
    given = DoctorSettings(safety={"workspace": {"x_min": 0.2}}, listen=1)
    safety = with_changes(executor, given).safety
    assert (safety.max_target_step, safety.workspace.table_height, safety.workspace.x_min) == (0.05, 0.1, 0.2)


def test_the_dds_profile_must_hold_the_frames(tmp_path):
    frame = 640 * 480 * 3
    assert next(check_dds(str(dds.PROFILE), frame)).level == "ok"
    level, text = next(check_dds("", frame))
    assert (level, f"export {dds.VARIABLE}={dds.PROFILE}" in text) == ("warn", True)
    with pytest.raises(PavError, match="cannot be read"):
        next(check_dds(str(tmp_path / "none.xml"), frame))


@pytest.mark.parametrize(
    ("free", "ready", "level"), [(50, True, "ok"), (3, True, "warn"), (1, False, "FAIL")]
)
def test_the_disk_must_last_an_afternoon(free, ready, level):
    status = RecorderStatus(ready=ready, free_bytes=free * 10**9, needed_bytes=2 * 10**9)
    assert [finding.level for finding in check_disk(status)] == [level]


def test_the_disks_room_is_told_in_minutes():
    status = RecorderStatus(
        ready=True, free_bytes=12 * 10**9, needed_bytes=2 * 10**9, bytes_per_minute=867 * 10**6
    )
    [(level, text)] = check_disk(status)
    assert (level, "11 minutes of recording at 867 MB a minute" in text) == ("warn", True)
