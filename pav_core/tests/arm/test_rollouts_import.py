"""Bags with only cameras, joints and commands."""

import os
import tracemalloc
from dataclasses import replace

import cv2
import numpy as np
import pytest
from foreign_bags import START, array, build, header, image, joint_state, raw, trajectory, write_foreign_bag
from mcap.writer import Writer
from rollout_samples import assert_same, cut, digests
from small_arms import URDFS, small_robot

from pav_core.arm.bag_import.commands import episode_actions
from pav_core.arm.bag_import.importing import import_bag, imported_episodes
from pav_core.arm.bag_import.sources import sources_in
from pav_core.arm.bag_import.topic_map import TopicMap
from pav_core.arm.robot.franka import HOME, PANDA
from pav_core.arm.robot.recorded import recorded_robot
from pav_core.cli.main import main
from pav_core.records.errors import PavError
from pav_core.records.files import claim
from pav_core.records.settings import load_settings
from pav_core.rollouts.bag import read_episode, write_episode
from pav_core.rollouts.messages import TYPES

TICK = 10**9 // 15
NAMES = PANDA.joint_names
MAP = """
task: place_cube
Front-Camera: cam/red
wrist_camera: /cam/also_red
side_camera: /cam/green/compressed
finger_states: /hand/joint_states
joint_commands: /arm/commands
gripper_commands: /hand/width
gripper_open: 0.08
gripper_closed: 0
episode_gap: 2
chunk_length: 10
"""


def pose(step):
    return HOME + np.eye(7)[0] * 0.01 * step


def run_of(steps, start=START, command=lambda step: array(pose(step + 1)), quiet_from=np.inf):
    """Joint 1 rises 0.01 rad a step, and the gripper closes at step 8."""
    rng = np.random.default_rng(0)
    png = cv2.imencode(".png", np.full((6, 8, 3), (0, 255, 0), dtype=np.uint8))[1].ravel()
    green = build("sensor_msgs/CompressedImage", header=header(), format="png", data=png)
    sent = [
        raw("/hand/width", start + n * TICK, build("std_msgs/Float64", data=w))
        for n, w in ((0, 0.08), (8, 0))
    ]
    for step in range(steps + 1):
        time = start + step * TICK
        joints = {NAMES[index]: pose(step)[index] for index in rng.permutation(7)}
        sent += [
            raw("/joint_states", time, joint_state(joints)),
            raw("/hand/joint_states", time, joint_state({PANDA.finger_joint: 0.03})),
            raw("/cam/red", time, image([255, 0, 0])),
            raw("/cam/also_red", time, image([0, 0, 255], "bgr8")),
            *[raw("/cam/green/compressed", time, green)] * (step < quiet_from),
            *[raw("/arm/commands", time + int(rng.uniform(0.1, 0.4) * TICK), command(step))] * (step < steps),
        ]
    return sorted(sent, key=lambda message: message.time)


@pytest.fixture
def import_bags(tmp_path):
    (tmp_path / "map.yaml").write_text(MAP)
    words = [str(tmp_path / "bags"), "--map", str(tmp_path / "map.yaml"), "--out", str(tmp_path / "out")]
    return lambda: main(["import-bags", *words])


