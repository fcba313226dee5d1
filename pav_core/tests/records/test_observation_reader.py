"""Observations and success flags in the forms that users have, through each entry point."""

import logging
from collections import deque
from types import SimpleNamespace

import gymnasium
import numpy as np
import PIL.Image
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pav_core import ActionChunkBroker, Chooser, PavError
from pav_core.evaluation.envs.gym import GymEnv
from pav_core.records.observation_reader import ObservationReader, text_in
from pav_core.rollouts.bag import read_episode

PICTURE = np.random.default_rng(0).integers(256, size=(96, 96, 3), dtype=np.uint8)
OLDER = PICTURE[::-1]
GREY = PICTURE[:, :, 0]
JOINTS = np.array([0.1, 0.2])


def tensor(array, dtype=None):
    import torch

    return torch.tensor(array.copy(), dtype=dtype and getattr(torch, dtype))


def first(array):
    return np.moveaxis(array, -1, -3)


FORMS = {
    "plain": lambda: PICTURE,
    "stacked": lambda: np.stack([OLDER, OLDER, PICTURE]),
    "batched": lambda: PICTURE[None],
    "a deque": lambda: deque([OLDER, PICTURE]),
    "channels first": lambda: first(PICTURE),
    "0 to 1": lambda: PICTURE / 255,
    "-1 to 1": lambda: PICTURE / 127.5 - 1,
    "0 to 255": lambda: PICTURE.astype(np.float32),
    "int64": lambda: PICTURE.astype(int),
    "RGBA": lambda: np.dstack([PICTURE, np.full_like(GREY, 255)]),
    "RGBA first": lambda: first(np.dstack([PICTURE, np.full_like(GREY, 255)])),
    "PIL": lambda: PIL.Image.fromarray(PICTURE),
    "torch": lambda: tensor(PICTURE),
    "as in LeRobot": lambda: tensor(
        first(np.stack([OLDER, PICTURE]))[None] / 255, "float32"
    ).requires_grad_(),
}


class Scripted(gymnasium.Env):
    action_space = observation_space = gymnasium.spaces.Box(-1, 1, (2,))

    def __init__(self, observe=lambda resets: JOINTS, flag=False):
        self.observe, self.flag, self.resets = observe, flag, 0

    def reset(self, *, seed=None, options=None):
        self.resets += 1
        return self.observe(self.resets), {}

    def step(self, action):
        return self.observe(self.resets), 0.0, False, False, {"is_success": self.flag}


gymnasium.register("Scripted-v0", Scripted, max_episode_steps=5, disable_env_checker=True)


def gym(**arguments):
    return GymEnv("gym:Scripted-v0", arguments)


@pytest.mark.parametrize("form", FORMS)
def test_a_picture_in_any_form_is_the_same_camera_at_every_entry_point(form, tmp_path):
    raw = {"top": FORMS[form](), "joints": JOINTS}
    with Chooser("fixed:1", rollouts=tmp_path).episode() as episode:
        episode.prefix(np.zeros((1, 2)), state=raw)
    policy = SimpleNamespace(infer=lambda obs: {"actions": np.zeros((1, 2))})
    with ActionChunkBroker(policy, 1, rollouts=tmp_path) as broker:
        broker.infer(raw)
    recorded = [read_episode(one.bag, images=True).boundaries[0] for one in (episode, broker.episode)]
    for seen in (*recorded, gym(observe=lambda _: raw).observe("")):
        np.testing.assert_array_equal(seen.state, JOINTS)
        np.testing.assert_array_equal(seen.images["top"], PICTURE)


@pytest.mark.parametrize(
    "array", [GREY, GREY[:, :, None], GREY[None], np.stack([OLDER[:, :, 0]] * 3 + [GREY]), GREY / 100]
)
def test_a_grey_picture_or_a_depth_map_is_a_camera(array):
    state, pictures = ObservationReader().read({"top": array, "joints": JOINTS})
    np.testing.assert_array_equal(state, JOINTS)
    np.testing.assert_array_equal(pictures["top"], np.dstack([GREY] * 3))


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros((2, 2, 96, 96, 3), np.uint8), "not one camera's picture or history"),
        (np.zeros((96, 96, 6), np.uint8), "picture with 6 channels"),
        ((PICTURE / 255 - 0.45) / 0.22, "values from -2.05 to 2.5"),
        (np.full((96, 96, 3), np.nan), "values from nan"),
        (np.zeros(70_000), "70000 numbers"),
        ([{"joints": JOINTS}], "no array of numbers"),
        (np.array([0, np.nan]), "nan at index 1"),
    ],
)
def test_what_cannot_be_read_is_refused_at_the_first_step_by_its_key(array, message):
    with pytest.raises(PavError, match=message) as raised:
        ObservationReader().read({"top": array})
    assert "'top'" in str(raised.value)


@pytest.mark.parametrize("shape", [(1, 7), (16, 14), (1024, 3), (2, 1024, 3), (2, 21, 3), (4, 4)])
def test_histories_point_clouds_and_poses_are_state(shape):
    array = np.random.default_rng(0).random(shape)
    state, pictures = ObservationReader().read({"numbers": array})
    np.testing.assert_array_equal(state, array.ravel())
    assert not pictures


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.dictionaries(st.text("abc", min_size=1), st.lists(st.floats(-9, 9), min_size=1), min_size=1))
def test_the_state_is_in_the_order_of_the_sorted_keys_whatever_the_arrays_are(raw):
    reader, expected = ObservationReader(), [number for key in sorted(raw) for number in raw[key]]
    batched = {key: np.array([raw[key]]) for key in reversed(raw)}
    assert reader.read(raw)[0].tolist() == reader.read(batched)[0].tolist() == expected


