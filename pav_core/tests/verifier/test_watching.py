"""The cut and the alarm, from bags to a verifier and on to lock-step and a Chooser."""

import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from live_world import INFO
from watched_world import BASELINE, BLUE, PAV, POLICY, RED, Table, record, run, train, view

from pav_core import AlarmStop, Chooser
from pav_core.arm.robot.franka import HOME
from pav_core.cli.main import main
from pav_core.control import blocks
from pav_core.control.selectors.registry import describe_selector, make_selector
from pav_core.evaluation.logbook import label_advice
from pav_core.records.errors import ErrorCode, PavError
from pav_core.records.observation import CAMERAS
from pav_core.rollouts.bag import read_episode, write_episode
from pav_core.rollouts.folder import find_bags, labelled_bags
from pav_core.verifier.checkpoint import load_verifier
from pav_core.verifier.monitor.alarm import held_out_needed
from pav_core.verifier.monitor.dynamics import Blocks, DynamicsModel

STATE = np.append(HOME, 0)
SAMPLES = Path(__file__).parents[1] / "samples"


@pytest.fixture(scope="module")
def verifier(tmp_path_factory):
    return train(tmp_path_factory.mktemp("watched"))


def lock_step(verifier, table, spec=PAV, **options):
    return run(table, make_selector(spec, POLICY.info, verifier), **options)


def queries(episode):
    return [decision.step for decision in episode.decisions]


def cuts(episode):
    return [check.step for check in episode.checks if check.cut]


def own_loop(chooser, table, unseen=(), steps=40):
    """Its camera fills the same arrays again, and gives no picture at the steps of `unseen`."""
    table.reset(1000)
    pictures, asked = table.render(), []
    with chooser.episode(INFO.task, instruction="go") as episode:
        while table.step < steps:
            asked.append(table.step)
            for _ in episode.prefix(np.tile(STATE, (BASELINE, 1)), state=STATE, images=pictures):
                table.step += 1
                for camera, picture in table.render().items():
                    pictures[camera][:] = picture
                episode.observe(state=STATE, images={} if table.step in unseen else pictures)
    return asked, episode.checks


def test_lock_step_looks_again_after_a_push_and_not_otherwise(verifier):
    pushed, calm = lock_step(verifier, Table([7])), lock_step(verifier, Table())
    assert (queries(pushed), cuts(pushed)) == ([0, 10, 30], [10])
    assert (queries(calm), len(calm.checks), cuts(calm)) == ([0, 20], 6, [])


@pytest.mark.parametrize("spec", [f"{PAV},watch=false", "pav:price=0", "explore:price=1"])
def test_it_does_not_look_when_told_not_to_or_at_price_0_or_while_exploring(verifier, spec):
    assert not lock_step(verifier, Table([7]), spec).checks


@pytest.mark.parametrize(
    "spec", ["fixed:20,watch=true", "pace:1e9,max_horizon=20,watch=true", "pav:0,watch=true"]
)
def test_the_cut_wraps_any_selector(verifier, spec):
    pushed, calm = lock_step(verifier, Table([7]), spec), lock_step(verifier, Table(), spec)
    assert (queries(pushed), cuts(pushed), queries(calm)) == ([0, 10, 30], [10], [0, 20])


def test_the_alarm_wraps_a_fixed_horizon_in_a_chooser(verifier):
    chooser = Chooser(f"fixed:10,stop=true,watch=false,monitor={verifier}")
    with pytest.raises(AlarmStop, match="at step 20"):
        own_loop(chooser, Table(blue_from=12))


def test_surprises_without_end_fall_back_on_the_baseline(verifier):
    episode = lock_step(verifier, Table([*range(3, 50, 5), 73]), steps=90)
    assert queries(episode) == [0, 5, 10, 30, 50, 70, 75]


@pytest.mark.parametrize(
    ("push", "unseen", "asked", "skipped"),
    [(2, (), [0, 5, 25], []), (7, (10,), [0, 15, 35], [10]), (99, (5, 10), [0, 20], [5, 10])],
)
def test_a_chooser_cuts_and_makes_up_for_a_missing_picture(verifier, push, unseen, asked, skipped):
    steps, checks = own_loop(Chooser(PAV, verifier=verifier), Table([push]), unseen)
    assert steps == asked
    assert [check.step for check in checks if check.skipped] == skipped


def test_a_chooser_that_is_shown_no_picture_says_so_once(verifier, caplog):
    chooser = Chooser(PAV, verifier=verifier)
    for _ in range(2):
        own_loop(chooser, Table([7]), unseen=range(99))
    assert caplog.text.count("All 6 checks in mid-prefix were skipped") == 1


