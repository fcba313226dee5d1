"""`pav bench` and the evaluation's benchmarks, in small. No test judges a time."""

import json
from functools import partial

from scripted_world import pav

from pav_core.bench import lockstep, workers


def test_each_figure_stands_beside_its_baseline(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(lockstep, "measure", partial(lockstep.measure, 1, ("fixed:50", "fixed:25")))
    monkeypatch.setattr(workers, "measure", partial(workers.measure, rounds=1, episodes=1))
    assert pav("bench", "lockstep", "workers", "--json", tmp_path / "bench.json") == 0
    steps, episodes = json.loads((tmp_path / "bench.json").read_text())["figures"]
    assert steps["met"] == (min(steps["value"], steps["baseline"]) >= 150)
    assert episodes["met"] == (episodes["value"] >= 1.7 * episodes["baseline"])
    assert f"against {episodes['baseline']:.4g} for one worker" in capsys.readouterr().out


def test_an_unknown_benchmark_lists_the_valid_ones(capsys):
    assert pav("bench", "speed") == 1
    assert "Choose from scorer, training, lockstep, workers" in capsys.readouterr().err
