"""The executor alone, on real DDS, with a plain publisher and a stock policy server."""

from collections.abc import Iterator
from dataclasses import dataclass
from threading import Event

import cv2
import numpy as np
import pytest
from action_msgs.msg import GoalStatus
from diagnostic_msgs.msg import DiagnosticArray
from harness import DEADLINE, Process, Processes, Ros, wait_for
from plain_robot import STATED, PlainRobot, Run, go_home, picture
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CompressedImage, Image

from pav_core.arm.robot.franka import HOME, PANDA
from pav_core.policies.fake_server import Crash, FakePolicyServer, ramp
from pav_msgs import msg
from pav_msgs.action import Home
from pav_msgs.srv import EndEpisode

RECORD = {"episode": msg.Episode, "decision": msg.Decision, "step": msg.Step, "boundary": msg.Boundary}


@dataclass
class Rig:
    ros: Ros
    robot: PlainRobot
    server: FakePolicyServer
    executor: Process
    heard: dict[str, list]


@pytest.fixture(scope="module")
def running(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Rig]:
    green = cv2.imencode(".jpg", np.full((90, 160, 3), (0, 255, 0), np.uint8))[1].tobytes()
    cameras = {
        "/camera/front/image_raw": (picture((255, 0, 0), "rgb8", 160, 120), 1),
        "/usb/image_raw": (picture((0, 0, 255), "bgr8"), qos_profile_sensor_data),
        "/zed/compressed": (CompressedImage(format="rgb8; jpeg compressed bgr8", data=green), 1),
    }
    with Ros() as ros, FakePolicyServer() as server, Processes(tmp_path_factory.mktemp("logs")) as processes:
        robot = PlainRobot(ros, cameras)
        heard = {name: ros.listen(kind, f"/pav/{name}") for name, kind in RECORD.items()}
        heard["diagnostics"] = ros.listen(DiagnosticArray, "/diagnostics")
        remapping = ("-r", "/camera/wrist/image_raw:=/usb/image_raw")
        executor = processes.node(
            "executor",
            *remapping,
            policy=server.url,
            side_camera="/zed/compressed",
            start_timeout=1,
            **STATED,
        )
        executor.wait_for_output("Ready for goals")
        wait_for(lambda: any("All fresh" in str(array) for array in heard["diagnostics"]), "the inputs")
        yield Rig(ros, robot, server, executor, heard)
        assert executor.stop() == 0
        assert "Traceback" not in executor.output


@pytest.fixture
def rig(running: Rig) -> Rig:
    running.server.script = lambda request: {"actions": ramp(request, 0.005)}
    for messages in (running.server.requests, running.robot.targets, *running.heard.values()):
        messages.clear()
    return running


def heard_of(rig: Rig, run: Run, name: str) -> list:
    """This episode's own messages. The last test's may still be arriving."""
    return [message for message in rig.heard[name] if message.episode_id == run.result.episode_id]


def end_of(rig: Rig, run: Run) -> msg.Episode:
    """The episode's end, once all that it counts has been heard."""

    def ends() -> list[msg.Episode]:
        events = rig.heard["episode"]
        return [e for e in events if e.event == e.END and e.info.episode_id == run.result.episode_id]

    end = wait_for(ends, "the episode's end")[0]
    counts = {"decision": end.decisions, "step": end.steps, "boundary": end.boundaries}
    wait_for(lambda: all(len(heard_of(rig, run, name)) >= counts[name] for name in counts), "its messages")
    return end