def test_the_alarm_is_raised_stays_raised_and_stops_only_if_asked(verifier):
    table, selector = Table(blue_from=12), make_selector(PAV, POLICY.info, verifier)
    lost = run(table, selector, steps=60)
    assert [(one.step, one.choice.alarm) for one in lost.decisions[:3]] == [
        (0, False),
        (15, True),
        (35, True),
    ]
    assert lost.decisions[0].choice.value > 0.7 > 0.3 > lost.decisions[1].choice.value
    assert len(lost.steps) == 60
    assert not run(Table(), selector, steps=20).decisions[0].choice.alarm
    silent = lock_step(verifier, table, f"{PAV},false_alarms=0")
    assert not any(decision.choice.alarm for decision in silent.decisions)

    stopped = lock_step(verifier, table, f"{PAV},stop=true")
    assert (stopped.outcome, len(stopped.steps), stopped.decisions[-1].choice.alarm) == ("aborted", 15, True)
    assert "The alarm stopped the episode at step 15" in stopped.reason


def test_a_chooser_stops_by_an_exception_and_keeps_the_episode(verifier, tmp_path):
    with pytest.raises(AlarmStop, match="at step 15") as stop:
        own_loop(Chooser(f"{PAV},stop=true", verifier=verifier, rollouts=tmp_path), Table(blue_from=12))
    assert stop.value.code == ErrorCode.ALARM
    assert "it is a failure" in label_advice(stop.value.code)  # Discarding it would flatter PAV.
    episode = read_episode(*find_bags([tmp_path]))
    assert (episode.outcome, episode.reason, len(episode.steps)) == ("aborted", str(stop.value), 15)
    assert (cuts(episode), episode.decisions[-1].choice.alarm) == ([15], True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            "false_alarms=0.01",
            r"takes 99 held-out successes, and the verifier has 19.*=0.05 or more.* 109 succ",
        ),
        ("false_alarms=5", "less than or equal to 0.5"),
        ("false_alarms=0,stop=true", "an alarm that is off"),
        ("watch=perhaps", "watch: Input should be a valid boolean"),
        ("wach=false", "no setting 'wach'.*watch, false_alarms, stop"),
    ],
)
def test_settings_that_cannot_be_met_are_refused(verifier, options, message):
    with pytest.raises(PavError, match=message):
        make_selector(f"pav:{options}", POLICY.info, verifier)


def test_selectors_that_watch_differently_do_not_share_results(verifier):
    specs = ("pav", "pav:stop=no", "pav:watch=false", "pav:stop=true", "pav:false_alarms=0.1")
    identities = [repr(describe_selector(make_selector(spec, POLICY.info, verifier))[0]) for spec in specs]
    assert identities[0] == identities[1]
    assert len(set(identities)) == 4


def test_too_few_episodes_leave_both_parts_out_and_name_the_numbers(tmp_path, caplog):
    record(tmp_path / "bags", 6, 2)
    assert main(["train", str(tmp_path / "bags"), "--out", str(tmp_path / "verifier")]) == 0
    assert "5 % false alarms it takes 29 successes, and the episodes hold 6" in caplog.text
    assert "fewer than 10 episodes" in caplog.text
    assert not lock_step(tmp_path / "verifier", Table([7])).checks
    for option, message in (("stop=true", "takes 29 successes"), ("watch=true", "has not learnt to cut")):
        with pytest.raises(PavError, match=message):
            make_selector(f"pav:{option}", POLICY.info, tmp_path / "verifier")


def test_blocks_come_from_pictures_as_from_contexts_and_else_from_the_state(verifier, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "MOST_EPISODES", 10)
    bags = find_bags([verifier.parent / "bags"])[:12]
    for bag in bags:
        episode = read_episode(bag, images=True)
        episode.info = replace(episode.info, context_source="")  # As if they were the policy's own.
        write_episode(tmp_path / "pictures", episode)
        episode.boundaries = {step: replace(one, images=None) for step, one in episode.boundaries.items()}
        write_episode(tmp_path / "none", episode)

    def read(folders):
        collector = blocks.BlockCollector()
        for bag, episode in labelled_bags(folders):
            collector.add(bag, episode)
        return collector.blocks()

    built, pictured, blind = (read(one) for one in (bags, [tmp_path / "pictures"], [tmp_path / "none"]))
    assert (built.source, blind.source) == ("colours:front,side,wrist", "state")
    assert np.bincount(built.episode).tolist() == [5] * 10
    assert pictured.source == built.source
    np.testing.assert_array_equal(pictured.after, built.after)
    np.testing.assert_array_equal(blind.after[:, -8:], built.after[:, -8:])


