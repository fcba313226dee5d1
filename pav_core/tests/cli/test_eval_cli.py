"""`pav collect` and `pav eval`."""

import json
from functools import partial

import numpy as np
import pytest
from scripted_world import SliderPolicy, pav, use_in_commands

from pav_core.policies.fake_server import FakePolicyServer, ramp
from pav_core.records.seeds import REPORTING
from pav_core.rollouts.bag import read_episode


@pytest.fixture
def world(monkeypatch, tmp_path):
    use_in_commands(monkeypatch, tmp_path)


def last_line(capsys):
    return capsys.readouterr().err.splitlines()[-1]


def test_collect_adds_only_what_is_missing(world, tmp_path, capsys):
    collect = partial(pav, "collect", "--task", "place_cube", "--out", tmp_path / "bags")
    assert collect("--episodes", 2) == collect("--episodes", 3, "--no-images") == 0
    assert "2 were there already" in capsys.readouterr().out
    records = [read_episode(bag, images=True) for bag in sorted((tmp_path / "bags").iterdir())]
    assert [record.info.initial_state_id for record in records] == ["0", "1", "2"]
    assert [bool(record.boundaries[5].images) for record in records] == [True, True, False]
    assert all(boundary.context is not None for record in records for boundary in record.boundaries.values())
    assert collect("--episodes", 1, "--selector", "fixed:10") == 0
    assert len(list((tmp_path / "bags").iterdir())) == 4


def test_collect_builds_a_context_so_that_bags_without_images_train(monkeypatch, tmp_path):
    use_in_commands(monkeypatch, tmp_path, partial(SliderPolicy, signals=frozenset()))
    assert (
        pav("collect", "--task", "place_cube", "--episodes", 1, "--out", tmp_path / "bags", "--no-images")
        == 0
    )
    [record] = [read_episode(bag, images=True) for bag in (tmp_path / "bags").iterdir()]
    assert record.info.context_source.endswith(":front,side,wrist")
    assert all(one.context is not None and not one.images for one in record.boundaries.values())


def test_eval_writes_its_results(world, tmp_path, capsys):
    options = (
        "--task place_cube --task stack_cubes --selector fixed:5 fixed:50 --selector fixed:5 --episodes 6"
    )
    assert pav("eval", *options.split(), "--json", tmp_path / "new" / "results.json") == 0
    written = json.loads((tmp_path / "new" / "results.json").read_text())
    short, long = written["results"][:2]
    assert written["format_version"] == 2
    assert len(written["results"]) == 4
    assert [short[key] for key in ("task", "selector", "episodes", "mean_horizon")] == [
        "place_cube",
        "fixed:5",
        6,
        5,
    ]
    assert short["successes"] > long["successes"]
    assert short["mean_queries"] > long["mean_queries"]
    assert all(int(episode["scene"]) in REPORTING for episode in written["episodes"])
    assert "fixed:5 against fixed:50" in capsys.readouterr().out
    assert not list((tmp_path / "cache").rglob("*.progress"))


def test_prefetch_hides_the_latency_and_is_never_mixed_with_waiting(world, tmp_path):
    def timed(*options):
        command = [
            "eval",
            "--task",
            "place_cube",
            "--selector",
            "fixed:10",
            "--episodes",
            "1",
            "--latency",
            "0.2",
        ]
        assert pav(*command, *options, "--progress", tmp_path / "kept", "--json", tmp_path / "out.json") == 0
        return json.loads((tmp_path / "out.json").read_text())["episodes"][0]

    waiting, prefetching = timed(), timed("--prefetch")
    assert waiting["idle_seconds"] == pytest.approx(len(waiting["horizons"]) * 4 / 15)
    assert waiting["seconds"] == pytest.approx(waiting["idle_seconds"] + waiting["steps"] / 15)
    assert prefetching["idle_seconds"] == pytest.approx(4 / 15)


def test_eval_resumes_after_ctrl_c(monkeypatch, tmp_path, capsys):
    starts = []

    class Interrupted(SliderPolicy):
        def propose(self, observation, **options):
            if observation.state[0] == 0:
                starts.append(options["seed"])
                if len(starts) == 4:
                    raise KeyboardInterrupt
            return super().propose(observation, **options)

    use_in_commands(monkeypatch, tmp_path, Interrupted)
    command = ["eval", "--task", "place_cube", "--selector", "random", "--episodes", "5"]
    assert (pav(*command), pav(*command)) == (130, 0)
    assert len(starts) == 5 + 1
    assert "Resuming: 3 episodes" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--selector best", "Choose from learn, pav, fixed:N, random"),
        ("--task juggle", "Choose from place_cube"),
        ("--selector dvac", "needs estimates"),
        ("--selector pav --verifier nowhere", "no verifier in"),
        ("--selector random --episodes 9999999", "at most 100000"),
        ("--selector random --latency 200", "in seconds, from 0 to 1"),
        ("--selector random --prefetch", "--latency 0.2"),
        ("--selector random --latency 0.2 --overlap 1", "Add --prefetch"),
        ("--selector random --latency 0.2 --prefetch --overlap 501", "overlap"),
        ("--selector random --json .", "Is a directory"),
        ("--selector random --progress notes.txt", "Cannot keep progress in notes.txt"),
    ],
)
def test_bad_input_gives_one_line(world, tmp_path, monkeypatch, capsys, options, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("My notes, which are no progress file.")
    assert pav("eval", *options.split()) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
    assert (tmp_path / "notes.txt").read_text().startswith("My notes")


def test_bad_chunks_from_a_server_are_counted_in_the_real_simulator(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    def script(request):
        return {"actions": ramp(request, np.nan if len(server.requests) == 1 or broken else 0)}

    with FakePolicyServer(script) as server:
        command = f"eval --task press_button --selector fixed:50 --episodes 2 --policy {server.url}".split()
        broken = False
        assert pav(*command, "--json", tmp_path / "results.json") == 0
        assert "1 aborted: The policy's chunk holds nan" in capsys.readouterr().out
        broken = True
        assert pav(*command) == 1
        assert "Every episode was aborted. The policy's chunk holds nan" in last_line(capsys)
    [row] = json.loads((tmp_path / "results.json").read_text())["results"]
    assert (row["episodes"], row["successes"], row["aborted"]) == (2, 0, 1)
