"""A chunk that is too fast keeps its path, and the hand acts where the chunk has it act."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from live_world import INFO, Horizon, IdealEnv, Scripted, World

from pav_core.arm.motion.margins import without_margins
from pav_core.arm.motion.prefix import Prefix
from pav_core.arm.motion.safety import Safety
from pav_core.arm.motion.spline import Motion
from pav_core.arm.robot.franka import FR3, HOME, PANDA
from pav_core.arm.robot.kinematics import fingertip_position
from pav_core.evaluation.lockstep import run_episode
from pav_core.records.episode import Boundary, ExecutedStep


def dash_and_close(stride, steps, start=HOME):
    """The arm moves by `stride`, (7,), for `steps`, where the hand closes; then it turns back at once."""
    ahead = steps - np.abs(np.arange(steps + 4) - steps)
    return np.column_stack([start + ahead[:, None] * stride, np.arange(steps + 4) >= steps])


def run(chunk, scale, robot=PANDA):
    """The world, and m between the fingertips and their planned place when the hand is told to close."""
    world, closed_at = World(robot, chunk[0, :7]), []
    world.grip = lambda closed: closed and closed_at.append(world.now)
    world.begin(lambda _: chunk, len(chunk), Safety(robot, speed_scale=scale), max_steps=len(chunk)).run()
    tips = fingertip_position(np.stack([world.reference(closed_at[0]), chunk[chunk[:, 7].argmax(), :7]]))
    return world, np.linalg.norm(tips[0] - tips[1])


@pytest.mark.parametrize("scale", [1, 0.25])
def test_a_chunk_past_the_speed_cap_takes_the_same_path_more_slowly(scale):
    world, miss = run(dash_and_close(np.array([0.03, 2 / 15, 0, 0, 0, 0, 0]), 8), scale)
    path = np.array([world.reference(sent) for sent, _ in world.sent]) - HOME
    assert miss < 0.005
    aside, turn = np.abs(path[:, 0] - path[:, 1] * 0.03 * 15 / 2), path[:, 1].argmax()
    assert aside[:turn].max() < 0.002
    # The hand acts between two ticks of the plan, so the faster joint sets off up to a tick late.
    assert aside[turn:].max() < 0.008
    assert path[:, 1].max() == pytest.approx(16 / 15, abs=0.002)
    assert [step.step for step in world.of(ExecutedStep)] == list(range(12))


@settings(derandomize=True, max_examples=20, deadline=None)
@given(
    seed=st.integers(0, 2**32),
    scale=st.sampled_from([1, 1, 0.7, 0.3, 0.1]),
    top=st.sampled_from([0.02, 0.08, 0.2]),
    robot=st.sampled_from([PANDA, FR3]),
)
def test_the_hand_closes_within_5_mm_of_its_place_at_any_speed(seed, scale, top, robot):
    assert run(dash_and_close(np.random.default_rng(seed).uniform(-top, top, 7), 3), scale, robot)[1] < 0.005


def test_a_place_at_the_limits_which_an_fr3_cannot_quite_reach_does_not_stall_the_episode():
    stride = np.full(7, -0.02)
    world, miss = run(dash_and_close(stride, 5, FR3.lower - 5 * stride + 1e-9), 1, FR3)
    assert len(world.of(ExecutedStep)) == 9
    assert miss < 0.015  # Each joint is held 0.02 rad inside its limit.


def test_slowed_ticks_are_no_boundaries_and_lock_step_takes_the_same_ones():
    chunk = dash_and_close(np.array([0, 0.15, 0, 0, 0, 0, 0]), 5)
    world, _ = run(chunk, 1, without_margins(PANDA))
    info = replace(INFO, max_steps=len(chunk))
    record = run_episode(IdealEnv(), Scripted(lambda _: chunk), Horizon(50), info, images=True)
    assert np.array_equal([s.target for s in world.of(ExecutedStep)], [s.target for s in record.steps])
    assert [boundary.step for boundary in world.of(Boundary)] == list(record.boundaries) == [0, 5, 9]
    assert record.boundaries[5].state[1] <= chunk[4, 1]


def test_a_chunk_within_the_cap_takes_a_tick_for_each_action():
    chunk = dash_and_close(np.full(7, 0.08), 5)
    assert np.array_equal(Prefix(chunk, HOME, 1, Motion(PANDA, HOME, 1 / 15).pace).targets, chunk[:, :7])
