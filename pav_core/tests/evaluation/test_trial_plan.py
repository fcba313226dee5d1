"""The selectors and scenes of a series that names none."""

import pytest

from pav_core.evaluation.trial_plan import first_scene, series_selectors, trained_since, with_baseline
from pav_core.records.seeds import REPORTING
from pav_core.verifier.card import Card

SIZES = {"context_dim": 1, "action_dim": 8, "stride": 5, "chunk_length": 50}
CARD = Card(
    **SIZES,
    recipe="value",
    settings={},
    policy_fingerprint="",
    operating_point=0,
    baseline=15,
    trained_on={"fold": ["9", "49", "left corner"], "wipe": ["70"]},
)


@pytest.mark.parametrize(
    ("named", "baseline", "card", "selectors", "scene"),
    [
        ([], 0, None, ["random"], 0),
        ([], 10, None, ["random:baseline=10"], 0),
        ([], 0, CARD, ["explore:baseline=15"], 50),
        (["random"], 10, CARD, ["random:baseline=10"], 0),
        (["random:20"], 10, None, ["random:20"], 0),
        (["pav", "fixed:10"], 10, CARD, ["fixed:10", "pav"], REPORTING.start),
    ],
)
def test_a_recording_explores_around_what_is_known(named, baseline, card, selectors, scene):
    assert series_selectors(named, baseline, card) == selectors
    assert first_scene(selectors, "fold", card) == scene


def test_pav_meets_the_baseline_that_is_named_beside_it():
    assert with_baseline(["pav"], 10) == ["pav", "fixed:10"]
    assert with_baseline(["pav", "fixed:5"], 10) == ["pav", "fixed:5", "fixed:10"]
    assert with_baseline(["random"], 10) == ["random"]


def test_new_weights_are_noticed(tmp_path):
    (tmp_path / "weights.safetensors").touch()
    written = (tmp_path / "weights.safetensors").stat().st_mtime
    assert trained_since(tmp_path, written - 1)
    assert not trained_since(tmp_path, written + 1)
