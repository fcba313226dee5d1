"""The hand does not start to close once its targets have ceased."""

from types import SimpleNamespace

import pytest

from pav_core.arm.motion.hand import HandGoals


@pytest.mark.parametrize(("silence", "started"), [(0.1, [False, True]), (0.3, [False])])
def test_a_wish_to_close_that_waits_behind_a_stubborn_goal_needs_a_fresh_target(silence, started):
    goals, now = [], [0.0]

    def start(closed, on_end):
        goals.append((closed, on_end))
        return lambda: None

    hand = HandGoals(SimpleNamespace(found=True, is_open=False, start=start), lambda: now[0])
    hand.command(0)
    hand.command(1)
    now[0] += silence
    goals[0][1]()
    now[0] += 5
    hand.update()
    assert [closed for closed, _ in goals] == started
