import shutil
from dataclasses import replace

import numpy as np
import pytest
from scripted_world import pav, results, train_verifier, use_in_commands

from pav_core.evaluation.tuning import choose_selector
from pav_core.records.errors import PavError
from pav_core.records.seeds import TUNING
from pav_core.verifier.card import read_card, read_weights, write_folder

SWEEP = [
    *results("careful", "s" * 80 + "f" * 20, queries=30),
    *results("nearly", "f" * 6 + "s" * 79 + "f" * 15, queries=20),
    *results("hasty", "s" * 73 + "f" * 27, queries=10),
    *results("reckless", "s" * 20 + "f" * 80, queries=5),
]


@pytest.fixture(scope="module")
def constant_verifier(tmp_path_factory):
    """Gives q = 0.95 throughout: horizons of 10, 20, 30 and 50 at a beta of 0.92, 0.9, 0.88 and 0.8."""
    folder = train_verifier(tmp_path_factory.mktemp("verifier"), test_share=0)
    card = read_card(folder)
    weights = read_weights(folder, card)
    last = max(name.rpartition(".")[0] for name in weights if name.startswith("local_verifier."))
    weights[f"{last}.weight"] = np.zeros_like(weights[f"{last}.weight"])
    weights[f"{last}.bias"] = np.full_like(weights[f"{last}.bias"], np.log(0.95 / 0.05))
    write_folder(folder, card, weights)
    return folder


@pytest.fixture
def verifier(constant_verifier, monkeypatch, tmp_path):
    use_in_commands(monkeypatch, tmp_path)
    return shutil.copytree(constant_verifier, tmp_path / "verifier")


def collect(folder, *options, seed=100, episodes=6):
    options = "--task", "place_cube", "--no-images", "--seed", seed, "--episodes", episodes, *options
    assert pav("collect", "--out", folder, *options) == 0


@pytest.mark.parametrize(
    ("budget", "expected"), [(None, "nearly"), (99, "careful"), (19.9, "hasty"), (5, "reckless")]
)
def test_the_choice(budget, expected):
    assert choose_selector(SWEEP, budget).selector == expected


def test_equal_success_goes_to_fewer_queries():
    cheap = [replace(one, selector="cheap", horizons=(10,)) for one in SWEEP[:100]]
    assert choose_selector(SWEEP + cheap, 99).selector == "cheap"


def test_a_budget_that_nothing_meets_names_the_cheapest():
    with pytest.raises(PavError, match="the cheapest, reckless, takes 5"):
        choose_selector(SWEEP, 4)


def test_tuning_in_simulation_stores_the_point_and_its_scenes(verifier, caplog):
    assert pav("tune", verifier, "--episodes", 3, "--max-queries", 1.9) == 0
    card = read_card(verifier)
    assert card.operating_point == 0.8  # Only a horizon of 50 ends an episode in one query.
    assert "simulation" in card.operating_point_source
    assert card.tuned_on == {"place_cube": [str(seed) for seed in TUNING[:3]]}
    options = ["--task", "place_cube", "--selector", "pav", "--episodes", "1", "--seed"]
    assert pav("eval", *options, TUNING.start, "--verifier", verifier) == 0
    assert "trained or tuned on 1 of these scenes" in caplog.text


def test_the_same_search_tunes_a_rival(verifier, capsys):
    assert (
        pav("tune", "--selector", "fixed", "--task", "place_cube", "--episodes", 3, "--max-queries", 1.9) == 0
    )
    assert capsys.readouterr().out.endswith("Chosen in simulation: fixed:50\n")


def test_bags_give_queries_but_no_success(verifier, tmp_path, capsys):
    collect(tmp_path / "bags", "--selector", "fixed:5", seed=9)  # Training had seeds 0 to 11.
    assert pav("tune", verifier, "--bags", tmp_path / "bags") == 0
    assert "From 3 held-out bags" in capsys.readouterr().out
    assert read_card(verifier).tuned_on == {}
    # These episodes take from 41 to 60 steps: at most three queries at a horizon of 20, and more at 15.
    assert pav("tune", verifier, "--bags", tmp_path / "bags", "--max-queries", 3) == 0
    card = read_card(verifier)
    assert (card.operating_point, card.tuned_on) == (0.9, {"place_cube": ["12", "13", "14"]})
    assert "estimated on 3 held-out bags" in card.operating_point_source


def test_bags_of_trials_give_success_too(verifier, tmp_path):
    other = train_verifier(tmp_path / "other")
    for selector in ("pav:0.92", "pav:beta=0.85", f"pav:0.01,verifier={other}"):
        collect(tmp_path / "bags", "--selector", selector, "--verifier", verifier, episodes=8)
    assert pav("tune", verifier, "--bags", tmp_path / "bags") == 0
    card = read_card(verifier)
    assert card.operating_point == 0.92
    assert "outcomes of 16 held-out bags" in card.operating_point_source


def test_bags_of_the_verifier_and_of_its_baseline_are_compared(verifier, tmp_path, capsys):
    collect(tmp_path / "bags", "--selector", "pav", "--verifier", verifier)
    collect(tmp_path / "bags", "--selector", "fixed:25", seed=200)
    assert pav("tune", verifier, "--bags", tmp_path / "bags", "--baseline", "fixed:25") == 0
    assert "against fixed:25" in capsys.readouterr().out


def test_bags_that_were_trained_on_are_refused(verifier, tmp_path, capsys):
    collect(tmp_path / "bags", seed=0, episodes=2)
    assert pav("tune", verifier, "--bags", tmp_path / "bags", "--max-queries", 9) == 1
    assert "2 were trained on" in capsys.readouterr().err
    assert read_card(verifier).operating_point == 0.9
