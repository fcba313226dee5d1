"""`trials` at a real terminal, with the simulator, the executor, the recorder and the monitor."""

import json
import signal
from pathlib import Path
from typing import NamedTuple

import pytest
from harness import Processes, killable, wait_for
from stack import bring_up, until_moving
from terminal import terminal
from usage import leaks, usage_by_node
from visualization_msgs.msg import Marker, MarkerArray

from pav_core.policies.fake_server import FakePolicyServer, ramp
from pav_core.records.errors import PavError
from pav_core.records.settings import parse_settings
from pav_core.rollouts.bag import read_episode
from pav_msgs.msg import Episode, Step
from pav_msgs.srv import SetLabel
from pav_ros.trials.program import TrialsSettings

HOSTILE = '=1+1 <script>alert("x")</script> ../../up $(touch up) \x1b[2J'


class Stack(NamedTuple):
    folder: Path
    server: FakePolicyServer
    pid: int

    def records(self, name):
        attempts = json.loads((self.folder / f"{name}.trials.json").read_text())["attempts"]
        return [read_episode(self.folder / attempt["bag"]) for attempt in attempts]

    def outcomes(self, name):
        return [record.outcome for record in self.records(name)]


def creep(request):
    return {"actions": ramp(request, 0.001)}


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    home = tmp_path_factory.mktemp("trials")
    with FakePolicyServer(creep) as server, Processes(home) as processes:
        launch = bring_up(processes, "place_cube", home / "bags", policy=server.url, judge=False)
        yield Stack(home / "bags", server, launch.pid)


def test_keys_undo_a_pedal_and_resuming(stack, ros):
    arguments = ("pav_ros.trials", "name:=keys", "episodes:=2", "max_steps:=3")
    with killable(), terminal(*arguments) as operator:
        operator.start_trial()
        operator.see("How did")
        operator.send("\x1b[D")  # The left arrow ends in a D, and discards nothing.
        ros.call(SetLabel, "/pav/label", label="failure")
        operator.see("1 of 2 done: 0 success, 1 failure, 0 discarded")
        operator.answer("[u] undo", "u")
        operator.answer("How did", "S")
        operator.see("1 of 2 done: 1 success, 0 failure, 0 discarded")
        operator.start_trial()
        operator.see("How did")
        operator.kill(signal.SIGKILL)
    assert stack.outcomes("keys") == ["success", "unlabelled"]

    with terminal(*arguments) as operator:
        operator.see("Resuming")
        operator.answer("How did", "d")
        operator.see("1 of 2 done: 1 success, 0 failure, 1 discarded")
        operator.start_trial()
        operator.answer("How did", "f")
        operator.answer("[space] finish", "\n")
        assert operator.finish() == 0
    assert "1/2" in operator.screen
    assert stack.outcomes("keys") == ["success", "aborted", "failure"]
    assert [record.info.initial_state_id for record in stack.records("keys")] == ["0", "1", "1"]


def test_a_key_a_fault_or_a_closed_terminal_stops_the_arm(stack, ros):
    steps, episodes = ros.listen(Step, "/pav/step"), ros.listen(Episode, "/pav/episode")
    ros.meet_executor()

    def start_moving():
        with until_moving(steps, 2):
            operator.start_trial()

    with terminal("pav_ros.trials", "name:=stops", "max_steps:=5000") as operator:
        start_moving()
        operator.send("f")
        operator.see("1 of 50 done: 0 success, 1 failure")
        start_moving()
        operator.sendcontrol("z")
        operator.answer("How did", "s")
        operator.see("2 of 50 done")
        start_moving()
        stack.server.script = lambda request: {"actions": ramp(request, 1)}
        operator.see("Ended: The policy's chunk holds")
        operator.see("so it is a failure")
        operator.answer("How did", "f")
        operator.see("3 of 50 done: 1 success, 2 failure")
        stack.server.script = creep
        start_moving()
        operator.kill(signal.SIGHUP)
        assert operator.finish() == 130
    ends = wait_for(lambda: [one for one in episodes if one.event == Episode.END][3:], "the fourth end")
    assert [end.reason for end in ends] == ["The goal was cancelled."]
    assert stack.outcomes("stops") == ["failure", "success", "failure", "aborted"]


def test_the_arm_stops_when_trials_is_killed(stack, ros):
    steps, episodes = ros.listen(Step, "/pav/step"), ros.listen(Episode, "/pav/episode")
    ros.meet_executor()
    with (
        killable(),
        terminal("pav_ros.trials", "name:=killed", "max_steps:=5000", "baseline:=fixed:20") as operator,
    ):
        with until_moving(steps, 2):
            operator.start_trial()
        operator.kill(signal.SIGKILL)
    end = wait_for(lambda: episodes and episodes[-1].event == Episode.END and episodes[-1], "the end")
    assert (end.outcome, "trials" in end.reason) == ("aborted", True)
    assert end.steps < 100
    assert "blind" not in {one.reason for one in episodes}
    assert end.info.selector == "random:baseline=20"


