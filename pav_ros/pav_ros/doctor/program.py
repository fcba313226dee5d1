"""Checks the rig before anything moves. It only listens, and asks the policy; it commands nothing."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from pydantic import Field
from rclpy.node import Node, NodeNameNonExistentError
from rclpy.parameter import Parameter

from pav_core.records.errors import PavError
from pav_core.records.findings import Finding, failed
from pav_core.records.given import Given, nested
from pav_core.records.settings import parse_settings
from pav_msgs.msg import RobotStatus
from pav_ros.common import dds
from pav_ros.common.presence import EXECUTOR_TOPIC
from pav_ros.common.profiles import find_profile
from pav_ros.common.rig import Rig
from pav_ros.common.robot_description import find_robot
from pav_ros.common.tool import run_tool
from pav_ros.doctor import system_checks
from pav_ros.doctor.drafting import write_draft
from pav_ros.doctor.executor_checks import ExecutorSurvey, check_workspace
from pav_ros.doctor.policy_checks import PolicySurvey
from pav_ros.doctor.sensor_checks import SensorSurvey
from pav_ros.executor.deployed import EXECUTOR, executor_parameters, executor_settings
from pav_ros.executor.settings import ExecutorSettings

_SHELL_PROFILE = os.environ.get("FASTDDS_DEFAULT_PROFILES_FILE") or os.environ.get(dds.VARIABLE, "")
"""Read before `run_tool` gives this process PAV's own."""


class DoctorSettings(ExecutorSettings):
    """Checks the rig before anything moves. It uses the executor's parameters, unless given others.

    It listens to the topics and queries the policy. Each line is `ok`, `warn` or `FAIL`; the last two come
    with a remedy, and a `FAIL` makes the exit status 1. A parameter of the executor's changes only that one.
    """

    draft: str = Field(
        "", description="Check nothing, and write a first robot file here from the running driver"
    )
    pictures: str = Field("runs/doctor", min_length=1, description="The folder for the policy's pictures")
    listen: float = Field(3, ge=0.5, le=600, description="s: how long the topics' rates are measured")
    patience: float = Field(
        15, ge=0, le=600, description="s: how long the nodes and topics may take to appear"
    )


def examine(rig: Rig, given: DoctorSettings) -> int:
    if given.draft:
        write_draft(rig, find_profile(given), Path(given.draft).expanduser(), given.patience)
        return 0
    statuses: list[RobotStatus] = []
    rig.node.create_subscription(RobotStatus, "/pav/robot_status", statuses.append, 1)
    print("Looking at the rig; nothing will move ...", flush=True)
    executor = ExecutorSurvey(rig)
    rig.spin_until(lambda: rig.has_executor or executor.loading, given.patience)
    if executor.loading:
        print(f"{executor.loading} ...", flush=True)
        rig.spin_until(lambda: rig.has_executor, given.patience)
    if executor.loading and rig.node.count_publishers(EXECUTOR_TOPIC):
        raise PavError(executor.loading, "Run doctor again once the launch says `Ready for goals`")
    running = rig.has_executor
    settings = with_changes(executor_settings(rig), given) if running else given
    robot = find_robot(rig.node, settings, given.patience)
    pictures = Path(given.pictures).expanduser()
    pictures.mkdir(parents=True, exist_ok=True)
    levels: Counter[str] = Counter()

    def report(name: str, check: Iterator[Finding]) -> None:
        for level, text in _with_fault(check):
            levels[level] += 1
            print(f"{level:<4}  {name:<12}  {text}", flush=True)

    with closing(PolicySurvey(rig, settings)) as policy:
        cameras = policy.connect()
        sensors = SensorSurvey(_like_executor(rig) if running else rig.node, settings, robot, policy.framing)
        rig.spin_until(
            lambda: sensors.has_heard(cameras) and statuses and rig.recorder and executor.has_reported,
            given.patience,
        )
        rig.pause(given.listen)
        now, status = sensors.now, statuses[-1] if statuses else None
        report("executor", executor.check(settings, running=running))
        report("workspace", check_workspace(settings))
        for camera in cameras:
            report(f"{camera} camera", sensors.check_camera(camera, now, pictures))
        report("joints", sensors.check_joints(now))
        report("clocks", sensors.check_clocks())
        report("controller", system_checks.check_controller(status))
        report("gripper", system_checks.check_gripper(status, find_profile(settings)))
        report("robot", system_checks.check_robot(status))
        report("disk", system_checks.check_disk(rig.recorder))
        report("DDS", system_checks.check_dds(_SHELL_PROFILE, sensors.largest_frame))
        report("policy", policy.check_policy(sensors))
        report("verifier", policy.check_verifier())
    verdict = "Not ready" if levels["FAIL"] else "Ready"
    print(f"{verdict}: {levels['FAIL']} failed, {levels['warn']} warned, {levels['ok']} passed.")
    return int(levels["FAIL"] > 0)


def with_changes(executor: ExecutorSettings, given: DoctorSettings) -> ExecutorSettings:
    """The executor's settings, but for each single one that `doctor` was given."""
    own = given.model_dump(include=set(ExecutorSettings.model_fields), exclude_unset=True)
    settings = Given(executor.model_dump(exclude_none=True), "in the executor")
    settings.outrank(Given(own, "for these checks"))
    return parse_settings(ExecutorSettings, nested(settings.values), "Parameter")


def _with_fault(check: Iterator[Finding]) -> Iterator[Finding]:
    try:
        yield from check
    except PavError as error:
        yield failed(error.cause, error.remedy)


def joint_topics(node: Node) -> list[str]:
    """Those that the executor reads. ROS can list a node's services before, or after, it lists the node."""
    try:
        subscriptions = node.get_subscriber_names_and_types_by_node(EXECUTOR, "/")
    except NodeNameNonExistentError:
        return []
    return [topic for topic, kinds in subscriptions if "sensor_msgs/msg/JointState" in kinds]


def _like_executor(rig: Rig) -> Node:
    """A node with the executor's clock and its topic for the joints."""
    joints = rig.wait(lambda: joint_topics(rig.node), "the executor's subscriptions")
    clock = [
        Parameter(name, value=value) for name, value in executor_parameters(rig, ["use_sim_time"]).items()
    ]
    remapping = [word for topic in joints for word in ("-r", f"/joint_states:={topic}")]
    node = Node("doctor_inputs", cli_args=["--ros-args", *remapping], parameter_overrides=clock)
    rig.node.executor.add_node(node)
    return node


def main() -> int:
    return run_tool("doctor", DoctorSettings, examine)