def test_each_run_becomes_an_unlabelled_episode(tmp_path, import_bags, capsys):
    sent = run_of(23) + run_of(12, START + 10**10)
    before = digests(
        write_foreign_bag(tmp_path / "bags" / "day", sent, storage="sqlite3", humble=True, parts=2)
    )
    assert [import_bags(), import_bags()] == [0, 0]
    assert "Wrote 0 unlabelled episodes" in capsys.readouterr().out
    assert digests(tmp_path / "bags") == before

    first, second = (read_episode(path, images=True) for path in sorted((tmp_path / "out").iterdir()))
    assert (first.outcome, first.info.selector, len(second.steps)) == ("unlabelled", "hindsight", 12)
    np.testing.assert_allclose(
        [step.target for step in first.steps], [[*pose(n + 1), n >= 8] for n in range(23)]
    )
    np.testing.assert_allclose([step.measured for step in first.steps], [[*pose(n), 0.25] for n in range(23)])
    assert [(each.step, each.choice.horizon) for each in first.decisions] == [(0, 10), (10, 10), (20, 3)]
    np.testing.assert_allclose(first.decisions[2].actions[:, 0], [0.21, 0.22, *[0.23] * 8])
    assert list(first.boundaries) == [0, 5, 10, 15, 20, 23]
    centres = {camera: list(pixels[112, 112]) for camera, pixels in first.boundaries[5].images.items()}
    assert centres == {"front": [255, 0, 0], "wrist": [255, 0, 0], "side": [0, 255, 0]}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"quiet_from": 3}, "At step 10: The newest frame of the side camera is 0.5"),
        ({"quiet_from": 0}, "No frame has come from the side camera"),
        ({"command": lambda step: array(np.zeros(7))}, "not velocities or degrees"),
        ({"command": lambda step: array(np.zeros(6))}, "has 6 values"),
        ({"command": lambda step: joint_state({"fr3_joint1": 0})}, "does not command panda_joint1"),
        ({"command": lambda step: build("std_msgs/String", data="go")}, "has the type 'std_msgs/msg/String'"),
    ],
)
def test_a_bag_that_would_be_misread_is_refused_and_the_others_are_imported(
    tmp_path, import_bags, capsys, options, cause
):
    write_foreign_bag(tmp_path / "bags" / "bad", run_of(20, **options))
    write_foreign_bag(tmp_path / "bags" / "good", run_of(5))
    assert import_bags() == 1
    assert cause in capsys.readouterr().err
    assert [path.name[:4] for path in (tmp_path / "out").iterdir()] == ["good"]


def test_a_cut_bag_is_not_taken_for_a_short_episode(tmp_path):
    path = write_foreign_bag(tmp_path / "day", run_of(20), parts=2)
    cut(path / "day_1.mcap", 0.5)
    with pytest.raises(PavError, match=r"day_1\.mcap is cut short"):
        list(imported_episodes(path, TopicMap(task="place_cube")))


def topic_map(tmp_path, **changes):
    return load_settings(TopicMap, tmp_path / "map.yaml").model_copy(update=changes)


def test_runs_of_one_name_and_second_stay_apart_and_an_earlier_import_is_known(tmp_path, import_bags, capsys):
    for number, start in enumerate([2.1, 2.4, 2.8]):
        bag = write_foreign_bag(
            tmp_path / f"bags/run{number}/recording", run_of(5 + number, int(start * 1e9))
        )
    (record,) = imported_episodes(bag, topic_map(tmp_path))
    record.info = replace(record.info, episode_id="recording-19700101-000002")
    write_episode(tmp_path / "out", record)
    assert import_bags() == 0
    assert "Wrote 2 unlabelled episodes" in capsys.readouterr().out
    assert sorted(len(read_episode(path).steps) for path in (tmp_path / "out").iterdir()) == [5, 6, 7]
    with claim(tmp_path / "out"):
        assert import_bags() == 1
    assert f"in use by another run, process {os.getpid()}" in capsys.readouterr().err


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_a_bag_written_topic_by_topic_gives_the_same_episode(tmp_path, import_bags, storage):
    ordered = write_foreign_bag(tmp_path / "ordered" / "day", run_of(12))
    by_topic = sorted(run_of(12), key=lambda message: message.topic)
    write_foreign_bag(tmp_path / "bags" / "day", by_topic, storage=storage, parts=2)
    assert import_bags() == 0
    (written,) = (tmp_path / "out").iterdir()
    assert_same(read_episode(written, images=True), *imported_episodes(ordered, topic_map(tmp_path)))


def imported_lengths(tmp_path):
    return sorted(len(read_episode(path).steps) for path in (tmp_path / "out").iterdir())


@pytest.mark.parametrize("names", ["monday tuesday late", "run_0 run_1 run_2", "run_1 run_2 run_7"])
def test_loose_files_of_separate_recordings_are_separate_episodes(tmp_path, import_bags, names):
    (tmp_path / "map.yaml").write_text(MAP.replace("episode_gap: 2", ""))
    (tmp_path / "bags").mkdir()
    for number, name in enumerate(names.split()):
        bag = write_foreign_bag(tmp_path / name, run_of(5 + number, START + (number * 7 % 3) * 3600 * 10**9))
        next(bag.glob("*.mcap")).rename(tmp_path / "bags" / f"{name}.mcap")
    assert import_bags() == 0
    assert imported_lengths(tmp_path) == [5, 6, 7]


def test_the_parts_of_one_recording_stay_together_without_their_metadata(tmp_path, import_bags):
    (write_foreign_bag(tmp_path / "bags" / "day", run_of(20), parts=3) / "metadata.yaml").unlink()
    assert (import_bags(), imported_lengths(tmp_path)) == (0, [20])


