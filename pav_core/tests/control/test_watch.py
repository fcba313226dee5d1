"""A selector that watches its prefix, in each of the loop's three drivers."""

from dataclasses import replace

import numpy as np
import pytest
from live_world import INFO, TICK, Horizon, IdealEnv, Scripted, World

from pav_core import Chooser
from pav_core.control import chooser
from pav_core.control.prefetch import Prefetch
from pav_core.control.selectors.base import Watch
from pav_core.evaluation.lockstep import run_episode
from pav_core.records.episode import Check, Decision, ExecutedStep
from pav_core.rollouts.folder import labelled_episodes


class Startled(Horizon):
    """Cuts at the given steps."""

    def __init__(self, *steps, watch=None):
        super().__init__(20)
        self.watch, self.steps, self.looks = watch or Watch(), steps, []

    def check(self, look):
        self.looks.append(look)
        return Check(look.step, float(look.step in self.steps), 0.5, look.step in self.steps)


def lock_step(selector, **options):
    return run_episode(IdealEnv(), Scripted(), selector, replace(INFO, max_steps=40), **options)


def steps_of(events):
    return [event.step for event in events]


def test_lock_step_looks_at_each_boundary_inside_a_prefix_and_queries_after_a_cut():
    selector = Startled(10)
    record = lock_step(selector)
    assert steps_of(record.decisions) == [0, 10, 30]
    assert steps_of(record.checks) == [5, 10, 15, 20, 25, 35]
    assert [check.step for check in record.checks if check.cut] == [10]
    assert [look.decision.step for look in selector.looks] == [0, 0, 10, 10, 10, 30]
    for look in selector.looks[:1] + selector.looks[2:]:  # After the cut, the arm still braked.
        np.testing.assert_array_equal(look.context, record.steps[look.step].measured)


def test_watching_without_a_cut_changes_nothing():
    watched, plain = lock_step(Startled(watch=Watch("state", every=1))), lock_step(Horizon(20))
    assert len(watched.checks) == 38
    assert not plain.checks
    np.testing.assert_array_equal(*([step.target for step in one.steps] for one in (watched, plain)))


def test_a_camera_that_is_missing_skips_the_check():
    record = lock_step(Startled(10, watch=Watch("thumbnails:ceiling")))
    assert steps_of(record.decisions) == [0, 20]
    assert [check.skipped for check in record.checks] == [True] * 6


def test_no_check_is_made_while_a_query_is_under_way():
    record = lock_step(Startled(watch=Watch(every=1)), latency=0.2, prefetch=Prefetch(lead=0.2))
    assert steps_of(record.decisions) == [0, 16, 32]
    assert steps_of(record.checks) == [*range(1, 16), *range(21, 32), *range(37, 40)]


def test_live_cuts_one_tick_after_the_look():
    world = World().begin(selector=Startled(10), max_steps=40).run()
    assert steps_of(world.of(Decision)) == [0, 11, 31]
    assert [check.step for check in world.of(Check) if check.cut] == [10]
    assert len(world.of(ExecutedStep)) == 40


def test_a_slow_check_delays_no_target_and_the_one_behind_it_is_counted_as_skipped():
    world = World(delays=[0.01, 0.45, 0.01]).begin(selector=Startled(), max_steps=20).run()
    assert sorted((check.step, check.skipped) for check in world.of(Check)) == [
        (5, False),
        (10, True),
        (15, False),
    ]
    assert set(np.diff([sent for sent, _ in world.sent])) == {TICK}
    assert not any(step.waited_ticks for step in world.of(ExecutedStep)[1:])


def test_a_cut_that_comes_after_its_prefix_leaves_the_next_one_alone():
    world = World(delays=[0.01, 0.01, 0.01, 0.45, 0.01]).begin(selector=Startled(15), max_steps=40).run()
    assert steps_of(world.of(Decision)) == [0, 20]
    assert [(check.cut, check.skipped) for check in world.of(Check) if check.step == 15] == [(False, True)]


@pytest.mark.parametrize(("unobserved", "lengths"), [((), [10, 20]), ((10,), [20, 20])])
def test_a_chooser_ends_the_prefix_and_skips_what_was_not_observed(
    unobserved, lengths, monkeypatch, tmp_path
):
    monkeypatch.setattr(chooser, "open_selector", lambda *_, **__: Startled(10, watch=Watch("state")))
    executed, step = [0, 0], 0
    with Chooser("fixed:20", rollouts=tmp_path).episode() as episode:
        for query in range(2):
            for _ in episode.prefix(np.zeros((30, 2)), state=np.zeros(3)):
                step += 1
                executed[query] += 1
                if step not in unobserved:
                    episode.observe(state=np.full(3, float(step)))
        episode.label(True)
    assert executed == lengths
    [record] = labelled_episodes([tmp_path])
    assert (record.checks[1].step, record.checks[1].cut, record.checks[1].skipped) == (
        10,
        not unobserved,
        bool(unobserved),
    )
