"""Folders of every format open, choose as they did, and can be carried into the present format."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from stored_choices import seeded_queries

from pav_core import PavError
from pav_core.control.selectors.registry import make_selector
from pav_core.policies.base import PolicyInfo
from pav_core.verifier.card import CARD_FILE, read_card
from pav_core.verifier.checkpoint import Rule, load_verifier, update_task, write_rules
from pav_core.verifier.verdict import Verdict

SAMPLES = Path(__file__).parents[1] / "samples"
CHOICES = json.loads((SAMPLES / "verifier_choices.json").read_bytes())


def unpacked(name, tmp_path):
    shutil.unpack_archive(SAMPLES / f"{name}.zip", tmp_path / name)
    return tmp_path / name


def choices(folder, spec):
    card = read_card(folder)
    selector = make_selector(spec, PolicyInfo("p", card.policy_fingerprint, frozenset({"context"})), folder)
    queries = seeded_queries(card.context_dim, card.action_dim, card.chunk_length)
    return " ".join(str(selector.select(*query).horizon) for query in queries)


@pytest.mark.parametrize("name", CHOICES)
def test_it_chooses_as_it_did_and_so_does_a_copy_in_the_present_format(name, tmp_path):
    folder = unpacked(name, tmp_path)
    card = read_card(folder)
    task = min(card.trained_on)
    write_rules(tmp_path / "copy", {task: Rule(9, (folder, card.operating_point), "deploy", "It won.")})
    for spec, horizons in CHOICES[name].items():
        assert choices(folder, spec) == choices(tmp_path / "copy", spec) == horizons


@pytest.mark.parametrize(
    ("spec", "horizons"),
    [
        ("pav:task=corridor", "20 20 5 5 5 5 5 5 5 5 25 25 15 5 15 15 5 10" + " 5" * 12),
        ("pav:0.003,task=corridor", "15 15 5 5 5 5 5 5 5 5 15 15 15 5 10 10" + " 5" * 14),
        ("pav:task=easy", "15" + " 15" * 29),
    ],
)
def test_each_task_of_format_3_chooses_as_it_did(spec, horizons, tmp_path):
    assert choices(unpacked("verifier_format_3", tmp_path), spec) == horizons


def test_the_manuals_lines_of_python_choose_as_the_selector_does(tmp_path):
    for name, stored in CHOICES.items():
        verifier = load_verifier(unpacked(name, tmp_path))
        card = verifier.card
        proposal, state = next(seeded_queries(card.context_dim, card.action_dim, card.chunk_length))
        outputs = verifier.scorer()(proposal.context, proposal.actions, state)
        steps = verifier.recipe.choose(outputs, verifier.card.stride, verifier.card.operating_point).horizon
        assert steps == int(stored["pav"].split()[0])


def test_a_verdict_on_one_task_of_format_2_leaves_the_other_alone(tmp_path):
    folder = unpacked("verifier_format_2_two_tasks", tmp_path)
    before = read_card(folder).rule("easy")
    update_task(folder, "corridor", verdict=Verdict("keep fixed:10", "It is worse."))
    assert read_card(folder).rule("easy") == before
    assert set(choices(folder, "pav:task=corridor").split()) == {"10"}
    assert choices(folder, "pav:task=easy") == CHOICES[folder.name]["pav"]


def test_the_card_of_format_2_is_read_whole(tmp_path):
    folder = unpacked("verifier_format_1", tmp_path)
    shutil.copy(SAMPLES / "verifier_format_2_card.json", folder / CARD_FILE)
    card = load_verifier(folder).card
    assert (card.context_source, card.rule("any").baseline, card.rule("any").kept_horizon) == ("state", 7, 7)


def test_a_card_that_does_not_fit_its_weights_is_refused(tmp_path):
    folder = unpacked("verifier_format_2_anchored", tmp_path)
    card = json.loads((folder / CARD_FILE).read_text())
    for change in ({"stride": 4}, {"baseline": 0}, {"watch_source": "state"}):
        (folder / CARD_FILE).write_text(json.dumps(card | change))
        with pytest.raises(PavError, match="does not describe the weights"):
            load_verifier(folder)


def test_deciding_loads_no_training_library(tmp_path):
    code = """
import sys, pathlib, numpy as np
from pav_core.control.selectors.registry import make_selector
from pav_core.policies.base import PolicyInfo
from pav_core.records.proposal import Proposal
policy = PolicyInfo("p", "corridor-1", frozenset({"context"}))
selector = make_selector("pav", policy, pathlib.Path(sys.argv[1]))
print(selector.select(Proposal(0.6 + np.arange(1, 41)[:, None] / 100, np.array([0.6, 8, 0])), [0.6]).horizon)
print(*{"torch", "scipy", "sklearn", "cv2"} & set(sys.modules))
"""
    folder = unpacked("verifier_format_2_watching", tmp_path)
    assert subprocess.check_output([sys.executable, "-c", code, folder], text=True, timeout=120).split() == [
        "20"
    ]