def test_torch_chunks_states_contexts_and_labels_are_read_as_they_are(tmp_path):
    chunk = np.full((1, 4, 2), 0.1)
    with Chooser("fixed:2", rollouts=tmp_path).episode() as episode:
        inputs = {"state": tensor(np.ones((1, 3)), "bfloat16"), "context": [tensor(JOINTS)]}
        assert [action.tolist() for action in episode.prefix(tensor(chunk), **inputs)] == [[0.1, 0.1]] * 2
        episode.label(tensor(np.array([True])))
    record = read_episode(episode.bag)
    assert (record.outcome, record.decisions[0].state.tolist()) == ("success", [1, 1, 1])


def test_a_picture_or_a_part_of_it_that_is_still_in_use_is_never_overwritten():
    reader = ObservationReader()
    kept = [reader.read(np.full((3, 8, 8), level, np.uint8))[1]["pixels"][2:][::2] for level in range(9)]
    assert [np.unique(part).tolist() for part in kept] == [[level] for level in range(9)]


@pytest.mark.parametrize(
    ("key", "is_state"),
    [
        *[
            (key, False)
            for key in ("timeStamp", "time_stamp_ms", "header/stamp/sec", "top.stamp", "stamp_ns")
        ],
        *[(key, True) for key in ("stamp_pose", "stamp_size", "stamped", "time_left")],
    ],
)
def test_a_time_stamp_is_left_out_and_a_rubber_stamp_is_not(key, is_state):
    assert ObservationReader().read({"a": 1, key: 2})[0].tolist() == [1, 2][: 1 + is_state]


def test_one_line_says_what_was_read(caplog):
    raw = {
        "arm": {"joints": JOINTS, "gripper": 1},
        "top": np.stack([PICTURE[:48]] * 2) / 255,
        "timestamp": 12.5,
        "t": 1.8e9,
        "mask": None,
        "debug": {"plan": object()},
        "prompt": np.array(["fold it"]),
    }
    chooser = Chooser("fixed:1", ignore="debug")
    for _ in range(2):
        with chooser.episode() as episode:
            episode.prefix(np.zeros((1, 2)), state=raw)
    assert [(record.levelno, record.message) for record in caplog.records] == [
        (
            logging.WARNING,
            "PAV reads a state of 3 numbers from arm/gripper (1), arm/joints (2). Cameras: top (96x48, the "
            "last of 2 frames, values 0 to 1). Left out: debug/plan, mask, t, timestamp.",
        )
    ]
    assert text_in(raw) == "fold it"
    with pytest.raises(PavError, match=r"no 'depht' to ignore. Choose from \['depth'\]"):
        ObservationReader(ignore=["depht"]).read({"depth": GREY})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"a": JOINTS[:1], "b": np.zeros(3)}, r"'a' went from shape \(2,\) to \(\), 'b' went from"),
        ({"b": None}, r"'b' went from shape \(2,\) to None"),
        ({"c": 1}, "'c' is new"),
        ({"top": PICTURE[:48] / 255}, r"'top' went from shape \(96, 96, 3\) to \(48, 96, 3\)"),
        ({"top": PICTURE * 1.0}, "'top' has values from 0 to 255, though it began within 0 to 1"),
    ],
)
def test_a_later_change_is_named(change, message):
    reader, raw = ObservationReader(), {"a": JOINTS, "b": JOINTS, "top": PICTURE / 255}
    reader.read(raw)
    with pytest.raises(PavError, match=message):
        reader.read(raw | change)


@pytest.mark.parametrize("earlier", [np.zeros(PICTURE.shape), PICTURE])
def test_a_black_or_uint8_first_picture_fixes_no_range(earlier):
    reader = ObservationReader()
    reader.read(earlier)
    np.testing.assert_array_equal(reader.read(PICTURE * 1.0)[1]["pixels"], PICTURE)


@pytest.mark.parametrize(
    ("flag", "outcome"),
    [({"task": False}, False), ({"task": np.True_, "grasp": False}, True), (0.0, False), ([1], True)],
)
def test_a_success_flag_is_read_as_it_is_meant(flag, outcome):
    (env := gym(flag=flag)).act(JOINTS)
    assert env.succeeded() is outcome


@pytest.mark.parametrize("flag", ["False", None, np.nan, 0.4, -1, [], [True, False], {"grasp": False}])
def test_a_flag_that_is_no_truth_value_is_refused(flag):
    with pytest.raises(PavError, match=r'info\["is_success"\] of gym:Scripted-v0 is'):
        gym(flag=flag).act(JOINTS)
    with Chooser("fixed:1").episode() as episode, pytest.raises(PavError, match="The label is"):
        episode.label(flag)


@pytest.mark.parametrize(
    ("observe", "differs"),
    [
        (lambda resets: {"joints": JOINTS + resets}, "its state differs"),
        (lambda resets: {"joints": JOINTS, "top": np.roll(PICTURE, resets, 0)}, "its picture 'top' differs"),
        (lambda resets: {"joints": JOINTS, "goal": f"cube {resets // 3}"}, "its instruction differs"),
        (lambda resets: {"joints": JOINTS, "top": PICTURE ^ resets % 2}, None),
    ],
)
def test_an_environment_that_ignores_its_seed_is_named(observe, differs, caplog):
    gym(observe=observe)
    assert differs in caplog.text if differs else "do not pair up" not in caplog.text
