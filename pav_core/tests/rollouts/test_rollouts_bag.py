"""One episode to a bag and back, whole or damaged."""

import shutil
import sqlite3
import tempfile
import tracemalloc
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import zstandard
from foreign_bags import START, write_foreign_bag
from hypothesis import given, settings
from hypothesis import strategies as st
from mcap.data_stream import RecordBuilder
from mcap.records import Chunk, Header
from mcap.writer import MCAP0_MAGIC
from rollout_samples import assert_same, cut, digests, make_record, recording_of
from rosbags.highlevel import AnyReader

from pav_core.records.errors import PavError
from pav_core.rollouts import messages
from pav_core.rollouts.bag import episode_messages, episode_path, read_bag, read_episode, write_episode
from pav_core.rollouts.labels import set_label
from pav_core.rollouts.layout import MAX_EPISODE_STEPS, MAX_MESSAGE_BYTES
from pav_core.rollouts.storage import RawMessage
from pav_core.rollouts.writer import McapFile

SAMPLE = Path(__file__).parents[1] / "samples" / "bag_v1"


def bag_of(path, raw_messages):
    path.mkdir()
    with McapFile(path / "bag_0.mcap") as file:
        for message in raw_messages:
            file.write(message)
        file.finish(sync=False)
    return path


def test_an_episode_comes_back_exactly(tmp_path):
    record = make_record(image_size=12, instruction="lege den Würfel ab 🤖")
    path = write_episode(tmp_path, record)
    assert_same(read_episode(path, images=True), record)
    assert all(boundary.images is None for boundary in read_episode(path).boundaries.values())
    assert read_bag(path).status == "read"


def test_another_reader_opens_the_bag_from_its_own_definitions(tmp_path):
    path = write_episode(tmp_path, make_record())
    set_label(path, "failure")
    with AnyReader([path]) as reader:
        read = [
            (link.topic, time, reader.deserialize(data, link.msgtype))
            for link, time, data in reader.messages()
        ]
        assert reader.message_count == len(read)
        assert reader.duration / 1e9 == pytest.approx(22 / 15)
    assert [message.horizon for topic, _, message in read if topic == "/pav/decision"] == [10, 10]
    assert (read[-1][0], read[-1][2].outcome) == ("/pav/labels", "failure")


def test_a_bag_of_format_1_opens():
    """Recorded as a success, then encoded and labelled a failure. Users' bags must keep opening."""
    record = read_episode(SAMPLE, images=True)
    assert (record.info.episode_id, record.info.task, record.outcome) == ("bag_v1", "place_cube", "failure")
    assert record.info.policy_fingerprint == "encoder"
    assert (len(record.steps), list(record.boundaries)) == (10, [0, 5, 10])
    assert (record.decisions[0].actions.shape, record.decisions[0].choice.horizon) == ((50, 8), 10)
    assert record.boundaries[5].images["wrist"].shape == (2, 2, 3)
    np.testing.assert_array_equal(record.boundaries[5].context, [5, 5.5])


def test_a_later_format_is_named_and_not_misread(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(messages, "FORMAT_VERSION", 4)
        path = write_episode(tmp_path, make_record(baseline=10))
    with pytest.raises(PavError, match="format version 4, which needs a newer PAV"):
        read_episode(path)


def test_an_existing_bag_is_never_overwritten(tmp_path):
    path = write_episode(tmp_path, make_record())
    with pytest.raises(PavError, match="exists already"):
        write_episode(tmp_path, make_record(outcome="failure"))
    assert read_episode(path).outcome == "success"


@settings(derandomize=True, max_examples=20, deadline=None)
@given(
    st.lists(
        st.text() | st.sampled_from(["..", ".", "../up", "/abs", "-rf", "a/b", "a_b", "x" * 999]), unique=True
    )
)
def test_any_id_gives_a_folder_of_its_own_inside_the_rollouts(ids):
    paths = [episode_path(Path("/rollouts"), episode_id) for episode_id in ids]
    assert len(set(paths)) == len(ids)
    for path in paths:
        assert path.parent == Path("/rollouts")
        assert path.name[0] not in ".-"
        assert len(path.name) < 120


@pytest.fixture(scope="module")
def chunked_recording(tmp_path_factory):
    path = tmp_path_factory.mktemp("whole") / "one_0.mcap"
    with McapFile(path) as file:
        for message in episode_messages(make_record(), START):
            file.write(message)
            file.flush()
        file.finish(sync=False)
    return path.read_bytes()


@settings(derandomize=True, max_examples=150, deadline=None)
@given(share=st.floats(0, 1, exclude_max=True), flip=st.sampled_from([0, 1, 128]))
def test_a_cut_or_corrupt_bag_is_exact_or_not_labelled(chunked_recording, share, flip):
    content, at = bytearray(chunked_recording), int(share * len(chunked_recording))
    content[at] ^= flip
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "one_0.mcap").write_bytes(content if flip else content[:at])
        bag = read_bag(Path(folder))
    for episode in bag.episodes:
        if episode.record.outcome == "aborted":
            assert episode.record.damage or not flip or at >= len(content) - 8
        else:
            assert_same(episode.record, make_record())
    assert bag.damage