def test_a_goal_runs_to_its_step_limit_and_is_reported_whole(rig: Rig) -> None:
    run = Run(rig.ros, selector="fixed:10", max_steps=22, seed=7, initial_state_id="scene 3")
    result = run.result
    assert (result.outcome, result.steps, result.queries) == ("unlabelled", 22, 3)
    assert result.error_code == result.NONE
    assert run.status == GoalStatus.STATUS_SUCCEEDED
    assert (run.feedback[-1].step, run.feedback[-1].horizon) == (22, 10)

    end = end_of(rig, run)
    assert (end.info.seed, end.info.initial_state_id, end.info.task) == (7, "scene 3", "place_cube")
    assert (end.decisions, end.steps, end.boundaries) == (3, 22, 6)
    assert [(d.step, d.horizon) for d in heard_of(rig, run, "decision")] == [(0, 10), (10, 10), (20, 10)]
    assert [s.step for s in heard_of(rig, run, "step")] == list(range(22))
    assert [b.step for b in heard_of(rig, run, "boundary")] == [0, 5, 10, 15, 20, 22]
    assert rig.robot.joints == pytest.approx(np.array(rig.heard["step"][-1].target[:7]))
    assert {tuple(target.joint_names) for target in rig.robot.targets} == {tuple(PANDA.joint_names)}
    assert {wish.data for wish in rig.robot.gripper} == {0.0}
    assert "joint_positions (rad)" in rig.executor.output
    assert "fixed" not in rig.executor.output


def test_cameras_of_any_encoding_size_and_qos_reach_the_policy_and_the_record(rig: Rig) -> None:
    run = Run(rig.ros, selector="fixed:1", max_steps=1, instruction="wave")
    end_of(rig, run)
    request = rig.server.requests[0]
    boundary = heard_of(rig, run, "boundary")[0]
    recorded = {image.header.frame_id: np.array(image.data).reshape(224, 224, 3) for image in boundary.images}
    assert request["prompt"] == "wave"
    for camera, colour in (("front", (255, 0, 0)), ("wrist", (255, 0, 0)), ("side", (0, 255, 0))):
        assert request[f"observation/{camera}_image"][112, 112].tolist() == pytest.approx(colour, abs=5)
        assert np.array_equal(recorded[camera], request[f"observation/{camera}_image"])


def test_a_cancel_ends_the_stream_and_a_second_goal_is_rejected_meanwhile(rig: Rig) -> None:
    run = Run(rig.ros, selector="fixed:50", max_steps=2000).reach(3)
    assert not Run(rig.ros, selector="fixed:50").handle.accepted
    assert not rig.ros.send_goal(Home, "/pav/home").accepted
    run.handle.cancel_goal_async()
    assert (run.status, run.result.outcome) == (GoalStatus.STATUS_CANCELED, "aborted")
    assert run.result.error_code == run.result.CANCELLED
    end = end_of(rig, run)
    assert (end.outcome, end.steps) == ("aborted", run.result.steps)
    assert not any(rig.robot.targets[-1].points[-1].velocities)


def test_a_long_wait_for_the_policy_shows_and_can_be_cancelled(rig: Rig) -> None:
    answer_now = Event()
    rig.server.script = lambda request: answer_now.wait(DEADLINE) and {"actions": ramp(request)}
    run = Run(rig.ros, selector="fixed:10")
    rig.executor.wait_for_output("Waiting for the policy's reply")
    wait_for(lambda: any("Waiting for" in array.status[0].message for array in rig.heard["diagnostics"]))
    run.handle.cancel_goal_async()
    assert (run.result.outcome, run.result.steps) == ("aborted", 0)
    answer_now.set()
    assert not rig.robot.targets
    assert Run(rig.ros, selector="fixed:1", max_steps=1).result.outcome == "unlabelled"


def test_the_operator_ends_an_episode_with_an_outcome(rig: Rig) -> None:
    run = Run(rig.ros, selector="fixed:50", max_steps=2000).reach(2)
    assert "Choose from" in rig.ros.call(EndEpisode, "/pav/end_episode", outcome="fine").message
    assert rig.ros.call(EndEpisode, "/pav/end_episode", outcome=" Success", reason="pedal").success
    assert (run.result.outcome, run.result.reason) == ("success", "pedal")
    end_of(rig, run)
    assert heard_of(rig, run, "boundary")[-1].step == run.result.steps
    assert not rig.ros.call(EndEpisode, "/pav/end_episode", outcome="failure").success


