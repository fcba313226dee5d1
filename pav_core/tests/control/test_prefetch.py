"""Asking for the next chunk early, live and in lock-step."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from live_world import INFO, Horizon, IdealEnv, Scripted, World, rising

from benchmarks.anchored.prefetch import measure
from pav_core.arm.robot.franka import HOME
from pav_core.control.prefetch import Prefetch
from pav_core.control.results import EpisodeResult
from pav_core.control.selectors.base import Selector
from pav_core.evaluation.lockstep import run_episode
from pav_core.evaluation.statistics import summarise
from pav_core.records.episode import Boundary, Decision, ExecutedStep
from pav_core.records.proposal import Choice
from pav_core.records.seeds import TUNING

EARLY = Prefetch(lead=0.2)


class Verifying(Selector):
    """Chooses the given horizons in turn, and the last one for ever."""

    def __init__(self, *horizons):
        self.horizons = list(horizons)

    def select(self, proposal, state):
        return Choice(
            self.horizons.pop(0) if len(self.horizons) > 1 else self.horizons[0], scores=np.ones(10)
        )


def in_turn(*chunks):
    remaining = iter(chunks)
    return lambda state: next(remaining)


def lock_step(selector, script=rising, *, steps=60, latency=0.2, prefetch=EARLY):
    info = replace(INFO, max_steps=steps)
    return run_episode(
        IdealEnv(), Scripted(script), selector, info, images=True, latency=latency, prefetch=prefetch
    )


def waits(steps):
    return {step.step: step.waited_ticks for step in steps if step.waited_ticks}


def test_latency_alone_makes_every_query_wait():
    assert waits(lock_step(Horizon(20), prefetch=Prefetch()).steps) == {0: 4, 20: 4, 40: 4}


def test_prefetch_waits_only_for_the_first_chunk_and_asks_for_none_that_it_cannot_use():
    record = lock_step(Horizon(20))
    assert waits(record.steps) == {0: 4}
    assert [decision.step for decision in record.decisions] == [0, 16, 32, 48]


def test_a_trailing_arm_keeps_moving_forward_across_the_joins():
    world = World(lag=2, delays=[0.21]).begin(horizon=20, prefetch=EARLY, max_steps=100).run()
    strides = np.diff([step.target[0] for step in world.of(ExecutedStep)])
    assert 0 < strides.min() < strides.max() <= 0.0101


def test_the_chunk_takes_over_at_the_action_that_is_due():
    first = rising(np.append(HOME, 0))
    second = first + np.array([0.16, 0.06, 0, 0, 0, 0, 0, 0])
    record = lock_step(Horizon(20), in_turn(first, second), steps=36)
    targets = np.array([step.target for step in record.steps])
    assert targets[:, 0] == pytest.approx(0.01 * np.arange(36))
    assert targets[19:27, 1] - HOME[1] == pytest.approx([0, 0.01, 0.02, 0.03, 0.04, 0.05, 0.06, 0.06])


def test_where_the_verifier_expects_trouble_the_arm_waits_for_a_fresh_look():
    record = lock_step(Verifying(20, 5, 5, 50))
    assert [decision.step for decision in record.decisions] == [0, 16, 21, 26]
    assert waits(record.steps) == {0: 4, 21: 4, 26: 4}
    never = Prefetch(lead=0.2, fresh_look_horizon=0)
    assert waits(lock_step(Verifying(20, 5, 5, 50), prefetch=never).steps) == {0: 4}


def test_with_an_overlap_the_arm_slows_down_for_each_reply_and_never_waits():
    class Traced(IdealEnv):
        def follow(self, trajectory, gripper):
            super().follow(trajectory, gripper)
            path.append(self.joints[0])

    path, slowing = [], Prefetch(lead=0.2, overlap=2)
    info = replace(INFO, max_steps=40)
    record = run_episode(Traced(), Scripted(), Verifying(20, 5, 5, 50), info, latency=0.2, prefetch=slowing)
    assert [decision.step for decision in record.decisions] == [0, 18, 21, 24]
    assert waits(record.steps) == {0: 4}
    assert len(path) == 4 + 40 + 3 * 2 == round(15 * EpisodeResult.of(record).seconds)
    assert np.diff(path)[22:26] == pytest.approx([0.005] * 4, abs=0.002)
    assert np.diff(path)[6:].min() > 0


def test_the_policy_is_guided_by_the_actions_that_run_while_it_thinks():
    class Listening(Scripted):
        def propose(self, observation, *, seed=None, needs=None):
            guides.append(needs.guide)
            return super().propose(observation)

    guides, info = [], replace(INFO, max_steps=30)
    for prefetch in (Prefetch(guided=True), EARLY, Prefetch(lead=0.2, guided=True, fade=3)):
        record = run_episode(IdealEnv(), Listening(), Horizon(20), info, latency=0.2, prefetch=prefetch)
    assert guides[:-1] == [None] * 5
    np.testing.assert_array_equal(guides[-1].actions, record.decisions[0].actions[16:23])
    assert guides[-1].weights == pytest.approx([1, 1, 1, 1, 0.75, 0.5, 0.25])


def test_a_small_correction_is_made_within_two_steps():
    first = rising(np.append(HOME, 0))
    record = lock_step(
        Horizon(20), in_turn(first, first + np.array([0.16, 0.004, 0, 0, 0, 0, 0, 0])), steps=36
    )
    assert [step.target[1] - HOME[1] for step in record.steps[19:23]] == pytest.approx(
        [0, 0.002, 0.004, 0.004]
    )


def test_a_chunk_whose_time_has_passed_is_dropped():
    record = lock_step(Verifying(20, 3, 50))
    assert [decision.step for decision in record.decisions] == [0, 16, 20]
    assert waits(record.steps) == {0: 4, 20: 4}


def test_a_chunk_that_goes_another_way_is_dropped():
    signs = iter([1, -1, 1])
    record = lock_step(Horizon(10), lambda state: rising(state, 0.05 * next(signs), 20), steps=16)
    assert [decision.step for decision in record.decisions] == [0, 6, 10]
    assert np.diff([step.target[0] for step in record.steps]).min() >= 0


def test_an_older_look_does_not_reopen_a_gripper_that_has_just_closed():
    first, second = np.tile(np.append(HOME, 0), (2, 50, 1))
    first[18:, 7], second[7:, 7] = 1, 1
    record = lock_step(Horizon(20), in_turn(first, second), steps=36)
    assert [step.target[7] for step in record.steps] == [0] * 18 + [1] * 18


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    horizons=st.lists(st.integers(1, 30), min_size=1, max_size=6),
    latency=st.sampled_from([0.01, 0.1, 0.21, 0.5]),
    lead=st.sampled_from([0, 0.05, 0.2, 0.4]),
    overlap=st.sampled_from([0, 1, 2]),
)
def test_live_and_lock_step_keep_the_same_schedule(horizons, latency, lead, overlap):
    prefetch = Prefetch(lead=lead, overlap=overlap)
    record = lock_step(Verifying(*horizons), steps=40, latency=latency, prefetch=prefetch)
    world = (
        World(delays=[latency]).begin(selector=Verifying(*horizons), prefetch=prefetch, max_steps=40).run()
    )
    assert len(record.steps) == 40
    assert waits(world.of(ExecutedStep)) == waits(record.steps)
    assert [decision.step for decision in world.of(Decision)] == [d.step for d in record.decisions]
    assert [boundary.step for boundary in world.of(Boundary)] == list(record.boundaries)


def test_the_built_in_policy_is_idle_less_and_done_sooner_with_prefetch(tmp_path):
    waiting, early = (
        summarise(measure(f"fixed:10/{mode}", TUNING[:1], 1, tmp_path))
        for mode in ("synchronous", "prefetch")
    )
    assert early.idle_share < 0.1 < 0.2 < waiting.idle_share
    assert early.mean_seconds_to_success < waiting.mean_seconds_to_success