def test_the_threshold_holds_on_new_blocks_and_what_is_surprising_depends_on_the_scene():
    rng = np.random.default_rng(0)

    def drawn(count):
        """Column 1 follows the actions. Column 2 jumps about only where column 0 is positive."""
        before, actions = rng.uniform(-1, 1, (count, 3)), rng.uniform(-1, 1, (count, 1, 1)).repeat(5, axis=1)
        before[:, 0] = np.sign(before[:, 0])
        after = before + rng.normal(0, 0.01, (count, 3))
        after[:, 1] += actions[:, 0, 0]
        after[:, 2] += (before[:, 0] > 0) * rng.normal(size=count)
        return before.astype(np.float32), actions.astype(np.float32), after.astype(np.float32)

    dynamics = DynamicsModel.fit(Blocks("state", np.arange(1500) // 10, *drawn(1500)), 0.05, rng)
    surprises = [
        dynamics.surprise(one, block[None], two) for one, block, two in zip(*drawn(600), strict=True)
    ]
    assert np.mean(surprises > dynamics.threshold) == pytest.approx(0.05, abs=0.025)

    def is_surprising(side, change):
        before = np.array([side, 0, 0])
        return dynamics.surprise(before, np.full((1, 5, 1), 0.5), before + change) > dynamics.threshold

    assert not is_surprising(1, [0, 0.5, 0.5])
    assert is_surprising(-1, [0, 0.5, 0.5])
    assert is_surprising(1, [0, -0.5, 0])
    assert is_surprising(1, [0, 1e300, 0])


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.floats(0.005, 0.5), st.integers(0, 200))
def test_the_alarms_threshold_is_the_lowest_that_keeps_the_rate(alarm, rate, spare):
    """A new success is equally likely to fall into each of the count + 1 gaps between the held-out scores."""
    count = held_out_needed(rate) + spare
    gaps_above = count - replace(alarm, scores=np.arange(count)).threshold(rate)
    assert gaps_above / (count + 1) <= rate + 1e-9 < (gaps_above + 1) / (count + 1) + 1e-9
    with pytest.raises(PavError, match=f"takes {count - spare} held-out"):
        replace(alarm, scores=np.arange(count - spare - 1)).threshold(rate)


@pytest.fixture(scope="module")
def alarm(verifier):
    return load_verifier(verifier).recipe.monitor.alarm


def test_new_successes_raise_the_alarm_about_as_often_as_asked(verifier):
    selector = make_selector(f"{PAV},watch=false,false_alarms=0.5", POLICY.info, verifier)
    alarms = [run(Table(), selector, seed, 21).decisions[-1].choice.alarm for seed in range(100, 130)]
    assert 0.15 < np.mean(alarms) < 0.8


def test_a_stored_verifier_watches_as_ever(tmp_path):
    """It learnt that the state rises by 0.05 in a block, and that episodes with the context 9 fail."""
    shutil.unpack_archive(SAMPLES / "verifier_format_2_watching.zip", tmp_path)
    stored, chunk = load_verifier(tmp_path).recipe.monitor, 0.3 + np.arange(1, 41)[:, None] / 100
    before, after, pushed = (np.append(np.zeros(16), place) for place in (0.3, 0.35, 0.4))
    expected, surprising = (stored.dynamics.surprise(before, chunk[None, :5], one) for one in (after, pushed))
    assert expected < stored.dynamics.threshold < surprising
    for context, is_lost in ((8, False), (9, True)):
        alarm_state = stored.alarm.follow(40)
        assert (alarm_state.assess(25, [0.3, context, 0], [0.3], chunk) < 0.5) == is_lost
        assert (alarm_state.worst > stored.alarm.threshold(0.05)) == is_lost


def test_it_cuts_and_raises_the_alarm_without_torch(verifier, tmp_path):
    shutil.copytree(verifier, tmp_path, dirs_exist_ok=True)
    np.save(tmp_path / "views.npy", [view(15, RED), view(15, BLUE)])
    code = f"""
import sys, numpy as np, pav_core
views = [dict.fromkeys({CAMERAS}, view) for view in np.load(sys.argv[1] + "/views.npy")]
state = np.array({STATE.tolist()})
with pav_core.Chooser("{PAV}", verifier=sys.argv[1]).episode("{INFO.task}", instruction="go") as episode:
    for view in views:
        for _ in episode.prefix(np.tile(state, (20, 1)), state=state, images=view):
            episode.observe(state=state, images=views[1])
        print(episode.checks[0].cut, episode.choice.alarm)
print(*{{"torch", "scipy"}} & set(sys.modules))
"""
    printed = subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True, timeout=120)
    assert printed.split() == ["True", "False", "True", "True"]
