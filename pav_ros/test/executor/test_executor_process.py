"""The executor's life as a process: start-up, signals, clocks and the dry run."""

import signal
import socket
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pytest
from builtin_interfaces.msg import Time
from harness import DEADLINE, Process, Processes, Ros, killable, wait_for
from plain_robot import STATED, PlainRobot, Run, go_home, picture
from rosgraph_msgs.msg import Clock

from pav_core.policies.fake_server import FakePolicyServer, ramp
from pav_core.records.errors import ErrorCode
from pav_core.records.observation import CAMERAS
from pav_core.rollouts.bag import read_episode
from pav_core.rollouts.messages import STATUS_TOPIC
from pav_msgs import msg
from pav_ros.common.presence import EXECUTOR_TOPIC, LATCHED
from pav_ros.common.running import nanoseconds


@pytest.fixture
def server() -> Iterator[FakePolicyServer]:
    with FakePolicyServer(lambda request: {"actions": ramp(request, 0.002)}) as server:
        yield server


def start(processes: Processes, server: FakePolicyServer, **parameters: object) -> Process:
    executor = processes.node(
        "executor", **{"policy": server.url, "selector": "fixed:50"} | STATED | parameters
    )
    executor.wait_for_output("Ready for goals")
    return executor


@pytest.mark.parametrize(
    ("parameters", "words"),
    [
        ({"safety.max_traking_error": 0.1}, "nearest is 'safety.max_tracking_error'"),
        ({"speed_scale": 2}, "speed_scale: Input should be less than or equal to 1"),
        ({"verifier": 2025, "selector": "random"}, "2025"),
        ({"policy": ""}, "No policy is named, and a real arm has no default"),
        ({"selector": "learn"}, "learn needs a baseline"),
        ({"use_sim_time": 1}, "use_sim_time"),
        ({"front_camera": "/cam 1", "selector": "random"}, "'/cam 1'"),
    ],
)
def test_a_bad_setting_stops_start_up_with_one_line(
    processes: Processes, server: FakePolicyServer, parameters: dict, words: str
) -> None:
    executor = processes.node("executor", **{"policy": server.url} | parameters)
    assert executor.wait(DEADLINE) == 1
    (line,) = (line for line in executor.output.splitlines() if not line.startswith("[INFO]"))
    assert words in line


@pytest.mark.parametrize(
    ("name", "words", "line"),
    [
        ("executor", ["dry_run:=true"], "does not take the argument 'dry_run:=true'"),
        ("executor", ["--ros-args", "--", "dry_run:=true"], "does not take the argument"),
        ("recorder", ["--ros-args", "-p", "extra_topics:=[/cam 1]"], "'/cam 1' is no valid topic name"),
        ("franka_bridge", ["--ros-args", "-p", "robot:=fr3", "-p", "gripper:=händ"], "gripper"),
    ],
)
def test_words_that_ros_would_misread_or_choke_on_give_one_line(
    processes: Processes, tmp_path: Path, monkeypatch: pytest.MonkeyPatch, name: str, words: list, line: str
) -> None:
    monkeypatch.chdir(tmp_path)
    node = processes.module(f"pav_ros.{name}", *words)
    assert node.wait(DEADLINE) == 1
    assert line in node.output
    assert node.output.count("\n") == 1


@pytest.mark.parametrize("while_waiting", [False, True], ids=["in mid-motion", "with a query pending"])
def test_ctrl_c_aborts_the_episode_and_exits_cleanly(
    ros: Ros, processes: Processes, server: FakePolicyServer, while_waiting: bool
) -> None:
    robot, episodes = PlainRobot(ros), ros.listen(msg.Episode, "/pav/episode")
    executor = start(processes, server)
    if while_waiting:
        server.script = lambda request: server.sleep(10 * DEADLINE)
    run = Run(ros, max_steps=2000)
    wait_for(lambda: server.requests if while_waiting else len(robot.targets) >= 5)
    executor.send_signal(signal.SIGINT)
    assert executor.wait(DEADLINE) == 0
    assert "Traceback" not in executor.output
    assert (run.result.outcome, run.result.reason) == ("aborted", "The executor was interrupted.")
    end = wait_for(lambda: [event for event in episodes if event.event == event.END])[0]
    assert (end.outcome, end.reason) == ("aborted", run.result.reason)


def test_a_missing_or_quiet_camera_is_named_and_the_server_may_come_late(
    ros: Ros, processes: Processes, server: FakePolicyServer
) -> None:
    robot = PlainRobot(ros)
    robot.silent.add("/camera/side/image_raw")
    server.stop()
    executor = start(processes, server, start_timeout=1)
    assert "cannot be reached" in Run(ros).result.reason
    server.start()
    executor.wait_for_output("No frame has come from the side camera")
    assert "side camera" in Run(ros).result.reason
    assert not robot.targets
    robot.silent.clear()
    run = Run(ros, max_steps=2000).reach(2)
    robot.silent.add("/camera/wrist/image_raw")
    assert "The newest frame of the wrist camera is" in run.result.reason
    assert run.result.error_code == run.result.CAMERA_LOST


def test_a_dry_run_shows_its_decisions_and_sends_the_arm_nothing(
    ros: Ros, processes: Processes, server: FakePolicyServer
) -> None:
    robot, decisions = PlainRobot(ros), ros.listen(msg.Decision, "/pav/decision")
    start(processes, server, dry_run=True, **{"safety.workspace.table_height": "unset"})
    result = Run(ros, selector="fixed:3", max_steps=9).result
    assert (result.outcome, result.steps, result.reason[:7]) == ("unlabelled", 9, "dry run")
    wait_for(lambda: decisions and decisions[-1].step == 6)
    assert "dry run" in go_home(ros).reason
    assert not robot.targets
    assert not robot.gripper


