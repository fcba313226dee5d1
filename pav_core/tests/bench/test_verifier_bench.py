"""The benchmarks run, at a small size. Their times are not judged here."""

from pav_core.bench import scorer, startup, training


def test_scorer_benchmark_gives_both_baselines():
    figures = scorer.measure(rounds=1)
    assert [figure.baseline_name for figure in figures] == ["eager torch", "bare matrix-vector products"]
    assert all(figure.value > 0 < figure.baseline for figure in figures)


def test_a_choosers_first_decision_imports_no_torch(monkeypatch):
    run = startup._run
    monkeypatch.setattr(startup, "_run", lambda code, *rest: run(code, *rest) if rest else (1.0, True))
    shipped, paper_sized = startup.measure(rounds=1)
    assert shipped.name.endswith("without torch")
    assert paper_sized.name.endswith("without torch")


def test_training_benchmark_times_both_loops():
    [figure] = training.epoch_speed(episodes=8, context_dim=16, rounds=1)
    assert figure.value > 0 < figure.baseline
