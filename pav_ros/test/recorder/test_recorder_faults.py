"""Kills, signals, full and slow disks."""

import os
import resource

from harness import wait_for
from plain_robot import STATED, PlainRobot, Run
from recorder_rig import (
    CAMERA_TOPICS,
    Performer,
    kill_while_recording,
    messages_of,
    start_recorder,
    stream_cameras,
)
from rollout_samples import digests, make_record

from pav_core.policies.fake_server import FakePolicyServer
from pav_core.rollouts.bag import read_bag, read_episode
from pav_core.rollouts.recording import State
from pav_msgs.msg import RecorderStatus

UNTIL_ANNOUNCED = 8
"""Statuses, at two a second. The executor may find a recorder only at DDS's next announcement, after 3 s."""


def test_a_killed_recorder_leaves_whole_episodes_and_aborted_ones(processes, tmp_path):
    assert kill_while_recording(processes, tmp_path, after=1.1).cut == 1


def test_steps_reach_the_disk_unasked_and_a_signal_marks_the_episode(ros, processes, tmp_path):
    recorder = start_recorder(processes, tmp_path)
    performer = Performer(ros)
    performer.send(*messages_of(make_record())[:-1])
    wait_for(
        lambda: [len(each.record.steps) for each in read_bag(tmp_path / "one").episodes] == [20], "a flush"
    )
    assert recorder.stop() == 0
    bag = read_bag(tmp_path / "one")
    assert (bag.damage, bag.episode().record.outcome) == ("", "aborted")
    assert "interrupted" in bag.episode().record.reason


def test_a_full_disk_refuses_an_episode_and_a_failed_write_stops_the_arm(ros, processes, tmp_path):
    robot = PlainRobot(ros)
    statuses = ros.listen(RecorderStatus, "/pav/recorder_status")
    recorder = start_recorder(processes, tmp_path, min_free_gb=1e6)
    with FakePolicyServer() as server:
        executor = processes.node(
            "executor",
            policy=server.url,
            selector="fixed:10",
            needs_recorder=True,
            **STATED | {"start_timeout": 3},
        )
        executor.wait_for_output("Ready for goals")
        wait_for(lambda: len(statuses) >= UNTIL_ANNOUNCED, "the recorder")
        refused = Run(ros).result
        assert "GB free; an episode needs 1000000.00 GB" in refused.reason
        assert (refused.outcome, robot.targets, os.listdir(tmp_path)) == ("aborted", [], [])

        recorder.stop()
        recorder = start_recorder(processes, tmp_path)
        wait_for(lambda: sum(status.ready for status in statuses) >= UNTIL_ANNOUNCED, "the second recorder")
        first = Run(ros, max_steps=3).result.episode_id
        wait_for(lambda: statuses[-1].state == State.SAVED, "the first bag")
        before = digests(tmp_path)
        run = Run(ros, max_steps=2000).reach(10)
        (recording,) = set(tmp_path.glob("*/*.mcap")) - before.keys()
        resource.prlimit(recorder.pid, resource.RLIMIT_FSIZE, (recording.stat().st_size + 20_000,) * 2)
        result = run.result

    assert result.outcome == "aborted"
    assert "File too large" in result.reason
    assert State.SAVED not in {status.state for status in statuses if status.episode_id == result.episode_id}
    assert read_episode(recording.parent).outcome == "aborted"
    assert read_episode(recording.parent).steps
    assert before.items() < digests(tmp_path).items()
    assert read_bag(tmp_path / first).status == "read"


def test_a_slow_disk_costs_only_frames_and_counts_each(ros, processes, tmp_path):
    start_recorder(processes, tmp_path, slow=True, camera_rate=30)
    streams = stream_cameras(ros, 1, 64, 48)
    assert streams.lost
    assert {streams.kept[topic] + streams.lost.get(topic, 0) for topic in CAMERA_TOPICS} == {streams.sent}
