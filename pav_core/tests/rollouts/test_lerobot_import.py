"""`pav import-lerobot`, on data sets that LeRobot's own classes wrote."""

import json
import re
import shutil
from pathlib import Path

import lerobot_samples as samples
import numpy as np
import pytest

from pav_core.cli.main import main
from pav_core.rollouts.bag import read_episode

pyarrow = pytest.importorskip("pyarrow", reason="needs the lerobot-data extra")
parquet = pytest.importorskip("pyarrow.parquet")

SAMPLES = Path(__file__).parents[1] / "samples"


@pytest.fixture
def dataset(tmp_path):
    return shutil.copytree(SAMPLES / "lerobot_v3.0", tmp_path / "pushing")


@pytest.fixture
def run(dataset, tmp_path):
    def run(*words, folder=dataset):
        return main(["import-lerobot", str(folder), "--out", str(tmp_path / "bags"), *map(str, words)])

    return run


def episodes(tmp_path):
    return [read_episode(bag, images=True) for bag in sorted((tmp_path / "bags").glob("*"))]


def change_info(dataset, change):
    path = dataset / "meta/info.json"
    info = json.loads(path.read_text())
    change(info)
    path.write_text(json.dumps(info))


def change_cell(dataset, column, row, value):
    [path] = dataset.glob("data/*/*.parquet")
    rows = parquet.read_table(path).to_pydict()
    rows[column][row] = value
    parquet.write_table(pyarrow.table(rows), path)


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
def test_each_step_keeps_its_state_action_and_pictures(version, run, tmp_path, capsys):
    assert run("--chunk-length", 8, "--stride", 3, folder=SAMPLES / f"lerobot_{version}") == 0
    assert "3 episodes" in (said := capsys.readouterr().out)
    assert "only `pav train --recipe paper`" in said
    records = episodes(tmp_path)
    assert [record.outcome for record in records] == ["success", "failure", "success"]
    assert tuple(record.info.instruction for record in records) == samples.TASKS
    assert list(records[2].boundaries) == [0, 3, 6, 8, 11, 14, 15]
    for number, record in enumerate(records):
        info = record.info
        assert (info.control_rate, info.robot, info.context_source) == (10, "pusher", "colours:top,wrist")
        steps = range(samples.LENGTHS[number] - 1)
        np.testing.assert_array_equal(
            [one.target for one in record.steps], [samples.action(number, k) for k in steps]
        )
        np.testing.assert_array_equal(record.decisions[0].actions[5], samples.action(number, 5))
        for step, boundary in record.boundaries.items():
            np.testing.assert_array_equal(boundary.state, samples.state(number, step))
            np.testing.assert_array_equal(boundary.images["wrist"], 255 - samples.picture(number, step))
            # The next frame differs by 15, and the next episode by 80.
            error = np.abs(boundary.images["top"].astype(int) - samples.picture(number, step))
            assert (error[32, [16, 80]].max(axis=1) < [7, 25]).all()
            assert boundary.context.shape == (2 * 90 + 16 + 3,)


def test_a_sheet_overrides_the_column_also_on_a_second_run(run, tmp_path, capsys):
    sheet = tmp_path / "labels.csv"
    sheet.write_text("Monday\r\nEpisode Index;Success\r\n0;no\r\n\r\nepisode_000001;TRUE\r\n", "utf-8-sig")
    assert run() == run("--labels", sheet) == 0
    assert "Wrote 0 episodes" in capsys.readouterr().out
    assert [record.outcome for record in episodes(tmp_path)] == ["failure", "success", "success"]


def test_without_labels_the_episodes_wait_for_them_and_cameras_can_be_chosen(run, dataset, tmp_path, capsys):
    change_info(dataset, lambda info: info["features"].pop("next.success"))
    assert run("--camera", f"front={samples.VIDEO}") == 0
    assert "3 unlabelled.\nTo label them" in capsys.readouterr().out
    assert {(one.outcome, *one.boundaries[0].images) for one in episodes(tmp_path)} == {
        ("unlabelled", "front")
    }


def test_they_train_the_papers_recipe_and_the_default_one_refuses_them_by_name(run, tmp_path, capsys):
    (tmp_path / "quick.yaml").write_text("epochs: 1")
    train = ["train", str(tmp_path / "bags"), "--out", str(tmp_path / "verifier")]
    assert run() == main(["inspect", str(tmp_path / "bags")]) == 0
    assert capsys.readouterr().out.count("  only with --recipe paper\n") == 3
    assert main(train) == 1
    assert "--recipe paper" in capsys.readouterr().err
    assert main([*train, "--recipe", "paper", "--config", str(tmp_path / "quick.yaml")]) == 0


