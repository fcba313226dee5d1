import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load, save_file

from pav_core import PavError
from pav_core.policies.base import PolicyInfo
from pav_core.verifier.card import CARD_FILE, WEIGHTS_FILE, read_card
from pav_core.verifier.checkpoint import load_verifier, update_task

CONTEXT = frozenset({"context"})


@pytest.fixture
def folder(tmp_path):
    """A folder in format 1, which every release must open. Its weights repeat, so that it packs small."""
    shutil.unpack_archive(Path(__file__).parents[1] / "samples/verifier_format_1.zip", tmp_path / "verifier")
    return tmp_path / "verifier"


def cut(name):
    return lambda folder: (folder / name).write_bytes((folder / name).read_bytes()[:-40])


def edit_card(**changes):
    return lambda folder: (folder / CARD_FILE).write_text(
        json.dumps(read_card(folder).model_dump() | changes)
    )


def edit_weights(change):
    def damage(folder):
        weights = {name: one.copy() for name, one in load((folder / WEIGHTS_FILE).read_bytes()).items()}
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
        (edit_weights(lambda weights: weights["local_verifier.1.bias"].fill(np.nan)), "is damaged"),
        (edit_card(context_dim=7), r"has size \(6,\), but verifier.json calls for \(7,\)"),
        (edit_card(context_dim=10**12), "context_dim"),
        (edit_card(any_task=False), "holds no rule"),
        (edit_card(tasks={"a": {"model": "../x"}}), "tasks.a.model"),
        (edit_card(verdict="keep fixed:x"), "verdict"),
        (edit_card(format_version=4), "format version 4.*Update PAV"),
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
    for _ in range(2):
        load_verifier(folder).check_policy(PolicyInfo("warned once", fingerprint, CONTEXT, 6))
    assert len(caplog.records) == warned


def test_operating_points_are_stored_and_their_initial_states_add_up(folder):
    update_task(folder, "a", operating_point=0.88, source="simulation", tuned_on=["1"])
    update_task(folder, "b", tuned_on=["5"])
    update_task(folder, "a", operating_point=0.91, source="bags", tuned_on=["2"])
    with pytest.raises(PavError, match="beta"):
        update_task(folder, "a", operating_point=1.5)
    card = load_verifier(folder).card
    assert (card.rule("a").operating_point, card.rule("a").operating_point_source) == (0.91, "bags")
    assert card.rule("b").operating_point == card.rule("place_cube").operating_point == 0.9
    assert card.tuned_on == {"a": ["1", "2"], "b": ["5"]}