def test_a_dry_run_whose_executor_is_killed_is_no_failure(
    ros: Ros, processes: Processes, server: FakePolicyServer, tmp_path: Path
) -> None:
    PlainRobot(ros)
    statuses = ros.listen(msg.RecorderStatus, STATUS_TOPIC, LATCHED)
    recorder = processes.node("recorder", rollouts=tmp_path / "bags", min_free_gb=0.1)
    wait_for(lambda: statuses, "the recorder")
    with killable():
        executor = start(processes, server, dry_run=True, needs_recorder=True)
    Run(ros, selector="fixed:3", max_steps=5000).reach(15)
    bag = wait_for(lambda: statuses and statuses[-1].path, "the recording")
    executor.send_signal(signal.SIGKILL)
    assert recorder.stop() == 0
    record = read_episode(Path(bag))
    assert record.decisions
    assert record.why_not_counted == "a dry run"


def test_by_default_no_goal_moves_a_real_arm_for_lack_of_a_table(
    ros: Ros, processes: Processes, server: FakePolicyServer
) -> None:
    robot = PlainRobot(ros)
    executor = processes.node("executor", policy=server.url, selector="fixed:5")
    executor.wait_for_output("speed scale 0.25")
    for result in (Run(ros).result, go_home(ros)):
        assert result.error_code == ErrorCode.INVALID_GOAL
        assert result.reason.startswith("table_height is not set")
    assert not robot.targets
    assert not robot.gripper


class SimulatedRobot(PlainRobot):
    """Its clock moves by a third of a tick with each round of messages, and is 0 until it starts."""

    now, running = 0, False

    def __init__(self, ros: Ros) -> None:
        self._clock = ros.node.create_publisher(Clock, "/clock", 10)
        super().__init__(ros, rate=60)

    def stamp(self) -> Time:
        self.now += round(1e9 / 45) * self.running
        stamp = Time(sec=self.now // 10**9, nanosec=self.now % 10**9)
        if self.now:
            self._clock.publish(Clock(clock=stamp))
        return stamp


def test_simulated_time_sets_the_pace_and_a_pause_sends_nothing(
    ros: Ros, processes: Processes, server: FakePolicyServer
) -> None:
    robot, steps = SimulatedRobot(ros), ros.listen(msg.Step, "/pav/step")
    episodes = ros.listen(msg.Episode, "/pav/episode")
    start(processes, server, use_sim_time=True)
    run = Run(ros, max_steps=30)
    time.sleep(0.3)  # Time in which nothing may happen.
    assert not server.requests
    robot.now, robot.running = 1000 * 10**9, True
    run.reach(5)
    robot.running = False
    time.sleep(1)
    paused_at, sent = robot.now, len(robot.targets)
    time.sleep(0.5)
    assert len(robot.targets) == sent
    robot.running = True
    assert run.result.outcome == "unlabelled"

    wait_for(lambda: steps and steps[-1].step == 29)
    assert min(nanoseconds(message.header.stamp) for message in (*episodes, *steps)) >= 1000 * 10**9
    assert nanoseconds(steps[-1].header.stamp) > paused_at
    ticks = sum(1 + step.waited_ticks for step in steps[1:])
    span = (nanoseconds(steps[-1].header.stamp) - nanoseconds(steps[0].header.stamp)) / 1e9
    assert span == pytest.approx(ticks / 15, abs=1 / 15)
    assert np.median([step.waited_ticks for step in steps]) == 0


def test_sensors_on_another_clock_are_named_and_nothing_moves(
    ros: Ros, processes: Processes, server: FakePolicyServer
) -> None:
    robot = SimulatedRobot(ros)
    robot.now, robot.running = 1000 * 10**9, True
    start(processes, server, start_timeout=0.5).wait_for_output("use_sim_time")
    assert "the clocks differ" in Run(ros).result.reason
    assert not robot.targets


def test_it_says_that_it_is_loading_and_gives_way_to_an_executor_on_another_computer(
    ros: Ros, processes: Processes, server: FakePolicyServer
) -> None:
    statuses = ros.listen(msg.ExecutorStatus, EXECUTOR_TOPIC, LATCHED)
    server.stop()
    with socket.create_server(("127.0.0.1", server.port)):  # It never answers.
        executor = processes.node("executor", policy=server.url)
        loading = wait_for(lambda: statuses, "its status")[0]
        assert (loading.state, loading.loading) == (loading.LOADING, "the policy and the verifier")
        first = msg.ExecutorStatus(state=loading.READY, process="process 7 on lab", command_topic="/arm")
        ros.node.create_publisher(msg.ExecutorStatus, EXECUTOR_TOPIC, LATCHED).publish(first)
    assert executor.wait(DEADLINE) == 1
    assert "(process 7 on lab, commanding /arm)" in executor.output


@pytest.mark.parametrize(("simulated", "code"), [(False, ErrorCode.CAMERA_FROZEN), (True, ErrorCode.NONE)])
def test_only_the_simulators_picture_may_come_to_a_stand_while_the_arm_moves(
    ros: Ros, processes: Processes, server: FakePolicyServer, simulated: bool, code: ErrorCode
) -> None:
    frame = picture((9, 9, 9))
    PlainRobot(ros, {f"/camera/{name}/image_raw": (frame, 1) for name in CAMERAS})
    pixels, rng = np.frombuffer(frame.data, np.uint8), np.random.default_rng(0)
    noise = ros.node.create_timer(0.01, lambda: np.copyto(pixels, rng.integers(8, 11, pixels.size, np.uint8)))
    start(processes, server, simulated=simulated)
    run = Run(ros, max_steps=45).reach(15)
    noise.cancel()
    assert run.result.error_code == code