def test_a_dead_server_aborts_after_the_chosen_prefix_and_a_new_goal_reconnects(rig: Rig) -> None:
    def die_at_the_third(request: dict) -> dict:
        if len(rig.server.requests) == 3:
            raise Crash
        return {"actions": ramp(request)}

    rig.server.script = die_at_the_third
    run = Run(rig.ros, selector="fixed:3")
    assert (run.status, run.result.outcome, run.result.steps) == (GoalStatus.STATUS_ABORTED, "aborted", 6)
    assert "closed the connection" in end_of(rig, run).reason
    assert run.result.error_code == run.result.POLICY_LOST
    rig.server.start()
    assert Run(rig.ros, selector="fixed:3", max_steps=2).result.outcome == "unlabelled"


def test_a_server_that_dies_between_queries_stops_the_prefix(rig: Rig) -> None:
    rig.server.script = lambda request: {"actions": ramp(request, 0, 500)}
    run = Run(rig.ros, selector="fixed:500", max_steps=2000).reach(2)
    rig.server.stop()
    assert "closed the connection" in run.result.reason
    assert run.result.steps < 500
    rig.server.start()


def test_a_chunk_with_nan_reaches_neither_the_arm_nor_the_viewer(rig: Rig) -> None:
    def with_nan(request: dict) -> dict:
        chunk = ramp(request)
        chunk[30, 2] = np.nan
        return {"actions": chunk}

    rig.server.script = with_nan
    run = Run(rig.ros, selector="fixed:10")
    assert "nan at step 30, column 2" in end_of(rig, run).reason
    assert not rig.robot.targets
    assert not heard_of(rig, run, "decision")
    wait_for(lambda: any("nan at step 30" in array.status[0].message for array in rig.heard["diagnostics"]))


@pytest.mark.parametrize(
    ("goal", "words"),
    [
        ({"selector": "fixd:5"}, "Choose from learn, pav, fixed:N"),
        ({}, "needs a verifier"),
        ({"selector": "random", "max_steps": 10**6}, "1 to 9000"),
        ({"selector": "random", "seed": 2**40}, "The seed is"),
    ],
)
def test_a_bad_goal_is_aborted_with_its_reason(rig: Rig, goal: dict, words: str) -> None:
    result = Run(rig.ros, **goal).result
    assert (result.outcome, result.error_code) == ("aborted", result.INVALID_GOAL)
    assert words in result.reason
    assert not rig.server.requests


def test_two_cameras_on_one_topic_end_a_goal_and_bar_the_next(rig: Rig) -> None:
    run = Run(rig.ros, selector="fixed:50", max_steps=2000).reach(1)
    second = rig.ros.ask(rig.ros.node.create_publisher, Image, "/usb/image_raw", 1)
    try:
        ended, refused = run.result, Run(rig.ros, selector="fixed:5").result
    finally:
        rig.ros.ask(rig.ros.node.destroy_publisher, second)
    assert (ended.error_code, refused.error_code, refused.steps) == (ended.BAD_IMAGE, ended.BAD_IMAGE, 0)
    assert "The wrist camera's topic has 2 publishers" in refused.reason


def test_learn_says_that_it_needs_a_recorder(rig: Rig) -> None:
    result = Run(rig.ros, selector="learn").result
    assert (result.error_code, result.steps) == (result.RECORDER_FAILED, 0)
    assert "learn needs a recorder" in result.reason


def test_homing_brings_the_arm_back(rig: Rig) -> None:
    rig.robot.joints = HOME + 0.1
    result = go_home(rig.ros)
    assert result.success, result.reason
    assert rig.robot.joints == pytest.approx(HOME)


def test_joint_states_that_stand_still_under_new_stamps_abort(rig: Rig) -> None:
    rig.robot.follows = False
    result = Run(rig.ros, selector="fixed:5", max_steps=120).result
    rig.robot.follows = True
    assert (result.outcome, result.error_code) == ("aborted", result.ARM_NOT_FOLLOWING)
    assert "was commanded and none was measured" in result.reason
