"""Each task has its own rule, baseline and verdict, from `pav train` to a Chooser."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from corridor import CHUNK, INFO, Corridor

from pav_core import Chooser, PavError
from pav_core.cli.main import main
from pav_core.control.selectors.registry import describe_selector, make_selector
from pav_core.control.training import train_verifier
from pav_core.records.episode import Assignment
from pav_core.rollouts.bag import write_episode
from pav_core.verifier.card import read_card
from pav_core.verifier.checkpoint import Rule, load_verifier, update_task, write_rules
from pav_core.verifier.verdict import Verdict

# Their names are as long as each other, so that the contexts cannot tell them apart.
EASY, HARD = Corridor(age_risk=0, best=1, name="easy"), Corridor((0, 100), age_risk=0.004, name="hard")
QUICK = "{landmarks: 50, chains: 16, extra_queries: 0, false_alarms: 0}"


def written(folder, records):
    folder.mkdir(exist_ok=True)
    return [write_episode(folder, record) for record in records]


def train(tmp_path, *options):
    (tmp_path / "quick.yaml").write_text(QUICK)
    words = [
        "train",
        tmp_path / "bags",
        "--out",
        tmp_path / "v",
        "--config",
        tmp_path / "quick.yaml",
        *options,
    ]
    return main(list(map(str, words)))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("two_tasks")
    written(folder / "bags", EASY.rollouts(40, 10) + HARD.rollouts(40, 5))
    assert train(folder) == 0
    return folder / "v"


@pytest.fixture
def folder(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "verifier")


def choice(folder, task, spec="pav", **options):
    chooser = Chooser(spec, verifier=folder, fingerprint=INFO.fingerprint, **options)
    with chooser.episode(task) as episode:
        chunk = (31 + np.arange(CHUNK)[:, None]) / 100
        list(episode.prefix(chunk, state=np.array([0.3]), context=np.array([0.3, 4, 0])))
        return episode.choice


def test_two_tasks_with_one_motion_are_told_apart_by_name(trained):
    assert choice(trained, "easy").horizon >= 20
    assert choice(trained, "hard").horizon == 5
    rules = read_card(trained).tasks
    assert {task: (rule.baseline, rule.verdict) for task, rule in rules.items()} == {
        "easy": (10, "more rollouts"),
        "hard": (5, "more rollouts"),
    }


def test_an_unknown_task_runs_the_baseline_unless_it_borrows_a_rule(trained):
    unknown = choice(trained, "new", baseline=10)
    assert (unknown.horizon, "does not know the task 'new'" in unknown.reason) == (10, True)
    assert choice(trained, "new", "pav:task=easy").horizon == choice(trained, "easy").horizon
    with pytest.raises(PavError, match=r"no one baseline.*easy, hard"):
        choice(trained, "new")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"control_rate": 3}, "15 Hz, not 3 Hz"),
        ({"baseline": 8}, "not fixed:8"),
        ({"baseline": 5}, "not fixed:5"),
    ],
)
def test_another_rate_or_baseline_is_refused(trained, options, message):
    with pytest.raises(PavError, match=message):
        choice(trained, "easy", **options)


def test_another_robot_is_refused_but_an_fr3_is_a_panda(trained):
    selector, info = make_selector("pav", INFO, trained), EASY.rollouts(1)[0].info
    selector.start(replace(info, robot="fr3"))
    with pytest.raises(PavError, match="robot panda, not ur5e"):
        selector.start(replace(info, robot="ur5e"))


def test_after_keep_the_fixed_horizon_runs_unless_the_model_is_forced(folder):
    own, point = choice(folder, "easy").horizon, read_card(folder).rule("easy").operating_point
    update_task(folder, "easy", verdict=Verdict("keep fixed:10", "It is worse."))
    specs = "pav", "pav:force=true", f"pav:{point}"
    assert [choice(folder, "easy", spec).horizon for spec in specs] == [10, own, own]
    kept, forced, _ = (describe_selector(make_selector(spec, INFO, folder))[0] for spec in specs)
    assert kept != forced
    assert make_selector("pav", INFO, folder).verdict("easy") == "Verdict: keep fixed:10. It is worse."
    update_task(folder, "easy", operating_point=2 * point, source="a test")
    assert read_card(folder).rule("easy").verdict == ""


@pytest.mark.parametrize(
    ("easy", "hard", "whole"),
    [
        ("deploy", "more rollouts", "more rollouts"),
        ("deploy", "keep fixed:5", "deploy"),
        ("keep fixed:10", "keep fixed:5", "keep fixed:10"),
    ],
)
def test_the_verdict_of_the_whole_follows_from_the_tasks(folder, easy, hard, whole):
    for task, answer in (("easy", easy), ("hard", hard)):
        update_task(folder, task, verdict=Verdict(answer, "Measured."))
    assert json.loads((folder / "verifier.json").read_text())["verdict"] == whole


def test_rules_are_written_with_a_copy_of_each_model(folder, tmp_path):
    out, bold = tmp_path / "frozen", load_verifier(folder).operating_points("hard")[-1].value
    expected = choice(folder, "hard", f"pav:{bold}").horizon
    rules = {"other": Rule(9, 3, "deploy", "It won."), "hard": Rule(7, (folder, bold), "deploy", "It won.")}
    write_rules(out, rules | {"easy": Rule(10, (folder, 0), "keep fixed:10", "")})
    write_rules(out, rules)
    shutil.rmtree(folder)
    assert (choice(out, "other").horizon, choice(out, "hard", baseline=7).horizon) == (3, expected)
    assert not list(out.glob("models/*"))

    write_rules(out, {"other": rules["other"]}, control_rate=30)
    assert [path.name for path in out.iterdir() if path.is_file()] == ["verifier.json"]
    assert [choice(out, task, control_rate=30).horizon for task in ("other", "new")] == [3, 9]


def test_operating_points_are_distinct_and_forecast_their_horizons(trained):
    points = load_verifier(trained).operating_points("hard")
    horizons = [point.mean_horizon for point in points]
    assert 2 <= len(points) <= 6
    assert min(np.divide(horizons[1:], horizons[:-1])) > 1.05
    for value, horizon in points:
        _, queries = HARD.truth(make_selector(f"pav:{value}", INFO, trained))
        assert 95.5 / queries == pytest.approx(horizon, rel=0.25)


def test_the_order_of_the_bags_decides_nothing_and_no_baseline_is_refused(tmp_path, capsys):
    [first] = EASY.rollouts(1, None, "fixed:10")
    written(tmp_path / "bags", [replace(first, info=replace(first.info, episode_id="a-first"))])
    assert train(tmp_path) != 0
    assert (
        "--baseline fixed:N, with the horizon that you run today, or --recipe paper"
        in capsys.readouterr().err
    )
    written(tmp_path / "bags", EASY.rollouts(4, first=1))
    assert train(tmp_path) == 0
    assert (read_card(tmp_path / "v").recipe, read_card(tmp_path / "v").baseline) == ("anchored", 10)


def test_aborts_count_as_failures(tmp_path, capsys):
    records = HARD.rollouts(40, 5)
    aborted = [
        replace(one, outcome="aborted", reason="It collided.") for one in records if one.outcome == "failure"
    ]
    written(tmp_path / "bags", [one for one in records if one.outcome == "success"] + aborted)
    assert train(tmp_path) == 0
    assert f"{len(aborted)} failures, of which {len(aborted)} were aborted" in capsys.readouterr().out
    assert HARD.against_baseline(load_verifier(tmp_path / "v"))[0] > -0.03
    assert len(read_card(tmp_path / "v").trained_on["hard"]) == 40


def test_the_bags_of_learn_train_at_a_stride_that_follows_from_the_baseline(tmp_path):
    records = []
    for index, (horizon, stride) in enumerate([(4, 5), (8, 2), (16, 3)]):
        spec = f"fixed:{horizon}"
        for one in HARD.rollouts(8, None, spec, first=100 * index) + EASY.rollouts(
            1, None, spec, first=index
        ):
            info = replace(
                one.info, selector="learn", stride=stride, assignment=Assignment(spec, {spec: 1.0})
            )
            records.append(replace(one, info=info))
    card = train_verifier(
        written(tmp_path / "bags", records), tmp_path / "v", baseline=8, seed=0, task="hard"
    )
    assert (list(card.tasks), card.stride, card.baseline, card.verdict) == (["hard"], 4, 8, "more rollouts")
