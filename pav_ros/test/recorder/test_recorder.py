"""The recorder on real DDS, fed with made-up episodes."""

import time
from pathlib import Path

import pytest
from harness import Processes, Ros, wait_for
from plain_robot import picture
from rclpy.serialization import deserialize_message, serialize_message
from recorder_rig import LATCHED, Performer, messages_of, start_recorder
from rollout_samples import assert_same, make_detailed_record, make_record
from rosbags.highlevel import AnyReader
from sensor_msgs.msg import Image, JointState
from std_msgs.msg import String

from pav_core.rollouts import messages
from pav_core.rollouts.bag import read_bag, read_episode
from pav_core.rollouts.recording import State
from pav_core.rollouts.views import Throttle
from pav_msgs import msg
from pav_msgs.srv import SetLabel


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rollouts")
    with Ros() as ros, Processes(tmp_path_factory.mktemp("logs")) as processes:
        recorder = start_recorder(processes, folder)
        yield ros, Performer(ros), folder
        assert recorder.stop() == 0
        assert "Traceback" not in recorder.output


def test_rclpy_and_pav_core_agree_on_every_recorded_message():
    record = make_detailed_record(image_size=3)
    for raw in messages_of(record):
        theirs = deserialize_message(raw.data, getattr(msg, raw.type_name.rpartition("/")[2]))
        ours = messages.deserialize(serialize_message(theirs), raw.type_name)
        assert bytes(messages.TYPES.serialize_cdr(ours, raw.type_name)) == raw.data
    assert {state.name: state.value for state in State} == {
        s.name: getattr(msg.RecorderStatus, s.name) for s in State
    }


def test_topics_may_arrive_in_any_order_and_episodes_back_to_back(rig):
    _, performer, folder = rig
    records = [make_record("../first", image_size=224), make_detailed_record("second", outcome="failure")]
    sent = [message for record in records for message in messages_of(record)]
    performer.send(*sorted(sent, key=lambda message: message.topic != messages.EPISODE_TOPIC))
    for record in records:
        status = performer.closed(record.info.episode_id)
        assert (status.state, status.outcome, Path(status.path).parent) == (
            State.SAVED,
            record.outcome,
            folder,
        )
        assert_same(read_episode(Path(status.path), images=True), record)


def test_a_label_sent_at_once_waits_for_the_bag(rig):
    ros, performer, folder = rig
    assert "has no episode" in ros.call(SetLabel, "/pav/label", episode_id="../..", label="success").message
    *running, end = messages_of(make_record("pedal", "unlabelled"))
    performer.send(*running)
    performer.status("pedal", State.RECORDING)
    assert "still running" in ros.call(SetLabel, "/pav/label", label="success").message
    performer.send(end)
    reply = ros.call(SetLabel, "/pav/label", label="failure")
    assert (reply.success, reply.path) == (True, str(folder / "pedal"))
    assert read_episode(folder / "pedal").outcome == "failure"
    wait_for(lambda: performer.statuses[-1].outcome == "failure", "the label in the status")
    assert "Unknown label" in ros.call(SetLabel, "/pav/label", episode_id="pedal", label="=1").message


def test_the_bag_holds_the_view_for_a_replay(rig):
    ros, performer, folder = rig
    model = ros.node.create_publisher(String, "/robot_description", LATCHED)
    model.publish(String(data="<robot/>"))
    joints = ros.node.create_publisher(JointState, "/joint_states", 10)
    camera = ros.node.create_publisher(Image, "/camera/wrist/image_raw", 10)
    wait_for(lambda: all(each.get_subscription_count() for each in (model, joints, camera)), "subscribers")
    *running, end = messages_of(make_record("view"))
    performer.send(*running)
    performer.status("view", State.RECORDING)
    view = {"/robot_description", "/joint_states", "/camera/wrist/image_raw"}

    def all_on_the_disk():
        frame = picture((1, 2, 3))
        frame.header.stamp = ros.node.get_clock().now().to_msg()
        camera.publish(frame)
        joints.publish(JointState(name=["panda_joint1"], position=[0.5]))
        return {message.topic for message in read_bag(folder / "view").messages(view)} == view

    wait_for(all_on_the_disk, "the view's topics in the open bag")
    performer.send(end)
    assert performer.closed("view").state == State.SAVED
    with AnyReader([folder / "view"]) as reader:
        last = {link.topic: reader.deserialize(data, link.msgtype) for link, _, data in reader.messages()}
        (offered,) = reader.topics["/robot_description"].connections[0].ext.offered_qos_profiles
    assert (last["/robot_description"].data, offered.durability.name) == ("<robot/>", "TRANSIENT_LOCAL")
    assert list(last["/joint_states"].position) == [0.5]
    assert list(last["/camera/wrist/image_raw"].data[:3]) == [1, 2, 3]


def test_the_throttle_keeps_its_rate_and_every_frame_of_a_jittery_camera_at_that_rate():
    stamps = [time.time_ns() + int((n + 0.45 * (-1) ** n) * 1e9 / 30) for n in range(300)]
    assert all(map(Throttle(30).passes, stamps))
    assert sum(map(Throttle(5).passes, stamps)) == pytest.approx(50, abs=4)
