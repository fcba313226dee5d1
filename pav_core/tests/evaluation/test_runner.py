import os
import subprocess
import sys
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from scripted_world import SETUP, SliderPolicy, train_verifier

from pav_core.evaluation.paired import evaluate
from pav_core.evaluation.workers.runner import Runner
from pav_core.evaluation.workers.worker import Job, Worker
from pav_core.records.errors import PavError

TASK = ["place_cube"]


class Counting(SliderPolicy):
    """Counts the episodes that it starts, and fails once `limit` have run."""

    started = 0

    def __init__(self, limit=np.inf, **changes):
        super().__init__(**changes)
        self.limit, Counting.started = limit, 0

    def propose(self, observation, **options):
        if observation.state[0] == 0:
            if Counting.started >= self.limit:
                raise PavError("The server is gone", "Start it")
            Counting.started += 1
        return super().propose(observation, **options)


def counted(selectors, seeds, progress=None, verifier=None, **policy):
    with Runner(replace(SETUP, policy=partial(Counting, **policy), verifier=verifier)) as runner:
        return evaluate(runner, TASK, selectors, seeds, progress_file=progress), Counting.started


def untimed(record):
    decisions = [replace(one, policy_seconds=0, selector_seconds=0) for one in record.decisions]
    return asdict(replace(record, decisions=decisions))


def die(worker, item):
    os._exit(9)


def test_records_do_not_depend_on_the_workers_or_on_what_ran_before():
    jobs = [
        Job("place_cube", name, seed, contexts=True) for name in ("random", "gripper") for seed in range(10)
    ]
    with Runner(SETUP) as one, Runner(SETUP, workers=2) as two:
        backwards = list(map(untimed, one.run(jobs[::-1])))
        np.testing.assert_equal(list(map(untimed, two.run(jobs))), backwards[::-1])
        with pytest.raises(PavError, match="Unknown task"):
            list(two.run([Job("juggle", "random", 0)]))
        with pytest.raises(PavError, match="A worker process died"):
            list(two.map(die, [None]))
    assert {record["outcome"] for record in backwards} == {"success", "failure"}


def test_every_selector_gets_the_same_scene_and_noise():
    with Runner(SETUP) as runner:
        jobs = [Job("place_cube", "fixed:5", 3), Job("place_cube", "aac", 3), Job("place_cube", "aac", 4)]
        fixed, rival, other_seed = (record.decisions[0].actions for record in runner.run(jobs))
    assert np.array_equal(fixed, rival)
    assert not np.array_equal(fixed, other_seed)


def test_episodes_keep_the_ids_that_collect_knows_stored_ones_by():
    with Runner(SETUP) as runner:
        ids = list(
            runner.map(Worker.episode_id, [Job("place_cube", name, 1) for name in ("random", "fixed:7")])
        )
    assert ids == ["place_cube-0000001-0910b208", "place_cube-0000001-7ac261aa"]


def test_extra_policy_calls_are_counted():
    (rival, fixed), _ = counted(["aac:samples=6", "fixed:10"], [0])
    assert (rival.extra_calls, fixed.extra_calls) == (5 * rival.queries, 0)


def test_a_selector_that_does_not_fit_is_refused_before_the_first_episode():
    with pytest.raises(PavError, match="needs attention"):
        counted(["fixed:5", "autohorizon"], range(3))
    assert Counting.started == 0


def test_a_lost_policy_stops_the_run_and_the_next_run_goes_on(tmp_path):
    selectors, progress = ["fixed:10", "random"], tmp_path / "progress"
    with pytest.raises(PavError, match="The server is gone"):
        counted(selectors, range(5), progress, limit=7)
    assert counted(selectors, range(5), progress) == (counted(selectors, range(5))[0], 3)


def test_progress_of_other_settings_or_weights_is_never_used(tmp_path):
    from pav_core.verifier.checkpoint import update_task

    verifier = train_verifier(tmp_path / "verifier")

    def episodes_run(selector, seed=100, **policy):
        return counted([selector], [seed], tmp_path / "progress", verifier, **policy)[1]

    assert [episodes_run("fixed:10"), episodes_run("fixed:horizon=10")] == [1, 0]
    assert episodes_run("fixed:11") == episodes_run("fixed:10", seed=101) == 1
    assert episodes_run("fixed:10", fingerprint="retrained") == 1
    assert episodes_run("fixed:10", fingerprint="") == episodes_run("fixed:10", fingerprint="") == 1
    assert [episodes_run("pav"), episodes_run("pav")] == [1, 0]
    update_task(verifier, "place_cube", operating_point=0.5, source="a test")
    assert episodes_run("pav") == 1
    assert episodes_run(f"pav:0.5,verifier={train_verifier(tmp_path / 'other', seed=8)}") == 1


def test_shuffled_draws_from_pavs_horizons_and_seen_scenes_are_flagged(tmp_path, caplog):
    verifier = train_verifier(tmp_path / "verifier", test_share=0)
    results, _ = counted(["shuffled:0.3"], range(10, 16), verifier=verifier)
    control, own = ([one for one in results if one.selector == name] for name in ("shuffled:0.3", "pav:0.3"))
    assert len(control) == len(own) == 6
    assert {h for one in control for h in one.horizons} <= {h for one in own for h in one.horizons}
    assert "trained or tuned on 2 of these scenes" in caplog.text


def test_workers_end_with_a_killed_parent_and_need_no_bag_libraries():
    script = """if True:
        import os, sys
        from scripted_world import SETUP, Job, Runner
        import pav_core.evaluation.paired
        runner = Runner(SETUP, workers=2)
        list(runner.run([Job("place_cube", "random", 0)]))
        print({"cv2", "mcap", "rosbags", "torch"} & set(sys.modules), flush=True)
        os.kill(os.getpid(), 9)"""
    # The workers share the pipe, so reading it to its end waits for them.
    run = subprocess.run(
        [sys.executable, "-c", script],
        cwd=Path(__file__).parents[3] / "test_support",
        capture_output=True,
        timeout=120,
    )
    assert (run.returncode, run.stdout) == (-9, b"set()\n")
