"""An episode written while it runs, how it counts, and the index that follows a folder."""

import os
import shutil
import signal
import subprocess
import sys
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from foreign_bags import START, write_foreign_bag
from rollout_samples import assert_same, cut, make_detailed_record, make_record, recording_of

from pav_core.records.episode import DISCARDED, DRY_RUN, Boundary
from pav_core.records.errors import PavError
from pav_core.records.proposal import Choice
from pav_core.rollouts import layout, packing, streaming, summary
from pav_core.rollouts.bag import episode_messages, read_bag, read_episode, write_episode
from pav_core.rollouts.folder import labelled_episodes
from pav_core.rollouts.labels import set_label
from pav_core.rollouts.streaming import EpisodeWriter
from pav_core.rollouts.summary import FolderIndex, summarize, summary_of


def stream(folder, record, **options):
    writer = EpisodeWriter(folder, record.info, **options)
    events = [*record.boundaries.values(), *record.checks, *record.decisions, *record.steps]
    for event in sorted(events, key=lambda event: event.step):
        writer.add(event)
    return writer


@pytest.mark.parametrize(
    ("outcome", "reason", "steps", "counts_as"),
    [
        ("success", "", 20, "success"),
        ("failure", "", 20, "failure"),
        ("aborted", "KeyboardInterrupt", 20, "failure"),
        ("aborted", "no camera", 0, None),
        ("aborted", DISCARDED, 20, None),
        ("aborted", DRY_RUN + "unsafe chunk", 20, None),
        ("unlabelled", "", 20, None),
    ],
)
def test_a_record_and_its_summary_count_alike(tmp_path, outcome, reason, steps, counts_as):
    path = write_episode(tmp_path, replace(make_record(outcome=outcome, steps=steps), reason=reason))
    episode = read_bag(path).episode()
    assert episode.record.counts_as == counts_as
    assert summarize(path) == [summary_of(path, episode)]


def test_an_aborted_episode_trains_until_it_is_discarded(tmp_path):
    write_episode(tmp_path, make_record("good"))
    path = write_episode(tmp_path, make_record("stopped", "aborted"))
    assert [each.counts_as for each in labelled_episodes([tmp_path])] == ["success", "failure"]
    set_label(path, "discard")
    assert [each.counts_as for each in labelled_episodes([tmp_path])] == ["success"]


def test_a_summary_reads_no_step_and_has_the_later_label_and_contexts(tmp_path, monkeypatch):
    record = make_detailed_record()
    path = write_episode(tmp_path, record)
    set_label(path, "failure")
    read_bag(path).add_contexts("one", "encoder", {0: np.ones(2)}, "pictures")
    monkeypatch.setattr(summary, "read_bag", None)
    (found,) = summarize(path)
    assert found.info == replace(record.info, policy_fingerprint="encoder", context_source="pictures")
    assert (found.counts_as, found.queries, found.steps, found.chunk_length) == ("failure", 2, 20, 50)


def test_a_summary_misses_no_damage_that_an_index_shows(tmp_path):
    sent = list(episode_messages(make_record(), START))
    lacking = write_foreign_bag(tmp_path / "lacking", sent[:7] + sent[8:])
    cut(recording_of(short := write_episode(tmp_path, make_record("short"))), 0.5)
    set_label(lost := write_episode(tmp_path, make_record("lost")), "failure")
    (lost / "pav-added_1.mcap").unlink()
    found = [summarize(path)[0].why_not_counted for path in (lacking, short, lost)]
    assert found == ["damaged", "damaged", "unlabelled"]


def test_a_streamed_episode_comes_back_exactly(tmp_path):
    record = make_detailed_record(image_size=6)
    assert_same(read_episode(stream(tmp_path, record).end("success", record.reason), images=True), record)


def test_a_second_query_at_one_step_replaces_the_first(tmp_path):
    record = make_detailed_record()
    writer = stream(tmp_path, record)
    writer.add(replace(record.decisions[1], choice=Choice(3)))
    path = writer.end("success")
    choice = read_episode(path).decisions[1].choice
    assert (choice.horizon, choice.alarm, choice.reason) == (3, False, "")
    assert (summarize(path)[0].queries, summarize(path)[0].counts_as) == (2, "success")


@pytest.mark.parametrize(
    ("module", "limit", "size", "steps"),
    [
        (layout, "MAX_PICTURE_BYTES", 3 * 4 * 4 * 3 * 2, 10),
        (layout, "MAX_EPISODE_BYTES", 2**20 + 25_000, 10),
        (packing, "MAX_EPISODE_STEPS", 12, 12),
    ],
)
def test_all_up_to_a_limit_is_kept_with_the_label(tmp_path, monkeypatch, module, limit, size, steps):
    monkeypatch.setattr(module, limit, size)
    whole = make_record(image_size=4)
    for path in (stream(tmp_path / "streamed", whole).end("success"), write_episode(tmp_path, whole)):
        record = read_episode(path)
        assert (record.counts_as, len(record.steps)) == ("success", steps)


