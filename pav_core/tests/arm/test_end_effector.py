"""End-effector actions become joint targets, under the same checks as any others."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from live_world import World
from scipy.spatial.transform import Rotation

from pav_core.arm.motion.safety import Safety, SafetyLimits
from pav_core.arm.robot.franka import FR3, HOME, PANDA
from pav_core.arm.robot.kinematics import TO_FINGERTIPS, TO_FLANGE, fingertip_position
from pav_core.policies.end_effector import EndEffector
from pav_core.policies.profile import Profile
from pav_core.records.errors import ErrorCode, UnsafeMotion

ROTATIONS = ["axis_angle", "euler_xyz", "quaternion_xyzw", "quaternion_wxyz", "rotation_6d"]
STATED = {"point": "fingertips", "rotation": "axis_angle", "relative_to": "base"}


def run(space, row, steps=10, safety=None, **settings):
    """An episode in which the policy gives `row` for each step."""
    settings["end_effector"] = STATED | settings.get("end_effector", {})
    profile = Profile(action_space=f"end_effector_{space}", **settings)
    chunk = np.tile([*row, 0.0], (steps, 1))
    return (
        World()
        .begin(lambda state: profile.targets(chunk, state, PANDA), steps, safety, max_steps=steps)
        .run()
    )


def test_at_home_the_hand_points_down_and_the_flange_is_turned_from_it():
    expected = [[1, 0, 0, 0.3069], [0, -1, 0, 0], [0, 0, -1, 0.4869], [0, 0, 0, 1]]
    assert TO_FINGERTIPS.pose(HOME) == pytest.approx(np.array(expected), abs=2e-4)
    assert EndEffector().pose(PANDA, HOME)[3:] == pytest.approx([np.pi, 0, 0])
    assert EndEffector(point="flange", rotation="quaternion_xyzw").pose(PANDA, HOME) == pytest.approx(
        [0.3069, 0, 0.5903, 0.9239, -0.3827, 0, 0], abs=2e-4
    )


@settings(derandomize=True, max_examples=25, deadline=None)
@given(
    seed=st.integers(0, 2**32),
    rotation=st.sampled_from(ROTATIONS),
    point=st.sampled_from(["fingertips", "flange"]),
)
def test_the_poses_of_a_joint_path_give_a_smooth_path_through_the_same_poses(seed, rotation, point):
    rng, writing = np.random.default_rng(seed), EndEffector(point=point, rotation=rotation)
    start = HOME + rng.uniform(-0.3, 0.3, 7)
    path = start + np.arange(1, 26)[:, None] * rng.uniform(-0.015, 0.015, 7)
    solved = writing.joint_targets(
        PANDA, np.array([writing.pose(PANDA, joints) for joints in path]), "poses", start
    )
    assert TO_FLANGE.pose(solved) == pytest.approx(TO_FLANGE.pose(path), abs=1e-4)
    assert np.abs(np.diff(solved, axis=0, prepend=start[None])).max() < 0.04
    Safety(FR3).check_chunk(np.column_stack([solved, np.zeros(25)]), np.append(start, 0))


@pytest.mark.parametrize(
    ("space", "settings", "shift", "turn"),
    [
        ("deltas", {}, [0, 0.05, -0.1], 0.2),
        ("offsets", {}, [0, 0.005, -0.01], 0.02),
        ("deltas", {"action_scale": 0.5, "end_effector": {"rotation_scale": 2}}, [0, 0.025, -0.05], 0.4),
        ("offsets", {"end_effector": {"relative_to": "hand"}}, [0, -0.005, 0.01], -0.02),
    ],
)
def test_changes_of_pose_move_the_hand_by_that_much(space, settings, shift, turn):
    world = run(space, [0, 0.005, -0.01, 0, 0, 0.02], **settings)
    start, end = TO_FINGERTIPS.pose(np.stack([HOME, world.reference(world.now)]))
    assert end[:3, 3] - start[:3, 3] == pytest.approx(shift, abs=1e-3)
    assert Rotation.from_matrix(end[:3, :3] @ start[:3, :3].T).as_rotvec() == pytest.approx(
        [0, 0, turn], abs=2e-3
    )


def test_a_joint_near_its_limit_leaves_the_work_to_the_others():
    start = np.append(HOME[:6], PANDA.upper[6] - 0.1)
    solved = EndEffector().joint_targets(PANDA, np.tile([0, 0, 0, 0, 0, -0.01], (10, 1)), "deltas", start)
    assert solved[-1, 6] - start[6] < 0.08
    assert fingertip_position(solved[-1]) == pytest.approx(fingertip_position(start), abs=1e-4)


@pytest.mark.parametrize(
    ("space", "row", "settings", "code", "words"),
    [
        ("poses", [1.5, 0, 0.4, np.pi, 0, 0], {}, "UNREACHABLE_POSE", r"step 0 .* \(1.500, 0.000, 0.400\) m"),
        ("deltas", [0.02, 0, 0, 0, 0, 0], {}, "UNREACHABLE_POSE", r"pose at step 2\d "),
        ("poses", [0.5, 0.3, 0.2, np.pi, 0, 0], {}, "UNSAFE_CHUNK", "from the measured pose"),
        ("deltas", [0, 0, -0.004, 0, 0, 0], {}, "OUTSIDE_WORKSPACE", "table_height"),
        ("deltas", [0, np.nan, 0, 0, 0, 0], {}, "UNSAFE_CHUNK", "nan at step 0, column 1"),
        ("deltas", [0] * 7, {"end_effector": {"rotation": "quaternion_xyzw"}}, "UNSAFE_CHUNK", "length 0.00"),
    ],
)
def test_a_pose_that_must_not_be_taken_stops_the_arm(space, row, settings, code, words):
    safety = Safety(PANDA, SafetyLimits(workspace={"table_height": 0.4}))
    with pytest.raises(UnsafeMotion, match=words) as raised:
        run(space, row, 40, safety, **settings)
    assert raised.value.code == ErrorCode[code]
