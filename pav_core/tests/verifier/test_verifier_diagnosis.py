import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from verifier_samples import bags, constant_verifier

from pav_core import PavError
from pav_core.bench.synthetic import synthetic_episodes
from pav_core.cli.main import main
from pav_core.rollouts.rollout_set import RolloutSet
from pav_core.verifier.checkpoint import save_verifier
from pav_core.verifier.diagnosis import collapsed_horizons, diagnose
from pav_core.verifier.recipes.registry import make_recipe
from pav_core.verifier.training import train


def test_a_trained_predictor_follows_the_actions_on_held_out_episodes(tmp_path):
    rollouts = RolloutSet(synthetic_episodes(100, chunk_length=15, steps=30))
    diagnosis = diagnose(
        train(rollouts, make_recipe("paper", {"epochs": 8, "keep": "last"}), tmp_path), rollouts
    )
    assert (diagnosis.episodes, diagnosis.left_out) == (16, 84)
    cosines = diagnosis.cosines
    assert cosines["executed"] > max(cosines["swapped"] + 0.2, cosines["zero"] + 0.2, cosines["reversed"])
    assert diagnosis.calibration[0].observed < diagnosis.calibration[-1].observed
    assert diagnosis.warnings == []


def test_figures_by_hand():
    # Two episodes of one task with one query each, so each is the other's donor.
    records = list(synthetic_episodes(3, steps=10, first_seed=2))[::2]
    records = [
        replace(record, outcome=outcome)
        for record, outcome in zip(records, ["success", "failure"], strict=True)
    ]
    assert [len(record.decisions) for record in records] == [1, 1]
    verifier = constant_verifier(0.95)
    predictor = verifier.network.predictor
    contexts = torch.tensor(
        np.array([[record.boundaries[step].context for step in (0, 5, 10)] for record in records])
    )
    chunks = torch.tensor(np.array([record.decisions[0].actions[:10] for record in records]))
    variants = {"executed": chunks, "swapped": chunks.flip(0), "reversed": chunks.flip(1), "zero": 0 * chunks}
    expected = {
        name: torch.cosine_similarity(predictor(contexts[:, 0], given), predictor.encode(contexts[:, 1:]), -1)
        .mean()
        .item()
        for name, given in variants.items()
    }
    diagnosis = diagnose(verifier, RolloutSet(records))
    assert diagnosis.cosines == pytest.approx(expected, abs=1e-6)
    assert [row.estimate for row in diagnosis.calibration] == pytest.approx([0.95**2] * 2)
    assert [row.observed for row in diagnosis.calibration] == [1, 0]
    assert diagnosis.horizons == dict.fromkeys(range(5, 55, 5), 0) | {20: 2}


@pytest.mark.parametrize(
    ("counts", "collapsed"),
    [
        ([5, 90, 0, 5], [10]),
        ([0, 50, 49, 1], [10, 15]),
        ([50, 0, 50, 0], []),
        ([10, 80, 5, 5], []),
        ([60, 40], []),
    ],
)
def test_what_counts_as_collapsed(counts, collapsed):
    assert collapsed_horizons({5 * (block + 1): count for block, count in enumerate(counts)}) == collapsed


@pytest.mark.parametrize(
    ("card", "message"), [({"policy_fingerprint": "other"}, "another policy"), ({"stride": 4}, "stride 5")]
)
def test_episodes_of_another_kind_are_refused(card, message):
    with pytest.raises(PavError, match=message):
        diagnose(constant_verifier(0.95, **card), RolloutSet(synthetic_episodes(1)))


def test_command_warns_of_a_constant_verifier_on_its_training_episodes(tmp_path, capsys):
    save_verifier(tmp_path / "v", constant_verifier(0.95, trained_on={"walk_0": ["0", "2"], "walk_1": ["1"]}))
    folder = bags(tmp_path / "bags", synthetic_episodes(3))
    assert main(["diagnose", str(tmp_path / "v"), folder, "--json", str(tmp_path / "d.json")]) == 0
    printed = capsys.readouterr().out
    for words in (
        "swapped",
        "mean 20.0 steps",
        "collapsed into a fixed horizon",
        "flatter",
        "little use of actions",
    ):
        assert words in printed
    assert len(json.loads((tmp_path / "d.json").read_text())["warnings"]) == 3
