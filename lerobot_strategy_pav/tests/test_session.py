"""The session and its keys, with a real Chooser and real bags. LeRobot's side is in tests/frameworks."""

import threading
from collections import deque

import numpy as np
import pytest

from lerobot_strategy_pav.keys import Key, Keyboard
from lerobot_strategy_pav.session import Session
from pav_core import Chooser
from pav_core.rollouts.bag import read_bag

CHUNK, STEPS = 20, 20


class Operator(Keyboard):
    """Presses the next key of a script whenever the session waits, and quits at its end."""

    def __init__(self, script):
        super().__init__(threading.Event())
        self.script = deque(script.split())

    def poll(self, *wanted, seconds=0):
        if seconds and not (key := super().poll(*wanted)):
            self.press(self.script.popleft() if self.script else "esc")
        return key if seconds and key else super().poll(*wanted)

    def at(self, moment):
        """Press the next key if the script has it as `MOMENT:KEY`."""
        if self.script and self.script[0].startswith(f"{moment}:"):
            self.press(self.script.popleft().partition(":")[2])


class Rig:
    """As a simulator, it succeeds if no plan is followed for more than 10 steps."""

    def __init__(self, operator, is_simulated):
        self.operator, self.is_simulated = operator, is_simulated

    def ticks(self, episode):
        prefix, state, self.longest = iter(()), np.zeros(2), 0
        for step in range(STEPS):
            self.operator.at(step)
            yield
            if next(prefix, None) is None:
                next(prefix := episode.prefix(np.ones((CHUNK, 2)), state=state))
                self.longest = max(self.longest, episode.choice.horizon)
            episode.observe(state=state)

    def succeeded(self):
        return self.longest <= 10

    def go_home(self):
        self.operator.at("home")

    def announce(self, words):
        pass


def run(folder, script, episodes=5, selector="fixed:4", is_simulated=False):
    operator = Operator(script)
    rig = Rig(operator, is_simulated)
    with Chooser(selector, baseline=CHUNK, rollouts=folder, seed=0) as chooser:
        flag_for = "--policy.n_action_steps={}".format
        Session(chooser, rig, operator, task="reach", instruction="", flag_for=flag_for).run(episodes)
    stored = [one for path in folder.rglob("metadata.yaml") for one in read_bag(path.parent).episodes]
    return [
        (one.record.counts_as, len(one.record.steps))
        for one in sorted(stored, key=lambda one: one.start_time)
    ]


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        pytest.param("s f u left x", [], id="only the right arrow starts the robot"),
        pytest.param("right 3:s n 5:F", [("success", 3), ("failure", 5)], id="one key stops and labels"),
        pytest.param("right 3:right right u s", [("success", 3)], id="stop, then label"),
        pytest.param("right f", [("failure", STEPS)], id="the time runs out"),
        pytest.param("right 3:s f s", [("success", 3)], id="a stray key changes no label"),
        pytest.param("right 3:s u f", [("failure", 3)], id="undo"),
        pytest.param("right 3:s home:u f", [("failure", 3)], id="undo while the robot goes home"),
        pytest.param("right 3:s u", [(None, 3)], id="undo and quit"),
        pytest.param("right 3:left", [(None, 3)], id="discard"),
        pytest.param("right 3:r backspace s", [("success", 3)], id="undo a discard"),
        pytest.param("right 3:s home:right", [("success", 3)], id="a start while the robot moves is dropped"),
        pytest.param("right 3:esc right", [("failure", 3)], id="a stop in mid-episode counts against it"),
        pytest.param("right", [(None, STEPS)], id="quit at the question"),
    ],
)
def test_keys(script, expected, tmp_path):
    assert run(tmp_path, script) == expected


def test_only_labelled_episodes_count_and_the_last_can_be_undone(tmp_path):
    script = "right 1:left right 2:s u left right 3:f right 4:s u f right right 5:s"
    assert run(tmp_path, script, episodes=2) == [(None, 1), (None, 2), ("failure", 3), ("failure", 4)]


def test_quitting_overrides_a_start_that_is_still_waiting():
    keyboard = Keyboard(threading.Event())
    for name in ("right", "q"):
        keyboard.press(name)
    assert keyboard.wait_for(Key.NEXT) is Key.QUIT


def test_a_simulator_needs_no_key_and_the_winners_flag_is_printed(tmp_path, capsys):
    assert len(run(tmp_path, "3:f", episodes=30, selector="learn", is_simulated=True)) == 30
    printed = capsys.readouterr().out
    assert printed.count("Verdict") >= 30
    assert int(printed.splitlines()[-1].partition("--policy.n_action_steps=")[2]) <= 10
