"""From `pav probe` to a verdict, with a baseline."""

import json
import shutil
from dataclasses import replace

import pytest
from corridor import Corridor
from scripted_world import pav, use_in_commands

from pav_core.evaluation.probe import sweep_horizons
from pav_core.records.episode import HINDSIGHT
from pav_core.rollouts.bag import write_episode
from pav_core.verifier.card import read_card
from pav_core.verifier.checkpoint import update_task
from pav_core.verifier.verdict import Verdict

TASK = ("--task", "place_cube")


@pytest.fixture(autouse=True)
def world(monkeypatch, tmp_path):
    use_in_commands(monkeypatch, tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("anchored")
    with pytest.MonkeyPatch.context() as patch:
        use_in_commands(patch, folder)
        words = ("--no-images", "--episodes", 24, "--baseline", "fixed:25", "--out", folder / "bags")
        assert pav("collect", *TASK, *words) == 0
    assert pav("train", folder / "bags", "--out", folder / "verifier") == 0
    return folder


@pytest.fixture
def verifier(recorded, tmp_path):
    return shutil.copytree(recorded / "verifier", tmp_path / "verifier")


def ends_with_the_stored_verdict(capsys, folder):
    card = read_card(folder)
    return capsys.readouterr().out.splitlines()[-1] == f"Verdict: {card.verdict}. {card.verdict_reason}"


def test_the_recorded_baseline_chooses_the_recipe(verifier):
    card = read_card(verifier)
    assert (card.recipe, card.baseline) == ("anchored", 25)
    assert json.loads((verifier / "verifier.json").read_text())["verdict"] in (
        "more rollouts",
        "keep fixed:25",
    )


def test_eval_meets_the_baseline_and_stores_and_reports_the_verdict(verifier, capsys, tmp_path):
    words = ("--verifier", verifier, "--episodes", 3, "--json", "r.json", "--report", "r.html")
    assert pav("eval", *TASK, *words) == 0
    assert ends_with_the_stored_verdict(capsys, verifier)
    card = read_card(verifier)
    assert json.loads((tmp_path / "r.json").read_text())["verdict"] == card.verdict
    assert f"Verdict: {card.verdict}." in (tmp_path / "r.html").read_text()
    assert "3 episodes" in card.verdict_reason


def test_the_verdict_on_another_operating_point_is_not_stored(verifier, capsys):
    before = read_card(verifier)
    assert pav("eval", *TASK, "--verifier", verifier, "--episodes", 2, "--selector", "pav:1", "fixed:25") == 0
    assert "Verdict: " in capsys.readouterr().out
    assert read_card(verifier) == before


def test_keep_runs_the_baseline_and_only_the_baseline_can_change_that(verifier, capsys, tmp_path):
    update_task(verifier, "place_cube", operating_point=1)
    update_task(verifier, "place_cube", verdict=Verdict.keep(25, "It is worse."))
    words = (
        "--verifier",
        verifier,
        "--episodes",
        2,
        "--json",
        "r.json",
        "--selector",
        "pav",
        "pav:1",
        "fixed:1",
    )
    assert pav("eval", *TASK, *words) == 0
    assert (read_card(verifier).verdict, read_card(verifier).verdict_reason) == (
        "keep fixed:25",
        "It is worse.",
    )
    plain, forced, _ = json.loads((tmp_path / "r.json").read_text())["results"]
    assert plain["mean_horizon"] == forced["mean_horizon"] != 25


def test_tune_runs_the_baseline_and_ends_with_the_verdict(verifier, capsys):
    assert pav("tune", verifier, "--episodes", 3) == 0
    assert ends_with_the_stored_verdict(capsys, verifier)
    assert "fixed:25" in read_card(verifier).verdict + read_card(verifier).verdict_reason


def test_diagnose_simulates_where_it_is_given_no_bags(verifier, capsys, tmp_path):
    assert pav("diagnose", verifier, "--episodes", 4, "--json", "d.json") == 0
    figures = json.loads((tmp_path / "d.json").read_text())
    assert (figures["episodes"], figures["left_out"]) == (4, 0)
    assert "An old plan costs most" in capsys.readouterr().out


def test_a_network_is_never_deployed_on_training_alone(recorded, capsys, tmp_path):
    assert pav("train", recorded / "bags", "--recipe", "paper", "--epochs", 1, "--out", "value") == 0
    assert ends_with_the_stored_verdict(capsys, tmp_path / "value")
    assert (read_card(tmp_path / "value").verdict, read_card(tmp_path / "value").baseline) == (
        "more rollouts",
        25,
    )


@pytest.mark.parametrize(
    ("changes", "words", "cause"),
    [
        ([{"baseline": 0}] * 2, ("--recipe", "anchored"), "name none. Add --baseline"),
        ([{"baseline": 5}, {"baseline": 7}], (), "fixed:5 and fixed:7"),
        ([{}] * 2, ("--baseline", "fixed:41"), "longer than the recorded chunks of 40"),
        ([{"selector": HINDSIGHT}] * 2, (), "--recipe paper"),
    ],
)
def test_what_training_refuses(changes, words, cause, capsys, tmp_path):
    for record, change in zip(Corridor().rollouts(2), changes, strict=True):
        write_episode(tmp_path / "bags", replace(record, info=replace(record.info, **change)))
    assert pav("train", "bags", "--out", "v", *words) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert cause in line


@pytest.mark.parametrize("text", ["7", "random", "fixed", "fixed:0", "fixed:2.5", "fixed:9999", "fixed:x=3"])
def test_a_baseline_is_a_fixed_horizon(text, capsys):
    with pytest.raises(SystemExit):
        pav("train", "bags", "--out", "v", "--baseline", text)
    assert "The baseline is" in capsys.readouterr().err


def test_probe_names_the_baseline(capsys, tmp_path):
    words = ("--episodes", 10, "--horizon", 35, 50, "--json", "p.json")
    assert pav("probe", *TASK, *words) == 0
    probe = json.loads((tmp_path / "p.json").read_text())
    best = max(probe["sweep"], key=lambda row: (row["successes"], -row["mean_queries"]))
    assert probe["baseline"] == best["selector"]
    assert f"Baseline: {best['selector']}." in capsys.readouterr().out


def test_the_sweep_spans_one_block_to_the_whole_chunk():
    assert sweep_horizons(5, 50) == [5, 8, 13, 20, 32, 50]
    assert sweep_horizons(5, 3) == [3]
