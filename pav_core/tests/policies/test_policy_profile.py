import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from policy_samples import observation

from pav_core.policies.profile import SHIPPED_PROFILES, Profile, load_profile
from pav_core.records.errors import PavError

VERSION_1 = """\
version: 1
cameras:
  front: cam/top
  wrist: cam/hand
image_group: null
channels_first: false
state_key: joints
gripper_key: hand
prompt_key: task
actions_key: action
action_space: joint_velocities
action_scale: 2
action_rate: 10
gripper_open: 1
gripper_closed: 0
deadlines:
  connect: 2
  first_reply: 60
  reply: 3
"""
SEEN = observation()


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "rig.yaml").write_bytes(text.encode(encoding))
        return load_profile(tmp_path / "rig.yaml")

    return load


def test_a_version_1_file_keeps_its_meaning(load):
    profile = load(VERSION_1)
    request = profile.request(SEEN)
    assert sorted(request) == ["cam/hand", "cam/top", "hand", "joints", "task"]
    np.testing.assert_array_equal(request["cam/hand"], SEEN.images["wrist"])
    assert (request["joints"].tolist(), request["hand"].tolist()) == (SEEN.state[:7].tolist(), [0.75])
    np.testing.assert_allclose(
        profile.targets(np.ones((2, 8)), np.zeros(8)), [[0.2] * 7 + [0], [0.4] * 7 + [0]]
    )
    assert profile.action_description == "joint_velocities (2 rad/s)"
    assert SEEN.state[7] == 0.25, "the observation must stay as it was"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (VERSION_1.replace("\n", "\r\n"), "utf-8-sig"),
        (VERSION_1, "utf-16"),
        (VERSION_1.replace("action_space: joint_velocities", "Action-Space: Joint Velocities"), "utf-8"),
        (VERSION_1.replace("front:", "Front:").replace("version: 1\n", "# My rig\n\n---\n"), "utf-8"),
        (VERSION_1.replace("action_scale: 2", "action_scale: '2.0'").replace("false", "no"), "utf-8"),
    ],
    ids=["BOM and CRLF", "UTF-16", "spelling", "case, comment and no version", "quotes and no"],
)
def test_a_file_as_users_type_it_reads_like_a_clean_one(load, text, encoding):
    assert load(text, encoding) == load(VERSION_1)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("# nothing yet", "is empty"),
        ("version: 2\nnew_key: 1", "version 2 profile.*Upgrade PAV"),
        ("action_space: end_effector", "action_space: Input should be 'joint_positions', .*'end_effector'"),
        ("griper_open: 1", "nearest: 'gripper_open'"),
        ("gripper_open: 1", "gripper_open and gripper_closed are both 1"),
        ("gripper_open: 0,08", "gripper_open: .*'0,08'"),
        ("cameras: {}", "names no camera"),
        ("cameras: {front: image, side: image}", "'image' is used twice"),
        ("prompt_key: pav", "'pav' is used twice"),
        ("action_scale: 0.0175", "action_scale does not apply to joint_positions"),
        ("{action_space: native, gripper_open: -1}", "do not apply to native"),
        ("action_limit: 1", "action_limit does not apply to joint_positions"),
        ("cameras: {front: a, Front: b}", "'front' is given twice"),
        ("end_effector: {point: flange}", "neither action_space nor state_space holds poses"),
        ("deadlines: {reply: 0}", "deadlines.reply: Input should be greater than 0"),
    ],
)
def test_a_wrong_file_is_refused_with_the_cause(load, text, named):
    with pytest.raises(PavError, match=named):
        load(text)


def test_an_unknown_name_lists_the_shipped_profiles():
    with pytest.raises(PavError, match="default, droid, droid_joint_positions, libero, robotwin"):
        load_profile("franka")


def test_shipped_profiles_differ_and_the_default_file_is_the_default():
    assert len({load_profile(name.upper()).digest for name in SHIPPED_PROFILES}) == len(SHIPPED_PROFILES)
    assert load_profile("default") == Profile()


@pytest.mark.parametrize(
    ("space", "joint"),
    [
        ("joint_positions", [0.3, 0.6, -0.3]),
        ("joint_offsets", [1.3, 1.6, 0.7]),
        ("joint_deltas", [1.3, 1.9, 1.6]),
        ("joint_velocities", [1.02, 1.06, 1.04]),
    ],
)
def test_each_action_space_becomes_absolute_targets_and_the_gripper_stays_absolute(space, joint):
    chunk = np.repeat([[0.3], [0.6], [-0.3]], 8, axis=1)
    targets = Profile(action_space=space).targets(chunk, np.ones(8))
    np.testing.assert_allclose(targets, np.column_stack([joint] * 7 + [chunk[:, 7]]))