def test_memory_stays_flat_and_pictures_are_shrunk_on_the_way(tmp_path):
    def shrink(boundary):
        return replace(boundary, images={"top": boundary.images["top"][::8, ::8]})

    tracemalloc.start()
    writer = EpisodeWriter(tmp_path, make_record().info, finish=shrink)
    for step in range(200):
        writer.add(Boundary(step, np.zeros(8), {"top": np.full((1000, 1000, 3), step, np.uint8)}))
    path = writer.end("failure")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * streaming.MAX_WAITING_BYTES
    assert read_episode(path, images=True).boundaries[199].images["top"].shape == (125, 125, 3)


def test_a_fault_in_writing_is_raised_in_one_line(tmp_path):
    write_episode(tmp_path, make_record())
    with pytest.raises(PavError, match="exists already"):
        EpisodeWriter(tmp_path, make_record().info).label("success")


def test_a_copy_that_stopped_halfway_is_not_taken_for_a_failure(tmp_path):
    path = stream(tmp_path, make_record(image_size=32)).end("success")
    (path / "metadata.yaml").unlink()
    cut(recording_of(path), 0.5)
    assert [each.why_not_counted for each in summarize(path)] == ["damaged"]


WRITER = """
import pathlib, sys
from rollout_samples import make_record
from test_rollouts_streaming import stream
folder = pathlib.Path(sys.argv[1])
stream(folder, make_record("labelled")).label("success")
stream(folder, make_record("running"))._recording.sync()
print(flush=True)
sys.stdin.read()
"""


def test_another_process_is_seen_to_write_and_then_to_be_killed(tmp_path):
    index = FolderIndex(tmp_path / "bags")
    paths = os.pathsep.join([os.path.dirname(__file__), *sys.path])
    command = [sys.executable, "-c", WRITER, tmp_path / "bags"]
    with subprocess.Popen(command, stdin=-1, stdout=-1, env=os.environ | {"PYTHONPATH": paths}) as child:
        assert child.stdout.readline()
        assert index.refresh()
        assert [each.why_not_counted for each in index.episodes] == ["still being written"] * 2
        with pytest.raises(PavError, match="still being written"):
            set_label(tmp_path / "bags" / "running", "success")
        child.send_signal(signal.SIGKILL)
    assert index.refresh()
    found = [(each.outcome, each.counts_as, each.steps) for each in index.episodes]
    assert found == [("success", "success", 20), ("aborted", "failure", 20)]
    reindexed = "rosbag2_bagfile_information:\n  relative_file_paths:\n    - running_0.mcap\n"
    (tmp_path / "bags" / "running" / "metadata.yaml").write_text(reindexed)
    assert read_episode(tmp_path / "bags" / "running").counts_as == "failure"
    set_label(tmp_path / "bags" / "running", "discard")
    assert index.refresh()
    assert index.episodes[1].why_not_counted == "discarded"


@pytest.mark.parametrize("grain", [summary._CLOCK_GRAIN, 0], ids=["recent", "settled"])
def test_the_index_follows_its_folder_and_has_each_episode_once(tmp_path, monkeypatch, grain):
    def outcomes():
        assert index.refresh()
        assert not index.refresh()
        return [(each.info.episode_id, each.outcome) for each in index.episodes]

    monkeypatch.setattr(summary, "_CLOCK_GRAIN", grain or 2 * 10**7)
    write_episode(tmp_path / "day 1", make_record("b"))
    index = FolderIndex(tmp_path)
    (tmp_path / "loop").symlink_to(tmp_path)
    writer = stream(tmp_path, make_record("a"))
    writer.label("failure")
    assert outcomes() == [("b", "success"), ("a", "failure")]
    writer.end("unlabelled")
    assert outcomes() == [("b", "success"), ("a", "unlabelled")]
    while not grain and not all(folder.is_settled for _, folder in index._folders.values()):
        index.refresh()
    set_label(tmp_path / "a", "success")
    assert outcomes() == [("b", "success"), ("a", "success")]
    set_label(shutil.copytree(tmp_path / "day 1" / "b", tmp_path / "copy"), "failure")
    assert outcomes() == [("b", "failure"), ("a", "success")]
    shutil.rmtree(tmp_path / "a")
    assert outcomes() == [("b", "failure")]