def test_an_mcap_file_from_ros_1_is_read_and_a_bag_of_ros_1_is_named(tmp_path, import_bags, capsys):
    (tmp_path / "bags").mkdir()
    (tmp_path / "bags" / "old.bag").write_bytes(b"#ROSBAG V2.0\n")
    assert import_bags() == 1
    assert "is a bag of ROS 1. Convert it with `rosbags-convert --src" in capsys.readouterr().err
    with (tmp_path / "bags" / "old.mcap").open("wb") as file:
        writer, channels = Writer(file), {}
        writer.start("ros1")
        for topic, type_name, time, data in run_of(12):
            if topic not in channels:
                schema = writer.register_schema(type_name.replace("/msg/", "/"), "ros1msg", b"")
                channels[topic] = writer.register_channel(topic.removeprefix("/"), "ros1", schema)
            writer.add_message(channels[topic], time, bytes(TYPES.cdr_to_ros1(data, type_name)), time)
        writer.finish()
    assert import_bags() == 0
    record = read_episode(*(tmp_path / "out").iterdir(), images=True)
    (expected,) = imported_episodes(write_foreign_bag(tmp_path / "new", run_of(12)), topic_map(tmp_path))
    assert_same(replace(record, info=expected.info), expected)


def test_a_hole_in_the_recording_is_named_and_never_bridged(tmp_path, import_bags, caplog):
    sent = [message for message in run_of(45) if not 8 * TICK <= message.time - START < 38 * TICK]
    bag = write_foreign_bag(tmp_path / "day", sent)
    with pytest.raises(PavError, match=r"a hole of 2\.1 s after step 7, .* 0\.30 rad.*episode_gap: 1\.8"):
        list(imported_episodes(bag, topic_map(tmp_path, episode_gap=None)))
    split = imported_episodes(bag, topic_map(tmp_path, episode_gap=1.8))
    assert [len(record.steps) for record in split] == [8, 7]
    assert "nothing was recorded for 2.0 s" in caplog.text


def test_a_pause_in_which_the_arm_stands_is_no_hole(tmp_path, import_bags):
    late = START + 8 * TICK
    sent = [each._replace(time=each.time + 10**9 * (each.time >= late)) for each in run_of(12)]
    (record,) = imported_episodes(write_foreign_bag(tmp_path / "day", sent), topic_map(tmp_path))
    assert len(record.steps) == 12


def test_an_unknown_order_of_colours_is_asked_for(tmp_path, import_bags):
    frame = raw("/cam/red", 0, image([0, 0, 255], "8UC3"))
    sent = [frame._replace(time=each.time) if each.topic == frame.topic else each for each in run_of(5)]
    bag = write_foreign_bag(tmp_path / "day", sent)
    with pytest.raises(PavError, match=r"'8UC3', which does not say the order .*colour_order: bgr"):
        list(imported_episodes(bag, topic_map(tmp_path)))
    for order, colour in (("bgr", [255, 0, 0]), ("rgb", [0, 0, 255])):
        (record,) = imported_episodes(bag, topic_map(tmp_path, colour_order=order))
        assert list(record.boundaries[0].images["front"][112, 112]) == colour


@pytest.mark.parametrize("key", ["front_camera", "joint_states", "joint_commands"])
def test_a_mistyped_topic_is_answered_with_those_that_are_there(tmp_path, import_bags, key):
    bag, right = write_foreign_bag(tmp_path / "day", run_of(5)), getattr(topic_map(tmp_path), key)
    with pytest.raises(PavError, match=rf"nothing on /typo: .* unused topics are {right}\.$"):
        list(imported_episodes(bag, topic_map(tmp_path, **{key: "/typo"})))


