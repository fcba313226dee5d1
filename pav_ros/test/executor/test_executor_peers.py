"""How the executor heeds the bridge, the recorder and the judge of the task."""

from collections.abc import Iterator

import pytest
from harness import Processes, Ros, wait_for
from plain_robot import STATED, PlainRobot, Run
from rclpy.qos import DurabilityPolicy, QoSProfile

from pav_core.policies.fake_server import FakePolicyServer
from pav_core.rollouts import messages
from pav_msgs import msg
from pav_msgs.srv import ResetScene


class Peers:
    """Repeats one message for each of the three."""

    def __init__(self, ros: Ros) -> None:
        self.ros = ros
        self.reset()
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self._publishers = {
            "bridge": ros.node.create_publisher(msg.RobotStatus, "/pav/robot_status", 1),
            "recorder": ros.node.create_publisher(msg.RecorderStatus, "/pav/recorder_status", latched),
            "judge": ros.node.create_publisher(msg.Verdict, "/pav/verdict", 1),
        }
        ros.node.create_timer(0.05, self._publish)
        self.episodes = ros.listen(msg.Episode, "/pav/episode")
        for topic in messages.LIVE_TOPICS:
            ros.listen(getattr(msg, messages.TOPIC_TYPES[topic].rpartition("/")[2]), topic)

    def reset(self) -> None:
        self.bridge = msg.RobotStatus(ready=True)
        self.recorder = msg.RecorderStatus(ready=True)
        self.judge = msg.Verdict(initial_state_id="12")

    def info(self, run: Run) -> msg.EpisodeInfo:
        episode_id = run.result.episode_id
        return wait_for(lambda: [e.info for e in self.episodes if e.info.episode_id == episode_id])[0]

    def _publish(self) -> None:
        for name, publisher in self._publishers.items():
            if message := getattr(self, name):
                message.header.stamp = self.ros.node.get_clock().now().to_msg()
                publisher.publish(message)


@pytest.fixture(scope="module")
def running(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Peers]:
    with Ros() as ros, FakePolicyServer() as server, Processes(tmp_path_factory.mktemp("logs")) as processes:
        PlainRobot(ros)
        peers = Peers(ros)
        parameters = STATED | {"start_timeout": 1.5}
        processes.node("executor", policy=server.url, selector="fixed:50", max_steps=2000, **parameters)
        wait_for(lambda: Run(ros, max_steps=1).result.outcome == "failure", "everybody to be heard")
        yield peers


@pytest.fixture
def peers(running: Peers) -> Peers:
    running.reset()
    return running


def test_a_verdict_ends_the_episode_and_names_its_scene(peers: Peers) -> None:
    run = Run(peers.ros).reach(2)
    peers.judge = msg.Verdict(outcome="success", reason="in the tray")
    assert (run.result.outcome, run.result.reason) == ("success", "in the tray")
    assert peers.info(run).initial_state_id == "12"


def test_running_out_of_steps_under_a_judge_is_a_failure(peers: Peers) -> None:
    result = Run(peers.ros, max_steps=2).result
    assert (result.outcome, result.reason) == ("failure", "not done after 2 steps")


def test_a_judged_scene_is_refused_or_in_simulation_set_up_anew(peers: Peers) -> None:
    def reset(request: ResetScene.Request, reply: ResetScene.Response) -> ResetScene.Response:
        peers.judge = msg.Verdict(initial_state_id=str(request.seed))
        reply.stamp = peers.ros.node.get_clock().now().to_msg()
        return reply

    peers.judge = msg.Verdict(outcome="success")
    assert "judged a success already" in Run(peers.ros).result.reason
    peers.ros.node.create_service(ResetScene, "/pav/reset_scene", reset)
    assert peers.info(Run(peers.ros, max_steps=1, seed=34)).initial_state_id == "34"


def test_a_reflex_aborts_and_goals_are_refused_until_it_is_cleared(peers: Peers) -> None:
    run = Run(peers.ros).reach(2)
    peers.bridge = msg.RobotStatus(cause="The arm stopped in a reflex", remedy="Call /pav/recover")
    assert run.result.reason == "The arm stopped in a reflex. Call /pav/recover."
    refused = Run(peers.ros).result
    assert (refused.reason, refused.steps) == (run.result.reason, 0)


def test_a_bridge_that_falls_silent_aborts(peers: Peers) -> None:
    run = Run(peers.ros).reach(2)
    peers.bridge = None
    assert "The bridge has been silent" in run.result.reason


def test_a_write_fault_aborts_and_a_full_disk_refuses_the_next_goal(peers: Peers) -> None:
    earlier = peers.info(Run(peers.ros, max_steps=1)).episode_id
    run = Run(peers.ros).reach(2)
    wait_for(lambda: peers.episodes[-1].info.episode_id != earlier, "the episode's start")
    peers.recorder = msg.RecorderStatus(
        episode_id=peers.episodes[-1].info.episode_id,
        state=msg.RecorderStatus.FAILED,
        fault="Cannot write. Free some space.",
        reason="0.1 GB are free, and 2 GB needed. Free some space.",
    )
    assert (run.result.outcome, run.result.reason) == (
        "aborted",
        "The recorder: Cannot write. Free some space.",
    )
    assert "0.1 GB are free, and 2 GB needed" in Run(peers.ros).result.reason
