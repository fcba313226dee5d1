from pav_core.cli.main import main
from pav_core.evaluation.workers.runner import Runner
from pav_core.evaluation.workers.worker import Job, Setup
from pav_core.plugins.franka.builtin import SHIPPED_POLICY, SHIPPED_VERIFIER
from pav_core.records.seeds import TUNING


def test_the_shipped_pair_places_a_cube_with_few_queries():
    with Runner() as runner:
        records = list(runner.run(Job("place_cube", "pav", seed) for seed in TUNING[:5]))
    assert [record.outcome for record in records] == ["success"] * 5
    assert max(len(record.decisions) for record in records) < 10


def test_the_shipped_weights_stay_under_15_mb():
    assert (
        sum(path.stat().st_size for path in [*SHIPPED_POLICY.iterdir(), *SHIPPED_VERIFIER.iterdir()]) < 15e6
    )


def test_rebuild_gives_a_policy_and_a_verifier_that_run_together(tmp_path):
    sizes = ["--demonstrations", "2", "--steps", "20", "--rollouts", "2"]
    assert main(["rebuild", "--out", str(tmp_path), *sizes]) == 0
    with Runner(Setup(f"builtin:{tmp_path / 'policy'}", tmp_path / "verifier")) as runner:
        [record] = runner.run([Job("press_button", "pav", TUNING[0])])
    assert len(record.decisions[0].choice.scores) == 10
