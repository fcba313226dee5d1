"""The monitor and `replay`, over DDS."""

from dataclasses import replace

import numpy as np
import pytest
from harness import wait_for
from rollout_samples import make_record
from sensor_msgs.msg import Image, JointState
from visualization_msgs.msg import Marker, MarkerArray

from pav_core.arm.robot.franka import FR3, HOME
from pav_core.records.episode import Check
from pav_core.rollouts import messages
from pav_core.rollouts.bag import episode_messages, write_episode
from pav_msgs import msg
from pav_ros.monitor.arm import arm_markers
from pav_ros.monitor.display import Display

RECORD = make_record(image_size=8, robot="fr3")


def drawn(view):
    return [(one.ns, one.id, one.pose, one.points, one.colors, one.text) for one in view.markers]


def last_view(views):
    ended = "random, step 20, success"
    return wait_for(lambda: views and ended in views[-1].markers[-1].text and views[-1], "the episode's end")


def test_a_replay_shows_a_bags_cut_and_alarm(ros):
    last = RECORD.decisions[-1]
    alarmed = replace(last, choice=replace(last.choice, value=0.25, alarm=True, reason="why"))
    record = replace(
        RECORD, decisions=[*RECORD.decisions[:-1], alarmed], checks=[Check(5, 2.0, 1.0, cut=True)]
    )
    display = Display(ros.node, FR3)
    for message in episode_messages(record, 0):
        display.play(message.topic, message.data)
    assert (len(display.scene.surprises), display.scene.value, display.scene.alarm) == (1, 0.25, True)
    assert display.scene.reason == "why"


def test_a_replay_shows_what_the_monitor_showed(ros, processes, tmp_path):
    views, pictures = ros.listen(MarkerArray, "/pav/markers"), ros.listen(Image, "/pav/view/wrist")
    monitor = processes.node("monitor", robot="fr3")
    topics = {
        topic: ros.node.create_publisher(getattr(msg, kind), topic, 100)
        for topic, kind in [
            (f"/pav/{kind.lower()}", kind) for kind in ("Episode", "Decision", "Step", "Boundary")
        ]
    }
    joints = ros.node.create_publisher(JointState, "/joint_states", 10)
    wait_for(lambda: views and all(each.get_subscription_count() for each in topics.values()), "the monitor")

    def shows_the_joints():
        joints.publish(JointState(name=FR3.joint_names[::-1], position=HOME[::-1].tolist()))
        joints.publish(JointState(name=[FR3.hand.joint], position=[0.01]))
        expected = [marker.pose for marker in arm_markers(FR3, np.append(HOME, 0.75))]
        return [marker.pose for marker in views[-1].markers if marker.ns == "arm"] == expected

    wait_for(shows_the_joints, "the arm")
    topics[messages.DECISION_TOPIC].publish(msg.Decision(episode_id="one", action_dim=0, actions=[np.nan]))
    for message in episode_messages(RECORD, 0):
        if message.topic in topics:
            topics[message.topic].publish(message.data)
    live = last_view(views)
    assert len(live.markers) == len(views[0].markers)
    assert {marker.action for marker in live.markers if marker.ns != "arm"} == {Marker.ADD}
    assert monitor.stop() == 0
    wait_for(lambda: not ros.node.count_publishers("/pav/markers"), "the monitor to go")

    views.clear()
    pictures.clear()
    bag = write_episode(tmp_path, RECORD)
    assert processes.module("pav_ros.replay", f"bag:={bag}", "speed:=4").wait(120) == 0
    assert drawn(last_view(views)) == drawn(live)
    assert bytes(pictures[-1].data) == RECORD.boundaries[20].images["wrist"].tobytes()


def test_a_monitor_that_has_not_discovered_trials_hides_a_blind_episode(ros, processes):
    views = ros.listen(MarkerArray, "/pav/markers")
    episodes = ros.node.create_publisher(msg.Episode, messages.EPISODE_TOPIC, 10)
    processes.node("monitor", robot="fr3")
    wait_for(lambda: views and episodes.get_subscription_count(), "the monitor")

    def shown(name, *, is_blind):
        narrator = messages.Narrator(replace(RECORD.info, episode_id=name, instruction=name))
        episodes.publish(dict(narrator.start(0, is_blind=is_blind))[messages.EPISODE_TOPIC])
        texts = wait_for(lambda: [text for view in views if name in (text := view.markers[-1].text)], name)
        return texts[0]

    assert shown("first", is_blind=True) == "first\nselector hidden, step 0, running"
    assert shown("second", is_blind=False) == "second\nrandom, step 0, running"


@pytest.mark.parametrize(
    ("word", "line"),
    [
        ("sped:=2", "replay: Unknown parameter 'sped'. The nearest is 'speed'.\n"),
        ("bag:=/no/bag", "replay: /no/bag holds no episode"),
    ],
)
def test_a_tool_tells_a_fault_in_one_line(processes, word, line):
    replay = processes.module("pav_ros.replay", word)
    assert replay.wait(120) == 1
    assert replay.output.startswith(line)
    assert replay.output.count("\n") == 1
