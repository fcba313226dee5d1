"""What the recorder does when an episode's messages stop or go astray."""

import numpy as np
import pytest
from foreign_bags import START, image, raw
from rollout_samples import assert_same, digests, make_detailed_record, make_record

from pav_core.records.images import decode
from pav_core.rollouts import messages
from pav_core.rollouts import recorder as recorder_module
from pav_core.rollouts.bag import episode_messages, read_bag, read_episode, write_episode
from pav_core.rollouts.layout import MAX_MESSAGE_BYTES
from pav_core.rollouts.recorder import Recorder
from pav_core.rollouts.recording import State
from pav_core.rollouts.storage import RawMessage


@pytest.fixture
def recorder(tmp_path, monkeypatch):
    monkeypatch.setattr(recorder_module, "STRAGGLER_DEADLINE", -1)
    return Recorder(tmp_path, 0)


def feed(recorder, sent):
    for message in sent:
        recorder.put(message)
    return recorder.last.recording


def settle(recorder, recording):
    recorder.poll()
    assert recording.finished.wait(60)
    recorder.poll()
    return recording.state, str(recording.fault)


def test_a_message_that_never_comes_fails_the_episode(recorder):
    sent = list(episode_messages(make_record(), START))
    recording = feed(recorder, sent[:5] + sent[6:])
    state, fault = settle(recorder, recording)
    assert state == State.FAILED
    assert "19 of its 20 steps" in fault
    feed(recorder, [sent[5]])
    assert not recorder.busy
    assert read_episode(recording.path).outcome == "aborted"


def test_an_episode_that_never_ends_is_closed_by_the_next(recorder):
    left = feed(recorder, list(episode_messages(make_record("left"), START))[:-1])
    whole = feed(recorder, episode_messages(make_record("whole"), START))
    assert [settle(recorder, each)[0] for each in (left, whole)] == [State.FAILED, State.SAVED]
    assert "The executor never ended the episode" in read_episode(left.path).reason
    assert (len(read_episode(left.path).steps), read_episode(left.path).counts_as) == (20, "failure")


def test_a_dry_run_that_never_ends_is_no_failure(recorder):
    told = messages.Narrator(make_record().info).start(START, is_dry_run=True)
    sent = [RawMessage.of_pav(topic, START, data) for topic, data in told]
    recording = feed(recorder, sent + list(episode_messages(make_record(), START))[3:-3])
    recorder.expect_no_more()
    settle(recorder, recording)
    assert read_episode(recording.path).why_not_counted == "a dry run"


def test_a_replayed_episode_does_not_touch_its_bag(recorder):
    before = digests(write_episode(recorder.folder, make_record()))
    state, fault = settle(recorder, feed(recorder, episode_messages(make_record(outcome="failure"), START)))
    assert (state, digests(recorder.folder)) == (State.FAILED, before)
    assert "exists already" in fault


def test_before_the_simulated_clock_nothing_is_recorded_at_time_zero(recorder):
    *running, end = (message._replace(time=0) for message in episode_messages(make_record(), 1000 * 10**9))
    recording = feed(recorder, running)
    recorder.put_view(RawMessage("/joint_states", "sensor_msgs/msg/JointState", 0, b""))
    assert settle(recorder, feed(recorder, [end]))[0] == State.SAVED
    assert '"nanoseconds_since_epoch": 1000000000000\n' in (recording.path / "metadata.yaml").read_text()
    assert "joint_states" not in (recording.path / "metadata.yaml").read_text()


def test_an_oversized_frame_is_counted_and_a_malformed_message_left_out(recorder):
    *running, end = episode_messages(make_record(), START)
    recording = feed(recorder, [*running, RawMessage.of_pav(messages.STEP_TOPIC, START, b"\0\1\0\0junk")])
    recorder.put_view(RawMessage("/camera", "sensor_msgs/msg/Image", START, bytes(MAX_MESSAGE_BYTES + 1)))
    assert settle(recorder, feed(recorder, [end]))[0] == State.SAVED
    assert recording.lost == {"/camera": 1}
    assert_same(read_episode(recording.path), make_record())


@pytest.mark.parametrize("late", messages.LIVE_TOPICS)
def test_the_bag_stays_open_for_a_straggler(recorder, late):
    sent = sorted(episode_messages(make_detailed_record(), START), key=lambda message: message.topic == late)
    recording = feed(recorder, sent)
    assert settle(recorder, recording)[0] == State.SAVED
    assert_same(read_episode(recording.path), make_detailed_record())


def test_what_no_reader_would_take_fails_the_episode_at_once(recorder):
    sent = list(episode_messages(make_record(context_dim=10**6, steps=0), START))[:4]
    assert "context width is 1,000,000" in str(feed(recorder, sent).fault)


def test_frames_are_kept_as_small_jpegs_and_the_rate_of_recording_is_measured(recorder):
    *running, end = episode_messages(make_record(steps=90), START)
    recording = feed(recorder, running)
    depth = raw("/depth", START, image([1, 2], "16UC1", (480, 640)))
    for frame in (raw("/camera", START, image([10, 120, 250], "bgr8", (480, 640))), depth):
        recorder.put_view(frame, width=320)
    assert settle(recorder, feed(recorder, [end]))[0] == State.SAVED
    jpeg, unchanged = read_bag(recording.path).messages(["/camera", "/camera/compressed", "/depth"])
    picture = decode(messages.deserialize(jpeg.data, jpeg.type_name))
    assert (jpeg.topic, picture.shape, unchanged) == ("/camera/compressed", (240, 320, 3), depth)
    assert np.abs(picture.astype(int) - (250, 120, 10)).max() <= 3
    size = (recording.path / "one_0.mcap").stat().st_size
    assert recorder.status(None)["bytes_per_minute"] == pytest.approx(size * 60 / (99 / 15), rel=0.01)
