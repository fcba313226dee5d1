"""The episode loop alone: what it asks for, in which order, and what it records."""

from dataclasses import replace

import numpy as np
import pytest
from live_world import INFO, Horizon

from pav_core.control.actuator import ActionQueue
from pav_core.control.loop import Due, EpisodeLoop
from pav_core.control.prefetch import SYNCHRONOUS, Prefetch
from pav_core.records.episode import Boundary, Decision
from pav_core.records.observation import Observation
from pav_core.records.proposal import Proposal

SEEN = Observation({}, np.zeros(1), "")
CHUNK = Proposal(np.arange(20.0)[:, None])


class SafeFor(ActionQueue):
    def __init__(self, steps):
        super().__init__(1)
        self.steps = steps

    def safe_steps(self, actions, state):
        return self.steps


def drive(loop):
    """What was due at each step, and the actions."""
    asked, actions = [], []
    while not loop.out_of_steps:
        for due in loop.due():
            asked.append((loop.step, due.name))
            if due is Due.QUERY:
                loop.receive(loop.decide(loop.step, SEEN, CHUNK))
        actions.append(loop.tick(SEEN.state)[0])
    return asked, actions


def test_it_asks_for_a_query_when_the_prefix_ends_and_for_a_boundary_after_each_block():
    asked, actions = drive(EpisodeLoop(replace(INFO, max_steps=8, stride=4), Horizon(6), ActionQueue(1)))
    query = ["QUERY", "BOUNDARY", "WAIT"]
    assert asked == [*((0, due) for due in query), (4, "BOUNDARY"), *((6, due) for due in query)]
    assert actions == [0, 1, 2, 3, 4, 5, 0, 1]


def test_a_query_that_is_under_way_is_not_asked_for_again():
    loop = EpisodeLoop(INFO, Horizon(6), ActionQueue(1))
    assert list(loop.due()) == [Due.QUERY, Due.BOUNDARY, Due.WAIT]
    assert list(loop.due()) == [Due.WAIT]
    loop.forget_query()
    assert next(loop.due()) is Due.QUERY


@pytest.mark.parametrize("prefetch", [SYNCHRONOUS, Prefetch(lead=0.2)])
def test_no_action_past_the_safe_ones_is_executed(prefetch):
    loop = EpisodeLoop(replace(INFO, max_steps=12), Horizon(10), SafeFor(3), prefetch)
    assert max(drive(loop)[1]) == 2
    choice = next(event for event in loop.take_events() if isinstance(event, Decision)).choice
    assert (choice.horizon, choice.reason) == (3, "Shortened from 10 steps, because action 4 is unsafe.")


def test_the_last_look_at_a_step_is_the_one_recorded():
    loop = EpisodeLoop(INFO, Horizon(6), ActionQueue(1))
    for state in (1, 2):
        loop.keep(Boundary(0, np.array([state])))
        assert loop.take_events() == []
    assert [event.state[0] for event in loop.take_events(at_end=True)] == [2]