def test_a_comparison_is_blind_and_ends_in_a_report(stack, ros):
    views, episodes = ros.listen(MarkerArray, "/pav/markers", 10), ros.listen(Episode, "/pav/episode")
    ros.meet_executor()
    wait_for(lambda: views, "the monitor")
    selectors = ("fixed:2", "fixed:4")
    arguments = (
        "episodes:=2",
        "max_steps:=4",
        f"selectors:={','.join(selectors)}",
        f"instruction:={HOSTILE}",
    )
    with terminal("pav_ros.trials", "task:=../<b>task", *arguments) as operator:
        usage = []
        for _ in range(4):
            operator.start_trial()
            operator.see("How did")
            usage.append(usage_by_node(stack.pid))
            operator.send("s" if stack.records("comparison")[-1].info.selector == "fixed:4" else "f")
        operator.see("[space] finish")
        assert "fixed" not in operator.screen
        operator.send(" ")
        assert operator.finish() == 0
    assert len(usage[1]) == 5
    for name in usage[1]:
        assert not leaks([one[name] for one in usage]), (name, [one[name] for one in usage])
    assert {one.reason for one in episodes if one.event == Episode.START} == {"blind"}
    shown = [view for view in views if "=1+1" in view.markers[-1].text]
    assert shown
    assert not any("fixed" in view.markers[-1].text or "\x1b" in view.markers[-1].text for view in shown)
    drawn = {marker.ns for view in shown for marker in view.markers if marker.action == Marker.ADD}
    assert drawn == {"arm", "executed", "status"}

    results = json.loads((stack.folder / "comparison.json").read_text())
    summary = {
        one["selector"]: (one["successes"], one["episodes"], one["mean_queries"])
        for one in results["results"]
    }
    assert summary == {"fixed:2": (0, 2, 2), "fixed:4": (2, 2, 1)}
    assert results["comparisons"][0]["pairs"] == 2
    page = (stack.folder / "comparison.html").read_text()
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert "<b>task" not in page
    assert {record.info.instruction for record in stack.records("comparison")} == {HOSTILE}
    assert not list(stack.folder.parent.parent.rglob("up"))


def test_learning_shows_the_verdict_after_each_label_and_follows_an_undo(stack):
    arguments = (
        "task:=learnt",
        "instruction:=go",
        "selector:=learn",
        "baseline:=fixed:10",
        "episodes:=2",
        "max_steps:=3",
    )
    with terminal("pav_ros.trials", *arguments) as operator:
        operator.start_trial()
        operator.answer("How did", "f")
        operator.see("Run fixed:10 for now: nothing has beaten it in 1 episode.")
        operator.answer("[u] undo", "u")
        operator.answer("How did", "s")
        operator.start_trial()
        operator.answer("How did", "f")
        operator.see("nothing has beaten it in 2 episodes.")
        operator.answer("[space] finish", " ")
        assert operator.finish() == 0
    [lesson] = json.loads((stack.folder / "learning.json").read_text())["tasks"]
    drawn = [record.info.assignment.candidate for record in stack.records("learning")]
    assert [(one["candidate"], one["success"]) for one in lesson["episodes"]] == [
        ("fixed:10", True),
        (drawn[1], False),
    ]
    assert "more rollouts" in (stack.folder / "learning.html").read_text()
    # This server gives no context, and a verifier can only be trained with one.
    assert all(record.decisions[0].context is not None for record in stack.records("learning"))


def test_it_needs_a_terminal(processes):
    trials = processes.module("pav_ros.trials")
    assert trials.wait(60) == 1
    assert trials.output.startswith("trials: Standard input is not a terminal")


@pytest.mark.parametrize(
    ("typed", "selectors"),
    [
        ("pav,fixed:10", ["pav", "fixed:10"]),
        (" PAV; Fixed:10, ", ["pav", "fixed:10"]),
        ("['pav', 'fixed:10']", ["pav", "fixed:10"]),
        ("pav:beta=0.8,verifier=v,random", ["pav:beta=0.8,verifier=v", "random"]),
        (["pav", "random"], ["pav", "random"]),
    ],
)
def test_selectors_as_they_are_typed(typed, selectors):
    assert parse_settings(TrialsSettings, {"selectors": typed}, "test").selectors == selectors


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"name": "../up"}, "name"),
        ({"selectors": "pav,PAV"}, "each only once"),
        ({"selectors": "pav,fixd:10"}, "Unknown selector 'fixd:10'"),
    ],
)
def test_bad_settings_are_refused(given, cause):
    with pytest.raises(PavError, match=cause):
        parse_settings(TrialsSettings, given, "test")
