import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from safetensors.torch import load, save_file

from pav_core import PavError
from pav_core.policies.base import PolicyInfo
from pav_core.verifier.card import CARD_FILE, WEIGHTS_FILE, read_card, write_card
from pav_core.verifier.checkpoint import (
    load_verifier,
    save_verifier,
    store_operating_point,
)

CONTEXT = frozenset({"context"})


@pytest.fixture
def folder(tmp_path):
    """A folder in format 1, which every release must open. Its weights repeat, so that it packs small."""
    shutil.unpack_archive(Path(__file__).parents[1] / "samples/verifier_format_1.zip", tmp_path / "verifier")
    return tmp_path / "verifier"


def test_format_1_gives_the_same_outputs_as_ever(folder, tmp_path):
    save_verifier(tmp_path / "copy", load_verifier(folder))
    for verifier in map(load_verifier, (folder, tmp_path / "copy")):
        q = verifier.network(torch.arange(6.0), torch.arange(120.0).sin().view(15, 8))
        assert q.tolist() == pytest.approx([0.319613, 0.727562, 0.936811], abs=1e-5)
        assert (verifier.recipe.name, verifier.card.operating_point) == ("paper", 0.9)
        assert verifier.card.trained_on == {"place_cube": ["0", "1"]}


def test_a_value_verifier_in_format_1_gives_the_same_outputs_as_ever(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "samples/verifier_format_1_value.zip", tmp_path)
    verifier = load_verifier(tmp_path)
    values = verifier.network(torch.arange(6.0), torch.arange(120.0).sin().view(15, 8), torch.ones(8))
    assert values.tolist() == pytest.approx([0.105105, 0.016774, 0.014164], abs=1e-5)
    assert (verifier.recipe.name, verifier.card.operating_point) == ("value", 0.005)


def test_format_1_decides_without_torch(folder):
    code = f"""
import sys, pathlib, numpy as np
from pav_core.control.selectors.registry import make_selector
from pav_core.policies.base import PolicyInfo
from pav_core.records.proposal import Proposal
policy = PolicyInfo("p", "sample", frozenset({{"context"}}))
selector = make_selector("pav", policy, pathlib.Path({str(folder)!r}))
choice = selector.select(Proposal(np.sin(np.arange(120.0)).reshape(15, 8), np.arange(6.0)), np.zeros(8))
print(*choice.q, len({{"torch", "onnx"}} & set(sys.modules)))
"""
    printed = subprocess.check_output([sys.executable, "-c", code], text=True, timeout=120)
    assert list(map(float, printed.split())) == pytest.approx([0.319613, 0.727562, 0.936811, 0], abs=1e-5)


def test_format_2_holds_baseline_verdict_and_context_source(folder):
    old = read_card(folder)
    assert (old.format_version, old.baseline, old.verdict, old.context_source) == (1, 0, "", "")
    new = {
        "baseline": 7,
        "verdict": "keep fixed:7",
        "verdict_reason": "It is worse.",
        "context_source": "state",
    }
    write_card(folder, old, **new)
    assert load_verifier(folder).card == old.model_copy(update=new | {"format_version": 2})
    shutil.copy(Path(__file__).parents[1] / "samples/verifier_format_2_card.json", folder / CARD_FILE)
    assert load_verifier(folder).card == old.model_copy(update=new | {"format_version": 2})
    load_verifier(folder).check_policy(PolicyInfo("actions only", "sample"))


def test_a_loaded_network_that_is_changed_scores_as_changed(folder):
    verifier = load_verifier(folder)
    with torch.no_grad():
        verifier.network.local_verifier[3].bias.fill_(1000)
    assert replace(verifier).scorer()([0] * 6, [[0] * 8] * 5).tolist() == [1]


def cut(name):
    return lambda folder: (folder / name).write_bytes((folder / name).read_bytes()[:-40])


def edit_card(**changes):
    return lambda folder: (folder / CARD_FILE).write_text(
        json.dumps(read_card(folder).model_dump() | changes)
    )


def edit_weights(change):
    def damage(folder):
        weights = load((folder / WEIGHTS_FILE).read_bytes())
        change(weights)
        save_file(weights, folder / WEIGHTS_FILE)

    return damage


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (shutil.rmtree, "There is no verifier in"),
        (lambda folder: (folder / WEIGHTS_FILE).unlink(), "weights.safetensors is missing"),
        (cut(WEIGHTS_FILE), "weights.safetensors is cut short"),
        (cut(CARD_FILE), "verifier.json is cut short"),
        (lambda folder: (folder / CARD_FILE).write_text("[" * 100_000), "damaged"),
        (
            edit_weights(lambda weights: weights.pop("local_verifier.1.bias")),
            "lacks the weight local_verifier.1.bias",
        ),
        (edit_weights(lambda weights: weights["local_verifier.1.bias"].fill_(torch.nan)), "is damaged"),
        (edit_card(context_dim=7), r"has size \(6,\), but verifier.json calls for \(7,\)"),
        (edit_card(context_dim=10**12), "context_dim"),
        (edit_card(format_version=3), "format version 3.*Update PAV"),
        (edit_card(recipe="soup"), "unknown recipe"),
        (edit_card(operating_point=90), "beta"),
    ],
)
def test_a_damaged_folder_is_refused(folder, damage, message):
    damage(folder)
    with pytest.raises(PavError, match=message):
        load_verifier(folder)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (PolicyInfo("p", "other", CONTEXT, 6), "another policy: fingerprint sample, against other"),
        (PolicyInfo("p", "", CONTEXT, 7), "another policy: a context 6 wide, against 7"),
        (PolicyInfo("p", "sample"), "gives no context"),
    ],
)
def test_another_policy_is_refused(folder, policy, message):
    with pytest.raises(PavError, match=message):
        load_verifier(folder).check_policy(policy)


@pytest.mark.parametrize(("fingerprint", "warned"), [("sample", False), ("", True)])
def test_a_policy_without_fingerprint_passes_with_a_warning(folder, fingerprint, warned, caplog):
    load_verifier(folder).check_policy(PolicyInfo("p", fingerprint, CONTEXT, 6))
    assert bool(caplog.records) == warned


def test_operating_points_are_stored_and_their_initial_states_add_up(folder):
    store_operating_point(folder, 0.88, "simulation", {"a": ["1"], "b": ["5"]})
    store_operating_point(folder, 0.91, "bags", {"a": ["2"]})
    with pytest.raises(PavError, match="beta"):
        store_operating_point(folder, 1.5, "a slip", {})
    card = load_verifier(folder).card
    assert (card.operating_point, card.operating_point_source) == (0.91, "bags")
    assert card.tuned_on == {"a": ["1", "2"], "b": ["5"]}
