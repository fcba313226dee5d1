"""What is refused before the arm moves."""

import numpy as np
import pytest
from live_world import World, rising

from pav_core.arm.motion.safety import Safety, SafetyLimits
from pav_core.arm.robot.franka import FR3, HOME, PANDA
from pav_core.arm.robot.kinematics import fingertip_position
from pav_core.records.episode import Decision, ExecutedStep
from pav_core.records.errors import PavError, UnsafeMotion
from pav_core.records.settings import parse_settings

STATE = np.append(HOME, 0)


def changed(step, column, value):
    chunk = rising(STATE)
    chunk[step, column] = value
    return chunk


@pytest.mark.parametrize(
    ("chunk", "words"),
    [
        (changed(30, 2, np.nan), r"nan at step 30, column 2 \(panda_joint3\)"),
        (changed(30, 2, np.inf), r"inf at step 30, column 2"),
        (changed(0, 0, -np.inf), r"-inf at step 0, column 0"),
        (changed(49, 7, np.nan), r"nan at step 49, column 7 \(gripper\)"),
        (np.random.default_rng(0).normal(size=(50, 8)), r"panda_joint4.*range -3.0718 to -0.0698.*scaling"),
        (np.tile(np.degrees(STATE), (50, 1)), r"-45 at step 0.*panda_joint2.*-1.7628 to 1.7628.*scaling"),
        (np.tile([0.15, 0, 0, 0, 0, 0, 0, 0], (15, 1)), "panda_joint4.*action space"),
        (changed(0, 4, 0.4), r"panda_joint5\), 0.40 rad from the measured pose \(at most 0.35\)"),
        (changed(20, 4, 0.4), r"step 20.*0.40 rad from the target before it"),
        (changed(3, 7, -1), r"-1 at step 3.*gripper.*0 to 1"),
        (changed(3, 7, 255), r"255 at step 3.*gripper.*0 to 1"),
        (rising(STATE)[:, :7], r"shape \(50, 7\)"),
        (rising(STATE)[None], r"shape \(1, 50, 8\)"),
        (rising(STATE)[:0], r"shape \(0, 8\)"),
        (STATE, r"shape \(8,\)"),
        (rising(STATE, 0, 501), r"1 to 500"),
    ],
)
def test_a_plainly_wrong_chunk_is_refused_before_any_motion(chunk, words):
    world = World().begin(lambda _: chunk, horizon=5)
    with pytest.raises(UnsafeMotion, match=words):
        world.run()
    assert not world.sent
    assert not world.grips


def test_a_slight_excess_is_held_just_inside_the_limit():
    start = np.append(PANDA.upper[0] - 0.1, HOME[1:])
    world = World(start=start).begin(lambda state: rising(state, 0.01, 15), 15, max_steps=15).run()
    furthest = max(stamped.trajectory.positions[:, 0].max() for _, stamped in world.sent)
    assert furthest == pytest.approx(2.8973 - 0.02)


@pytest.mark.parametrize(("horizon", "executed"), [(5, 5), (50, 49)])
def test_a_chunk_that_passes_a_limit_late_runs_up_to_there(horizon, executed):
    start = np.append(PANDA.upper[0] - 0.92, HOME[1:])  # The last target lies 0.06 rad past the limit.
    world = World(start=start).begin(lambda state: rising(state, 0.02), horizon, max_steps=executed).run()
    assert [decision.choice.horizon for decision in world.of(Decision)] == [executed]
    assert len(world.of(ExecutedStep)) == executed


def test_a_chunk_that_passes_a_limit_in_its_first_block_is_refused():
    state = np.append(PANDA.upper[0] - 0.025, STATE[1:])
    assert Safety(PANDA).check_chunk(rising(state, 0.02), state, 4) == 4
    with pytest.raises(UnsafeMotion, match="step 4"):
        Safety(PANDA).check_chunk(rising(state, 0.02), state, 5)


def test_each_arm_has_its_own_limits():
    state = STATE.copy()
    state[5] = 0.3
    Safety(PANDA).check_chunk(rising(state), state)
    with pytest.raises(UnsafeMotion, match="fr3_joint6"):
        Safety(FR3).check_chunk(rising(state), state)


def test_the_home_pose_has_the_fingertips_where_franka_says():
    assert fingertip_position(HOME) == pytest.approx([0.3069, 0, 0.4869], abs=2e-4)


def test_a_chunk_ends_before_it_comes_within_a_millimetre_of_the_table():
    chunk = np.tile(STATE, (50, 1))
    chunk[:, 1] += 0.02 * np.arange(50)
    heights = fingertip_position(chunk[:, :7])[:, 2]

    def safe_steps(table):
        return Safety(PANDA, SafetyLimits(workspace={"table_height": table})).check_chunk(chunk, STATE, 5)

    assert safe_steps(heights[-1] - 0.0011) == 50
    assert safe_steps(heights[30] - 0.0009) == 30
    with pytest.raises(UnsafeMotion, match="past table_height"):
        safe_steps(heights[4])


def test_an_arm_that_sags_out_of_the_workspace_stops_the_episode():
    safety = Safety(PANDA, SafetyLimits(workspace={"table_height": 0.48}))
    world = World().begin(horizon=50, safety=safety).run(5)
    world.reference = lambda time: HOME + np.array([0, 0.05, 0, 0, 0, 0, 0])
    with pytest.raises(UnsafeMotion, match="measured outside the workspace"):
        world.run()


@pytest.mark.parametrize(
    ("box", "words"),
    [({"x_min": 0.5, "x_max": 0.2}, "no x lies between"), ({"table_height": 20}, "from -2 to 2 m")],
)
def test_an_empty_box_or_one_in_millimetres_is_refused(box, words):
    with pytest.raises(PavError, match=words):
        parse_settings(SafetyLimits, {"workspace": box}, "test")
