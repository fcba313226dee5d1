"""`bringup` starts and stops the nodes together, and together they survive a reflex stop."""

import os
import re
import signal
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from harness import Process, Processes, Ros, answer, wait_for
from rclpy.action import get_action_names_and_types
from sensor_msgs.msg import JointState
from stack import Lab, bring_up
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory

from pav_core.arm.robot.franka import HOME
from pav_core.policies.fake_server import FakePolicyServer, ramp
from pav_core.rollouts.bag import episode_path, read_episode
from pav_ros.reference.ros_page import ENDPOINTS


def children(launch: Process) -> list[Path]:
    pids = Path(f"/proc/{launch.pid}/task/{launch.pid}/children").read_text().split()
    return [Path("/proc", pid) for pid in pids]


@pytest.fixture(scope="module")
def started(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Lab]:
    folder = tmp_path_factory.mktemp("lab")
    with ExitStack() as stack:
        parts = [stack.enter_context(part) for part in (Ros(), Processes(folder), FakePolicyServer())]
        yield Lab(*parts, folder / "rollouts")


@pytest.fixture
def lab(started: Lab) -> Lab:
    started.server.script = lambda request: {"actions": ramp(request, 0.003)}
    return started


def test_ctrl_c_while_the_nodes_start_gives_no_traceback(processes: Processes, tmp_path: Path) -> None:
    launch = bring_up(processes, "place_cube", tmp_path / "rollouts")
    wait_for(lambda: any("numpy" in (node / "maps").read_text() for node in children(launch)), "imports")
    assert launch.stop() == 0
    assert "Traceback" not in launch.output


def test_no_node_outlives_a_killed_bringup(processes: Processes, tmp_path: Path) -> None:
    launch = bring_up(processes, "place_cube", tmp_path / "rollouts")

    def running(node: Path) -> bool:
        try:
            return "numpy" in (node / "maps").read_text()
        except OSError:
            return False

    wait_for(lambda: sum(map(running, children(launch))) == 5, "five nodes")
    nodes = children(launch)
    os.kill(launch.pid, signal.SIGKILL)
    wait_for(lambda: not any(map(running, nodes)), "the nodes to end")


def test_a_node_that_cannot_start_ends_the_others(processes: Processes, tmp_path: Path) -> None:
    launch = bring_up(processes, "place_cube", tmp_path / "rollouts", speed_scale=7, episodes=1)
    assert launch.wait(60) == 1
    assert "speed_scale" in launch.output
    assert "executor ended with status 1" in launch.output
    assert "Traceback" not in launch.output


# The remaining tests share one launch, which the last of them ends.


def test_nothing_moves_without_a_goal(lab: Lab) -> None:
    lab.pass_time(0.5)
    assert not lab.targets
    assert not lab.server.requests
    assert lab.joints[-1].position[:7] == pytest.approx(HOME, abs=1e-3)


def test_the_reference_lists_what_the_nodes_offer(lab: Lab) -> None:
    node = lab.ros.node
    listed = {(one.name, one.kind) for one in ENDPOINTS if one.name.startswith("/pav/")}
    absent = {"/pav/blind", "/pav/joint_targets", "/pav/simulated/execute_task", "/pav/simulated/home"}

    def offered() -> set[tuple[str, str]]:
        found = node.get_topic_names_and_types() + node.get_service_names_and_types()
        return {
            (re.sub(r"^/pav/view/\w+", "/pav/view/CAMERA", name), kinds[0])
            for name, kinds in found + get_action_names_and_types(node)
            if name.startswith("/pav/") and "/_action/" not in name
        }

    with suppress(TimeoutError):  # The assertion shows what is missing.
        wait_for(lambda: {name for name, _ in listed - offered()} <= absent)
    assert {name for name, _ in listed - offered()} <= absent
    assert offered() <= listed


def test_doctor_repeats_the_executors_refusal_and_takes_another_limit(
    lab: Lab, processes: Processes, tmp_path: Path
) -> None:
    rival = lab.ros.node.create_publisher(JointTrajectory, "/fr3_arm_controller/joint_trajectory", 1)
    words = [f"pictures:={tmp_path}", "listen:=1.5", "safety.max_target_step:=0.001"]
    doctor = processes.module("pav_ros.doctor", *words)
    assert doctor.wait(120) == 1
    lab.ros.node.destroy_publisher(rival)
    assert re.search("FAIL +executor +It would refuse a goal: .*pav_test", doctor.output)
    assert re.search("FAIL +policy .*at most 0.001", doctor.output)
    assert re.search("ok +workspace +there is no table", doctor.output)


def test_a_simulated_launchs_series_sends_the_real_rig_no_goal(lab: Lab, processes: Processes) -> None:
    series = processes.node("series", episodes=1)
    wait_for(lambda: "series" in lab.ros.node.get_node_names(), "the series")
    lab.pass_time(1.5)
    assert series.poll() is None
    assert not lab.targets


def test_each_node_has_shared_memory_for_large_frames(lab: Lab) -> None:
    for node in children(lab.launch):
        segments = re.findall(r"/dev/shm/fastrtps_[0-9a-f]+$", (node / "maps").read_text(), re.MULTILINE)
        assert max(map(os.path.getsize, segments)) >= 32 * 2**20


def test_a_gripper_goal_that_does_not_end_holds_up_no_step(lab: Lab) -> None:
    def close_and_turn(request: dict) -> dict:
        chunk = ramp(request, 0.003)
        chunk[:, 7] = 1
        return {"actions": chunk}

    lab.server.script = close_and_turn
    result = answer(lab.start(max_steps=15)).result
    assert (result.outcome, result.steps) == ("unlabelled", 15)
    assert lab.joints[-1].position[0] == pytest.approx(0.042, abs=0.01)
    assert lab.joints[-1].position[7] == pytest.approx(0.04, abs=1e-3)


def test_a_reflex_aborts_the_episode_and_the_next_starts_from_the_new_pose(lab: Lab) -> None:
    running = lab.start(max_steps=400)
    lab.ros.call(Trigger, "/franka_sim/reflex")
    result = answer(running).result
    assert result.outcome == "aborted"
    assert "reflex" in result.reason
    lab.launch.wait_for_output(f"{result.episode_id} (aborted)")
    assert read_episode(episode_path(lab.rollouts, result.episode_id)).reason == result.reason

    wait_for(lambda: not lab.statuses[-1].ready, "the bridge to notice")
    lab.targets.clear()
    lab.guide.publish(JointState(name=["fr3_joint2"], position=[HOME[1] + 0.2]))
    assert lab.ros.call(Trigger, "/pav/recover").success
    lab.pass_time(0.3)
    pose = lab.joints[-1].position[:7]
    assert pose[1] == pytest.approx(HOME[1] + 0.2, abs=0.002)
    assert not lab.targets

    assert answer(lab.start(max_steps=6)).result.outcome == "unlabelled"
    assert lab.targets[0].points[0].positions == pytest.approx(pose, abs=0.002)
    assert "rejects" not in lab.driver.output


def test_ctrl_c_in_mid_motion_stops_everything_and_keeps_the_bag(lab: Lab) -> None:
    nodes = children(lab.launch)
    lab.start(max_steps=400)
    assert lab.launch.stop() == 0
    assert len(nodes) == 4
    assert not any(node.exists() for node in nodes)
    assert "Traceback" not in lab.launch.output
    record = read_episode(episode_path(lab.rollouts, lab.steps[-1].episode_id))
    assert record.outcome == "aborted"
    assert "interrupted" in record.reason
    assert 5 <= len(record.steps) < 50