def test_a_cut_bag_keeps_its_steps_up_to_the_cut(tmp_path, chunked_recording):
    path = write_episode(tmp_path, make_record())
    recording_of(path).write_bytes(chunked_recording[: len(chunked_recording) * 5 // 10])
    record = read_episode(path)
    assert (record.outcome, record.counts_as, record.why_not_counted) == ("aborted", None, "damaged")
    assert 5 < len(record.steps) < 20
    assert f"stops after {len(record.steps)} steps" in record.reason
    with pytest.raises(PavError, match="not whole"):
        set_label(path, "success")


@pytest.mark.parametrize(
    ("topic", "reason"),
    [("step", "19 of its 20 steps"), ("boundary", "4 of its 5"), ("decision", "1 of its 2")],
)
def test_one_missing_message_keeps_an_episode_out_of_training(tmp_path, topic, reason):
    sent = list(episode_messages(make_record(), START))
    sent.remove(next(message for message in sent if message.topic == f"/pav/{topic}"))
    record = read_episode(bag_of(tmp_path / "bag", sent))
    assert record.outcome == "aborted"
    assert reason in record.reason


def test_non_finite_values_and_endless_chunks_are_faults(tmp_path):
    broken, endless = make_record("broken"), make_record("endless")
    broken.steps[3].measured[2] = np.nan
    endless.decisions[0] = replace(endless.decisions[0], actions=np.zeros((501, 8)))
    assert read_episode(write_episode(tmp_path, broken)).reason == "it holds NaN or infinity"
    assert "longer than 500 steps" in read_episode(write_episode(tmp_path, endless)).reason


def test_an_episode_past_the_length_limit_is_refused(tmp_path):
    record = make_record()
    record.steps[-1] = replace(record.steps[-1], step=MAX_EPISODE_STEPS + 1)
    assert (
        "longer than 10000 steps"
        in read_episode(bag_of(tmp_path / "bag", episode_messages(record, 0))).reason
    )


@pytest.mark.parametrize(("claimed", "reason"), [(2**30, "larger than 64 MiB"), (1000, "corrupt")])
def test_a_small_file_that_unpacks_to_a_gigabyte_is_refused_in_little_memory(tmp_path, claimed, reason):
    builder = RecordBuilder()
    Header("ros2", "").write(builder)
    bomb = zstandard.compress(bytes(2**22)) * 256
    Chunk("zstd", bomb, 0, 0, uncompressed_crc=1, uncompressed_size=claimed).write(builder)
    (tmp_path / "bomb_0.mcap").write_bytes(MCAP0_MAGIC + builder.end())
    tracemalloc.start()
    bag = read_bag(tmp_path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert reason in bag.damage
    assert peak < 2**22


def test_a_message_past_the_size_limit_is_refused(tmp_path):
    huge = RawMessage.of_pav(messages.BOUNDARY_TOPIC, START, bytes(MAX_MESSAGE_BYTES + 1))
    path = write_foreign_bag(tmp_path / "bag", [huge], storage="sqlite3", compression="message")
    assert "larger than 64 MiB" in read_bag(path).damage


FORMS = {
    "humble": {"storage": "sqlite3", "humble": True},
    "humble, message compression": {"storage": "sqlite3", "humble": True, "compression": "message"},
    "humble, split, file compression": {
        "storage": "sqlite3",
        "humble": True,
        "compression": "file",
        "parts": 3,
    },
    "humble, mcap": {"humble": True},
    "jazzy": {},
    "jazzy, sqlite": {"storage": "sqlite3"},
    "jazzy, split": {"parts": 12},
    "jazzy, chunk compression": {"compression": "storage"},
    "jazzy, message compression": {"compression": "message"},
    "jazzy, file compression": {"compression": "file"},
}


@pytest.mark.parametrize("form", FORMS)
def test_a_bag_from_ros2_bag_record_gives_each_of_its_episodes(tmp_path, form):
    records = [make_record(name, image_size=4) for name in ("joined-late", "first", "second", "left-early")]
    sent = [each for n, record in enumerate(records) for each in episode_messages(record, START + n * 10**10)]
    path = write_foreign_bag(tmp_path / "session", sent[5:-5], **FORMS[form])
    before = digests(path)

    bag = read_bag(path, images=True)
    assert [each.record.outcome for each in bag.episodes] == ["aborted", "success", "success", "aborted"]
    assert_same(bag.episode("first").record, records[1])
    assert_same(bag.episode("second").record, records[2])
    assert (bag.damage, digests(path)) == ("", before)

    with pytest.raises(PavError, match="holds 4 episodes"):
        set_label(path, "failure")
    set_label(path, "failure", "second")
    assert [each.record.outcome for each in read_bag(path).episodes][1:3] == ["success", "failure"]
    assert before.items() < digests(path).items()


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_a_damaged_part_of_a_split_bag_costs_only_its_episode(tmp_path, storage):
    sent = [each for n in range(3) for each in episode_messages(make_record(f"e{n}"), START + n * 10**10)]
    path = write_foreign_bag(tmp_path / "session", sent, storage=storage, parts=6)
    path = path.rename(tmp_path / "50% done? #2")
    cut(next(path.glob("session_3.*")), 0.3)
    next(path.glob("session_4.*")).unlink()
    bag = read_bag(path)
    assert [each.record.outcome for each in bag.episodes] == ["success", "aborted", "aborted"]
    assert "session_3" in bag.damage
    assert bag.damage.endswith("is missing")


def test_a_split_bag_without_its_first_part_takes_labels(tmp_path):
    sent = [each for n in range(3) for each in episode_messages(make_record(f"e{n}"), START + n * 10**10)]
    path = write_foreign_bag(tmp_path / "session", sent, parts=3)
    (path / "session_0.mcap").unlink()
    set_label(path, "failure", "e2")
    assert read_bag(path).episode("e2").record.outcome == "failure"


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
@pytest.mark.parametrize("half_written", ["packed", "unpacked"])
def test_of_a_part_that_is_there_twice_the_whole_one_is_read(tmp_path, storage, half_written):
    sent = list(episode_messages(make_record(), START))
    path = write_foreign_bag(tmp_path / "session", sent, storage=storage, compression="file", parts=2)
    (packed,) = path.glob("session_1.*")
    packed.with_suffix("").write_bytes(zstandard.decompress(packed.read_bytes()))
    cut(packed if half_written == "packed" else packed.with_suffix(""), 0.5)
    assert read_bag(path).damage == ""
    assert_same(read_episode(path), make_record())
    if half_written == "packed":
        packed.with_suffix("").unlink()
        assert read_bag(path).damage == f"{packed.name} is cut short"


def test_metadata_that_stands_for_a_trillion_values_is_passed_over(tmp_path):
    path = write_episode(tmp_path, make_record())
    merges = "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(40))
    (path / "metadata.yaml").write_text("a0: &a0 {x: 1}\n" + merges)
    assert (read_bag(path).damage, read_episode(path).outcome) == ("metadata.yaml is unreadable", "success")


def test_messages_left_in_sqlites_write_ahead_log_are_read(tmp_path):
    *sent, end = episode_messages(make_record(), START)
    path = write_foreign_bag(tmp_path / "session", sent, storage="sqlite3")
    with closing(sqlite3.connect(path / "session_0.db3", isolation_level=None)) as database:
        database.execute("PRAGMA journal_mode = WAL")
        database.execute(
            "INSERT INTO messages SELECT NULL, id, ?, ? FROM topics WHERE name = ?",
            (end.time, end.data, end.topic),
        )
        killed = shutil.copytree(path, tmp_path / "killed")
    before = digests(killed)
    assert_same(read_episode(killed), make_record())
    assert digests(killed) == before


def test_the_outcome_needs_no_metadata_and_no_folder_name(tmp_path):
    path = write_episode(tmp_path, make_record(outcome="unlabelled"))
    set_label(path, "success")
    (path / "metadata.yaml").unlink()
    bag = read_bag(path.rename(tmp_path / "moved"))
    assert (bag.status, bag.damage) == ("recovered", "metadata.yaml is missing")
    assert bag.episode().record.outcome == "success"


def test_a_single_file_is_read_but_not_labelled(tmp_path):
    single = Path(shutil.copy(recording_of(write_episode(tmp_path / "bags", make_record())), tmp_path))
    assert read_episode(single).outcome == "success"
    with pytest.raises(PavError, match="single file"):
        set_label(single, "failure")
