"""The order of a series, and what survives a restart."""

import json
import shutil

import pytest
from rollout_samples import cut, make_record, recording_of

from pav_core.evaluation.logbook import Logbook, Plan, Trial, locked
from pav_core.records.errors import PavError
from pav_core.rollouts.bag import write_episode
from pav_core.rollouts.labels import set_label

PLAN = Plan(task="place_cube", instruction="place", selectors=["fixed:10", "pav"], max_steps=200, seed=0)
VERSION_1 = """{"format_version": 1, "order_seed": 7,
"plan": {"task": "place_cube", "instruction": "place", "selectors": ["fixed:10", "pav"], "max_steps": 200,
         "seed": 0, "verifier": "", "speed_scale": null},
"attempts": [{"scene": 0, "selector": "pav", "bag": "0"}]}"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "series.trials.json"


def attempt(logbook, outcome):
    record = make_record(str(len(logbook.outcomes)), outcome, steps=1)
    added = logbook.add(logbook.next_trial(), write_episode(logbook.path.parent, record))
    logbook.read_outcome(added)
    return added


def test_each_scene_has_each_selector_once_in_an_order_that_a_restart_keeps(path):
    path.write_text(json.dumps(json.loads(VERSION_1) | {"attempts": []}))
    logbook = Logbook(path, PLAN, 12)
    trials = [attempt(logbook, "success").trial for _ in range(24)]
    assert logbook.next_trial() is None
    assert [trial.scene for trial in trials] == [index // 2 for index in range(24)]
    assert len(set(trials)) == 24
    assert {trial.selector for trial in trials[::2]} == set(PLAN.selectors)
    for done in reversed(logbook.outcomes):
        shutil.rmtree(logbook.bag(done))
        if done.scene % 4 == 0:
            assert Logbook(path, PLAN, 12).next_trial() == done.trial


def test_the_bags_have_the_last_word(path):
    logbook = Logbook(path, PLAN, 2)
    relabelled, damaged, _ = (attempt(logbook, "success") for _ in range(3))
    set_label(logbook.bag(relabelled), "failure")
    cut(recording_of(logbook.bag(damaged)), 0.5)
    resumed = Logbook(path, PLAN, 2)
    assert resumed.tally() == "2 of 4 done: 1 success, 1 failure, 1 discarded"
    assert resumed.next_trial() == damaged.trial
    assert Logbook(path, PLAN, 1).tally() == "1 of 2 done: 0 success, 1 failure, 1 discarded"


def test_a_file_of_the_first_release_opens(path):
    path.write_text(VERSION_1)
    write_episode(path.parent, make_record("0", "failure", steps=1))
    assert Logbook(path, PLAN, 1).next_trial() == Trial(0, "fixed:10")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"max_steps": 200', '"max_steps": 100', "began with max_steps 100, not 200"),
        ('"format_version": 1', '"format_version": 2', "format version 2"),
        ('"bag": "0"', '"bag": "../other"', "is damaged"),
        ("]}", "", "is damaged"),
    ],
)
def test_another_series_or_a_damaged_one_is_refused(path, old, new, cause):
    path.write_text(VERSION_1.replace(old, new))
    with pytest.raises(PavError, match=cause):
        Logbook(path, PLAN, 1)


def test_one_folder_has_one_leader(path):
    with locked(path), pytest.raises(PavError, match="Another trials"), locked(path.with_name("other")):
        pass
