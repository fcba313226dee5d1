"""False data and second masters, with the bridge, on an FR3 with arm_prefix:=left and finger pads."""

import signal
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pytest
from controller_manager_msgs.srv import SwitchController
from harness import DEADLINE, Process, Processes, Ros, wait_for
from light_rig import LightDriver, default_angles, repeating, start_tool, wait_until_ready
from plain_robot import Run, go_home
from rclpy.action import get_action_server_names_and_types_by_node
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory

from pav_core.arm.robot.franka import HOME
from pav_core.policies.fake_server import FakePolicyServer, ramp
from pav_msgs.action import ExecuteTask
from pav_msgs.msg import Episode, ExecutorStatus, RobotStatus
from pav_ros.common.presence import EXECUTOR_TOPIC, LATCHED
from pav_ros.franka_sim.arm import OTHER_CONTROLLER

CODES = ExecuteTask.Result


@dataclass
class Rig:
    ros: Ros
    driver: LightDriver
    executor: Process
    server: FakePolicyServer
    statuses: list[RobotStatus]
    lives: list[ExecutorStatus]


@pytest.fixture(scope="module")
def running(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Rig]:
    server = FakePolicyServer(lambda request: {"actions": ramp(request, 0.004)})
    with Ros() as ros, server, Processes(tmp_path_factory.mktemp("logs")) as processes:
        driver = LightDriver(ros, joint_prefix="left_fr3v2", gripper_width=0.072)
        statuses, lives = (
            ros.listen(RobotStatus, "/pav/robot_status"),
            ros.listen(ExecutorStatus, EXECUTOR_TOPIC, LATCHED),
        )
        driver.start_bridge(processes)
        executor = driver.start_executor(processes, policy=server.url, selector="fixed:20", start_timeout=1)
        executor.wait_for_output("Ready for goals")
        wait_for(lambda: Run(ros, max_steps=1).result.outcome == "unlabelled", "everybody to be heard")
        yield Rig(ros, driver, executor, server, statuses, lives)
        assert "Traceback" not in executor.output


@pytest.fixture
def rig(running: Rig) -> Rig:
    running.driver.tamper.clear()
    wait_until_ready(running.statuses)
    running.driver.commands.clear()
    return running


def test_the_executor_tells_where_it_stands(rig: Rig) -> None:
    status = wait_for(lambda: [one for one in rig.lives if one.state == one.READY])[0]
    assert (status.process.split()[1], status.simulated) == (str(rig.executor.pid), False)
    assert status.command_topic == "/pav_test/joint_trajectory"


def test_no_goal_starts_from_default_angles_and_the_first_command_is_at_the_true_pose(rig: Rig) -> None:
    rig.driver.tamper["joints"] = default_angles(rig.driver.robot)
    rig.driver.pass_time(0.1)
    refusal = go_home(rig.ros)
    assert (refusal.success, refusal.error_code) == (False, CODES.JOINTS_FALSE)
    assert "The driver measures left_fr3v2_joint" in refusal.reason
    wait_for(lambda: rig.statuses[-1].error_code == CODES.JOINTS_FALSE, "the bridge to say so too")
    assert not rig.driver.commands

    rig.driver.tamper.clear()
    wait_until_ready(rig.statuses)
    result = go_home(rig.ros)
    assert (result.success, result.error_code) == (True, CODES.NONE)
    _, first, true_pose = rig.driver.commands[0]
    assert np.array(first.points[0].positions) == pytest.approx(true_pose, abs=0.001)
    assert rig.driver.env.joints() == pytest.approx(HOME, abs=0.001)


def test_a_camera_that_repeats_a_frame_under_new_stamps_is_named(rig: Rig) -> None:
    run = Run(rig.ros, max_steps=2000).reach(5)
    rig.driver.tamper["wrist"] = repeating("data")
    assert run.result.error_code == CODES.CAMERA_FROZEN
    assert "The wrist camera has repeated one frame" in run.result.reason