def test_robotwins_pictures_are_nested_with_channels_first_and_its_actions_pass_through():
    profile, chunk = load_profile("robotwin"), np.arange(28.0).reshape(2, 14)
    request = profile.request(replace(SEEN, state=chunk[0]))
    np.testing.assert_array_equal(request["images"]["cam_high"][2], SEEN.images["front"][:, :, 2])
    np.testing.assert_array_equal(request["state"], chunk[0])
    np.testing.assert_array_equal(profile.targets(chunk, chunk[1]), chunk)


def test_a_camera_that_the_observation_lacks_is_named():
    two_cameras = replace(SEEN, images={name: SEEN.images[name] for name in ("front", "wrist")})
    assert len(load_profile("droid").request(two_cameras)) == 5
    with pytest.raises(PavError, match="uses the side camera"):
        Profile().request(two_cameras)


def test_droids_velocities_are_clipped_and_its_verifiers_still_fit():
    droid, chunk = load_profile("droid"), np.array([[3, -3, 0.5, np.inf, 0, 0, 0, 1]])
    np.testing.assert_allclose(droid.targets(chunk, np.zeros(8)) * 15, [[1, -1, 0.5, np.inf, 0, 0, 0, 15]])
    assert droid.digest == "c247a3b3"


@settings(max_examples=30, derandomize=True, deadline=None)
@given(
    st.sampled_from(["joint_offsets", "joint_deltas", "joint_velocities"]),
    st.integers(1, 9),
    st.floats(0.1, 10),
)
def test_targets_turn_back_into_the_policys_chunk_for_an_arm_of_any_size(space, joints, scale):
    profile = Profile(action_space=space, action_scale=scale, gripper_open=0.08, gripper_closed=0)
    state, *chunk = np.random.default_rng(joints).normal(size=(6, joints + 1))
    np.testing.assert_allclose(profile.own_chunk(profile.targets(np.array(chunk), state), state), chunk)


def test_another_environments_cameras_keep_their_names_and_may_be_absent(load):
    seen = replace(SEEN, images={"Pixels/Top": SEEN.images["front"]})
    named = load("{action_space: native, cameras: {Pixels/Top: image}}")
    assert sorted(named.request(seen)) == ["image", "observation/state", "prompt"]
    assert sorted(load("{action_space: native, cameras: {}}").request(seen)) == [
        "observation/state",
        "prompt",
    ]


def test_only_a_rate_that_is_given_or_needed_counts_as_stated(load):
    texts = "prompt_key: task", "action_rate: 15", "action_space: joint_velocities"
    assert [load(text).stated_rate for text in texts] == [0, 15, 15]


def test_an_arm_without_a_hand_shows_its_policy_no_gripper():
    arm = SimpleNamespace(has_hand=False, columns=["pan", "lift"])
    profile, state = Profile(action_space="joint_offsets", gripper_key="hand"), np.array([1.0, 2.0, 0.0])
    request = profile.request(replace(SEEN, state=state, arm=arm))
    assert (request["observation/state"].tolist(), "hand" in request) == ([1, 2], False)
    targets = profile.targets(np.array([[0.5, -0.5]]), state, arm)
    assert (targets.tolist(), profile.own_chunk(targets, state, arm).tolist()) == (
        [[1.5, 1.5, 0]],
        [[0.5, -0.5]],
    )
    with pytest.raises(PavError, match=r"\(1, 3\), not \(steps, 2\): pan, lift"):
        profile.targets(np.zeros((1, 3)), state, arm)


@pytest.mark.parametrize(
    ("text", "line", "digest"),
    [
        (
            "action_space: end_effector_poses\nend_effector: {rotation: rotation_6d}",
            "{point: fingertips, rotation: rotation_6d, matrix_part: columns}",
            "84b42311",
        ),
        (
            "action_space: end_effector_deltas\nend_effector: {point: flange, rotation: euler_xyz}",
            "{point: flange, rotation: euler_xyz, euler_axes: fixed, relative_to: base}",
            "6f3dd7e4",
        ),
        (
            "state_space: end_effector_pose",
            "{point: fingertips, rotation: axis_angle, sign: x_positive}",
            "bfd2341b",
        ),
    ],
)
def test_an_ambiguous_profile_is_refused_with_the_line_that_keeps_its_fingerprint(load, text, line, digest):
    with pytest.raises(PavError, match=re.escape(f"`end_effector: {line}`")):
        load(f"version: 1\n{text}")
    assert load(f"version: 1\n{text.splitlines()[0]}\nend_effector: {line}").digest == digest