@pytest.mark.parametrize(
    ("change", "words", "named"),
    [
        ({"codebase_version": "v1.6"}, [], "format 'v1.6', and PAV reads v2.0, v2.1, v3.0"),
        ({"fps": 0}, [], "fps: Input should be greater than 0"),
        ({"features": {"q": {"dtype": "float32"}}}, [], "only ['q']. Name the features that hold its state"),
        ({}, ["--action-column", samples.VIDEO], "is no vector, but video"),
        ({"data_path": "../{file_index:03d}.parquet"}, [], "does not lie in the data set"),
        ({"fps": 30}, [], "frames 0 and 1 lie 0.10 s apart, at 30 Hz"),
        ({}, ["--success-column", "done"], "no feature 'done'"),
        ({}, ["--success-column", "frame_index"], "holds 2, which is neither 0 nor 1"),
        ({}, ["--camera", "front=action"], "no colour pictures named 'action'"),
        ({}, ["--joint-positions"], "its state is 3 wide and its action 2"),
        ({}, ["--chunk-length", 4], "holds no block of 5"),
    ],
)
def test_a_data_set_that_cannot_be_read_is_refused_by_name(
    change, words, named, run, dataset, tmp_path, capsys
):
    change_info(dataset, lambda info: info.update(change))
    assert run(*words) == 1
    assert named in capsys.readouterr().err
    assert not episodes(tmp_path)


@pytest.mark.parametrize(
    ("rows", "named"), [("3,success", "'3' is no episode"), ("1,success\n1.0,failure", "two labels")]
)
def test_a_sheet_that_does_not_fit_is_refused_before_anything_is_written(rows, named, run, tmp_path, capsys):
    (tmp_path / "labels.csv").write_text(f"episode_index,label\n{rows}\n")
    assert run("--labels", tmp_path / "labels.csv") == 1
    assert named in capsys.readouterr().err
    assert not episodes(tmp_path)


@pytest.mark.parametrize(
    ("column", "value", "named"),
    [
        ("action", [0, float("nan")], "Its action is not finite at frame 2"),
        ("episode_index", 9, "holds 6 of the episode's 7 frames"),
        (samples.IMAGE, {"bytes": b"cut", "path": ""}, "no whole JPEG or PNG"),
    ],
)
def test_a_damaged_episode_is_named_and_the_others_are_kept(
    column, value, named, run, dataset, tmp_path, capsys
):
    change_cell(dataset, column, 12 + 2, value)
    assert run("--stride", 2) == 1
    assert named in capsys.readouterr().err.partition("Left out 1 episodes. Episode 1: ")[2]
    assert [len(record.steps) for record in episodes(tmp_path)] == [11, 15]


@pytest.mark.parametrize(
    "pattern", ["videos/*/*/*.mp4", "data/*/*.parquet", "meta/episodes/*/*", "meta/info.json"]
)
def test_a_file_that_was_never_downloaded_is_named(pattern, run, dataset, tmp_path, capsys):
    [path] = dataset.glob(pattern)
    path.write_text("version 1\noid sha256:0\nsize 2980\n")
    assert run() == 1
    assert f"Cannot read {path}" in capsys.readouterr().err
    assert not episodes(tmp_path)


@pytest.mark.parametrize(
    ("state", "action", "words"),
    [
        ("state", "actions", []),
        ("agent_pos", "action", []),
        ("q", "u", ["--state-column", "q", "--action-column", "u"]),
    ],
)
def test_state_and_action_are_found_under_their_usual_names_or_those_given(
    state, action, words, run, dataset, tmp_path
):
    names = {"observation.state": state, "action": action}
    [path] = dataset.glob("data/*/*.parquet")
    table = parquet.read_table(path)
    parquet.write_table(table.rename_columns([names.get(name, name) for name in table.column_names]), path)
    change_info(
        dataset, lambda info: info.update(features={names.get(k, k): v for k, v in info["features"].items()})
    )
    assert run(*words) == 0
    step = episodes(tmp_path)[2].steps[4]
    np.testing.assert_equal((step.measured, step.target), (samples.state(2, 4), samples.action(2, 4)))


def test_an_episode_whose_video_lacks_frames_is_named_and_left_out(run, dataset, tmp_path, capsys):
    [path] = dataset.glob("meta/episodes/*/*.parquet")
    rows = parquet.read_table(path).to_pydict()
    rows[f"videos/{samples.VIDEO}/to_timestamp"][0] -= 3 / samples.FPS
    parquet.write_table(pyarrow.table(rows), path)
    assert run() == 1
    assert re.search("Episode 0: It has 12 frames, but its video .* has 9", capsys.readouterr().err)
    assert [len(record.steps) for record in episodes(tmp_path)] == [6, 15]


def test_so_is_one_whose_own_video_has_another_length(run, tmp_path, capsys):
    folder = shutil.copytree(SAMPLES / "lerobot_v2.1", tmp_path / "older")
    first, _, last = sorted(folder.glob("videos/*/*/*.mp4"))
    shutil.copy(last, first)
    assert run(folder=folder) == 1
    assert re.search("Episode 0: It has 12 frames, but its video .* has 16", capsys.readouterr().err)


def test_after_a_crashed_session_the_whole_episodes_are_imported_and_the_rest_named(
    run, dataset, tmp_path, capsys
):
    for path in list(dataset.glob("**/file-000.parquet")):
        path.with_name("file-001.parquet").write_bytes(path.read_bytes()[:500])
    change_info(dataset, lambda info: info.update(total_episodes=7))
    assert run() == 1
    said = capsys.readouterr().err
    assert re.search(r"Left out 4 episodes.* episodes 3 to 6: .*file-001.parquet has no footer", said)
    assert [record.outcome for record in episodes(tmp_path)] == ["success", "failure", "success"]
