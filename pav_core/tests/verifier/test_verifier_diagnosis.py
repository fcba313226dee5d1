import json
from dataclasses import replace

import pytest
from verifier_samples import bags, constant_model

from pav_core import PavError
from pav_core.bench.synthetic import synthetic_episodes
from pav_core.cli.main import main
from pav_core.verifier.diagnosis import collapsed_horizons, diagnose

POINTS = {"walk_0": 0.9, "walk_1": 0.9}


def test_figures_by_hand():
    records = list(synthetic_episodes(5, steps=10, first_seed=2))[::2]
    outcomes = "success", "aborted", "success"
    records = [replace(one, outcome=outcome) for one, outcome in zip(records, outcomes, strict=True)]
    assert [len(record.decisions) for record in records[:2]] == [1, 1]
    model = constant_model(0.95, trained_on={"walk_0": [records[2].info.initial_state_id]})
    diagnosis = diagnose(model, POINTS, lambda: records)
    assert (diagnosis.episodes, diagnosis.left_out) == (2, 1)
    assert [row.estimate for row in diagnosis.calibration] == pytest.approx([0.95**2] * 2)
    assert sorted(row.observed for row in diagnosis.calibration) == [0, 1]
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
    ("card", "message"),
    [({"policy_fingerprint": "other"}, "another policy"), ({"context_source": "state"}, "contexts from")],
)
def test_episodes_of_another_kind_are_refused(card, message):
    with pytest.raises(PavError, match=message):
        diagnose(constant_model(0.95, **card), POINTS, lambda: synthetic_episodes(1))


def test_command_warns_of_a_constant_verifier_on_its_training_episodes(tmp_path, capsys):
    constant_model(0.95, trained_on={"walk_0": ["0", "2"], "walk_1": ["1"]}).save(tmp_path / "v")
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