def test_pictures_do_not_pile_up_in_memory(tmp_path, import_bags):
    bag = write_foreign_bag(tmp_path / "day", run_of(100, command=lambda step: array(pose(step))))
    topics = topic_map(tmp_path)
    tracemalloc.start()
    (written,) = import_bag(*sources_in(bag, topics.joint_states), topics, tmp_path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.7 * len(read_episode(written).boundaries) * 3 * 224 * 224 * 3


def first_joint(commands, **settings):
    gripper = ("/pav/gripper_target", START, build("std_msgs/Float64", data=0.0))
    received = [gripper, *(("/pav/joint_targets", START + time, message) for time, message in commands)]
    (actions,) = episode_actions(received, TopicMap(task="place_cube", **settings), PANDA)
    return [action.joints[0] for action in actions]


def test_commands_give_one_action_a_step_at_any_rate():
    ramp = 0.01 * np.arange(30)
    fast = [(ms * 10**6, array(pose(ms * 0.015))) for ms in range(1950)]
    np.testing.assert_allclose(first_joint(fast), ramp, atol=0.0051)
    paused = [(n * TICK + (n >= 10) * 10**9, array(pose(n))) for n in range(30)]
    np.testing.assert_allclose(first_joint(paused), ramp)
    chunks = [
        (
            n * TICK,
            trajectory(NAMES[::-1], {(k + 1) * TICK: pose(n + k)[::-1] for k in range(min(20, 30 - n))}),
        )
        for n in (0, 10, 20)
    ]
    np.testing.assert_allclose(first_joint(chunks), ramp, atol=1e-6)
    early = [
        (n * TICK, trajectory(NAMES, {0: pose(n - 2), 2 * TICK: pose(n)}, START + (n - 1) * TICK))
        for n in range(30)
    ]
    np.testing.assert_allclose(first_joint(early), ramp, atol=1e-6)


def test_the_seventh_joint_is_not_taken_for_the_gripper():
    topics = TopicMap(task="place_cube", joint_commands="/both", gripper_commands="/both")
    ((action,),) = episode_actions([("/both", START, array(np.append(HOME, 1)))], topics, PANDA)
    assert action.gripper == 1
    with pytest.raises(PavError, match="none for the gripper"):
        episode_actions([("/both", START, array(HOME))], topics, PANDA)


def test_a_wrong_rate_or_gripper_scale_or_an_endless_run_is_refused():
    slow = [(n * 10**8, array(pose(n))) for n in range(10)]
    with pytest.raises(PavError, match=r"come at 10\.0 Hz, not 15"):
        first_joint(slow)
    assert len(first_joint(slow, control_rate=10)) == 10
    with pytest.raises(PavError, match="far outside 1 to 2"):
        first_joint(slow, gripper_open=1, gripper_closed=2)
    with pytest.raises(PavError, match="more than 10000 steps"):
        first_joint([(0, trajectory(NAMES, {10**18: pose(0)}))])


def test_joint_states_with_more_names_than_positions_are_described(tmp_path, import_bags):
    state = joint_state(dict(zip(NAMES, HOME, strict=True)))
    state.name += ["panda_finger_joint1", "panda_finger_joint2"]
    sent = [
        raw(each.topic, each.time, state) if each.topic == "/joint_states" else each for each in run_of(5)
    ]
    with pytest.raises(PavError, match="9 names and 7 positions"):
        list(imported_episodes(write_foreign_bag(tmp_path / "day", sent), topic_map(tmp_path)))


def test_another_arm_is_imported_with_the_bags_urdf_and_its_own_cameras(tmp_path):
    robot = small_robot("so101")
    names, hand = [*robot.joint_names, robot.hand.joint], robot.hand
    sent = [raw("/arm/robot_description", START, build("std_msgs/String", data=URDFS["so101"].read_text()))]
    for step in range(12):
        time, joints = START + step * TICK, [0.01 * step, 0, 0, 0, 0, hand.closed if step > 5 else hand.open]
        sent += [
            raw("/arm/joint_states", time, joint_state(dict(zip(names, joints, strict=True)))),
            raw("/top", time, image([255, 0, 0])),
            raw("/named", time + 1, joint_state(dict(zip(names, joints, strict=True)))),
            raw("/bare", time + 1, array(np.array(joints))),
        ]
    bag = write_foreign_bag(tmp_path / "day", sent)

    def imported(commands):
        topics = {
            "joint_commands": commands,
            "gripper_commands": commands,
            "joint_states": "arm/joint_states",
        }
        return list(
            imported_episodes(
                bag, TopicMap(task="place_cube", robot="SO101", cameras={"top": "top"}, **topics)
            )
        )

    [record] = imported("/named")
    np.testing.assert_allclose(
        [step.target for step in record.steps], [[n / 100, 0, 0, 0, 0, n > 5] for n in range(12)]
    )
    assert (record.info.robot, list(record.boundaries[0].images)) == ("so101", ["top"])
    assert recorded_robot(record.info).joint_names == robot.joint_names
    with pytest.raises(PavError, match="do not say which end is open"):
        imported("/bare")