def test_another_publisher_on_the_command_topic_ends_a_goal_and_bars_the_next(rig: Rig) -> None:
    run = Run(rig.ros, max_steps=2000).reach(1)
    rival = rig.ros.node.create_publisher(JointTrajectory, "/pav_test/joint_trajectory", 1)
    try:
        ended, refused = run.result, Run(rig.ros).result
    finally:
        rig.ros.ask(rig.ros.node.destroy_publisher, rival)
    assert (ended.error_code, refused.error_code, refused.steps) == (CODES.OTHER_MASTER,) * 2 + (0,)
    assert "/pav_test also publishes on /pav_test/joint_trajectory" in refused.reason


def test_a_second_executor_and_a_simulator_give_way_and_name_the_first(
    rig: Rig, processes: Processes
) -> None:
    second = processes.node(
        "executor", policy=rig.server.url, selector="fixed:5", dry_run=True, simulated=True
    )
    for late in (second, processes.node("franka_sim")):
        assert late.wait(DEADLINE) == 1
        assert f"process {rig.executor.pid} on " in late.output
    assert "Ready for goals" not in second.output
    offered = get_action_server_names_and_types_by_node(rig.ros.node, "executor", "/")
    assert {name for name, _ in offered} == {"/pav/execute_task", "/pav/home"}


def test_the_arm_stops_when_the_tool_that_sent_the_goal_is_killed(rig: Rig, processes: Processes) -> None:
    episodes = rig.ros.listen(Episode, "/pav/episode")
    rig.ros.meet_executor()
    tool = start_tool(processes)
    wait_for(lambda: rig.driver.commands, "the arm to move")
    tool.send_signal(signal.SIGKILL)
    (end,) = wait_for(lambda: [event for event in episodes if event.event == Episode.END], "the abort")
    assert end.outcome == "aborted"
    assert end.reason.startswith("send, which sent the goal, has been silent")


@pytest.mark.parametrize("sources", [["state"], ["state", "joints", "front"]], ids=["state", "everything"])
def test_the_arm_brakes_for_a_pause_of_the_driver_and_goes_on(rig: Rig, sources: list[str]) -> None:
    run = Run(rig.ros, max_steps=20).reach(3)
    rig.driver.tamper |= dict.fromkeys(sources, lambda message: None)
    rig.driver.pass_time(0.7)
    rig.driver.tamper.clear()
    assert (run.result.outcome, run.result.steps) == ("unlabelled", 20), run.result.reason
    assert np.diff([sent for sent, _, _ in rig.driver.commands]).max() > 0.3


def test_an_inactive_controller_is_named_with_the_one_that_has_the_arm(rig: Rig) -> None:
    def switch(stop: str, start: str) -> None:
        names = {"deactivate_controllers": [stop], "activate_controllers": [start]}
        assert rig.ros.call(SwitchController, "/controller_manager/switch_controller", **names).ok

    switch("pav_test", OTHER_CONTROLLER)
    try:
        wait_for(lambda: not rig.statuses[-1].controller_found, "the bridge to notice")
        refused, recovery = Run(rig.ros).result, rig.ros.call(Trigger, "/pav/recover")
    finally:
        switch(OTHER_CONTROLLER, "pav_test")
    assert refused.error_code == CODES.OTHER_MASTER
    assert refused.reason.startswith(f"The controller pav_test is inactive, and {OTHER_CONTROLLER} commands")
    assert (recovery.success, recovery.message) == (False, refused.reason)
    assert not rig.driver.commands


def test_the_first_recovery_works_though_nothing_can_be_switched_before_it(rig: Rig) -> None:
    rig.driver.arm.reflex("asked for")
    wait_for(lambda: rig.statuses[-1].state_age > 0.3, "a pause, which is not yet a fault")
    stop = {"deactivate_controllers": ["pav_test"], "strictness": SwitchController.Request.BEST_EFFORT}
    assert not rig.ros.call(SwitchController, "/controller_manager/switch_controller", **stop).ok
    reply = rig.ros.call(Trigger, "/pav/recover")
    assert reply.success, reply.message
    assert rig.driver.arm.controlled
    profile = rig.driver.profile
    assert profile.hardware_component == "left_FrankaHardwareInterface"
    assert profile.recovery_names[0] == "/left/action_server/error_recovery"
