"""Bags with only cameras, joints and commands."""

import cv2
import numpy as np
import pytest
from foreign_bags import START, array, build, header, image, joint_state, raw, trajectory, write_foreign_bag
from rollout_samples import cut, digests

from pav_core.cli.main import main
from pav_core.records.errors import PavError
from pav_core.robot.franka import HOME, PANDA
from pav_core.rollouts.bag import read_episode
from pav_core.rollouts.commands import episode_actions
from pav_core.rollouts.importing import imported_episodes
from pav_core.rollouts.topic_map import TopicMap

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


def first_joint(commands, **settings):
    gripper = ("/pav/gripper_target", START, build("std_msgs/Float64", data=0.0))
    received = [gripper, *(("/pav/joint_targets", START + time, message) for time, message in commands)]
    (actions,) = episode_actions(received, TopicMap(task="place_cube", **settings))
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
    ((action,),) = episode_actions([("/both", START, array(np.append(HOME, 1)))], topics)
    assert action.gripper == 1
    with pytest.raises(PavError, match="none for the gripper"):
        episode_actions([("/both", START, array(HOME))], topics)


def test_a_wrong_rate_or_gripper_scale_or_an_endless_run_is_refused():
    slow = [(n * 10**8, array(pose(n))) for n in range(10)]
    with pytest.raises(PavError, match=r"come at 10\.0 Hz, not 15"):
        first_joint(slow)
    assert len(first_joint(slow, control_rate=10)) == 10
    with pytest.raises(PavError, match="far outside 1 to 2"):
        first_joint(slow, gripper_open=1, gripper_closed=2)
    with pytest.raises(PavError, match="more than 10000 steps"):
        first_joint([(0, trajectory(NAMES, {10**18: pose(0)}))])
