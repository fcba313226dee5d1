"""The three formats, and the limits on which the writers and the reader agree."""

import subprocess
import sys
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from foreign_bags import START, write_foreign_bag
from hypothesis import given, settings
from hypothesis import strategies as st
from rollout_samples import assert_same, digests, make_detailed_record, make_record
from rosbags.highlevel import AnyReader

from pav_core.cli.main import main
from pav_core.control.prefetch import Prefetch
from pav_core.records.episode import Assignment, Boundary, Check, Decision, EpisodeRecord, ExecutedStep
from pav_core.records.errors import PavError
from pav_core.records.proposal import Choice
from pav_core.rollouts import layout, messages, storage, writer
from pav_core.rollouts.bag import episode_messages, read_bag, read_episode, write_episode
from pav_core.rollouts.folder import labelled_episodes
from pav_core.rollouts.storage import RawMessage
from pav_core.verifier.mixture import check_mixture

SAMPLES = Path(__file__).parents[1] / "samples"


def test_a_bag_of_format_3_opens():
    """Recorded as a success, then labelled a failure. Users' bags must keep opening."""
    episode = read_bag(SAMPLES / "bag_v3").episode()
    record = episode.record
    assert record.info.assignment == Assignment("fixed:10", {"fixed:10": 0.75, "fixed:50": 0.25})
    assert [decision.choice.reason for decision in record.decisions] == ["", "the plan is stale"]
    assert (record.outcome, record.damage, len(record.steps), episode.chunk_length) == ("failure", "", 20, 50)


def test_a_bag_of_format_2_opens():
    """Recorded as a success, then encoded and labelled a failure. Users' bags must keep opening."""
    record = read_episode(SAMPLES / "bag_v2")
    info, (first, second) = record.info, record.decisions
    assert (info.speed_scale, info.prefetch, info.latency, info.baseline) == (0.25, 0, None, 10)
    assert (record.outcome, info.policy_fingerprint, info.context_source) == (
        "failure",
        "encoder",
        "pictures",
    )
    assert (first.choice.chances.argmax(), first.choice.value, first.choice.alarm) == (9, None, False)
    assert (len(second.choice.chances), second.choice.value, second.choice.alarm) == (0, 0, True)
    assert record.checks == [Check(5, 0, 2, skipped=True), Check(15, 2.5, 2, cut=True)]
    assert list(record.boundaries[5].context) == [5, 5.5]


def test_a_bag_of_format_1_does_not_claim_what_it_never_held():
    info = read_episode(SAMPLES / "bag_v1").info
    assert (info.speed_scale, info.prefetch, info.latency, info.baseline) == (None, None, None, 0)


@pytest.mark.parametrize(("sample", "types"), [("bag_v1", 6), ("bag_v2", 10), ("bag_v3", 10)])
def test_the_messages_are_as_released(sample, types):
    with AnyReader([SAMPLES / sample]) as reader:
        released = {link.msgtype: reader.typestore.hash_rihs01(link.msgtype) for link in reader.connections}
    assert len(released) == types
    assert released == {name: messages.TYPES.hash_rihs01(name) for name in released}


def test_all_details_of_an_episode_come_back(tmp_path):
    record = make_detailed_record()
    assert_same(read_episode(write_episode(tmp_path, record)), record)


@pytest.mark.parametrize(
    ("topic", "reason"),
    [
        ("check", "1 of its 2 checks"),
        ("choice", "1 of its 2 choices"),
        ("episode_details", "its last message"),
        ("reason", "0 of its 1 reasons"),
        ("episode_notes", "its last message"),
    ],
)
def test_a_missing_message_of_a_later_format_is_missed(tmp_path, topic, reason):
    sent = list(episode_messages(make_detailed_record(), START))
    sent.remove([message for message in sent if message.topic == f"/pav/{topic}"][-1])
    record = read_episode(write_foreign_bag(tmp_path / "bag", sent))
    assert record.outcome == "aborted"
    assert reason in record.reason


def test_a_recording_of_the_released_topics_alone_is_whole_and_says_so(tmp_path, capsys):
    sent = episode_messages(make_detailed_record(), START)
    path = write_foreign_bag(
        tmp_path / "bag", [each for each in sent if each.topic in messages.LIVE_TOPICS[:4]]
    )
    assert_same(read_episode(path), make_record())
    assert main(["inspect", str(path)]) == 0
    assert "was recorded without /pav/episode_details, /pav/choice" in capsys.readouterr().out


@settings(derandomize=True, max_examples=25, deadline=None)
@given(
    sizes=st.tuples(st.integers(0, 300), st.integers(1, 64), st.integers(1, 500), st.integers(0, 3)),
    cameras=st.dictionaries(
        st.sampled_from(["top", "left wrist", "ü/1"]), st.tuples(*[st.integers(1, 9)] * 2)
    ),
)
def test_any_sizes_and_cameras_come_back(sizes, cameras):
    (state_width, action_width, length, steps), rng = sizes, np.random.default_rng(0)
    record = EpisodeRecord(make_record(action_space="native", robot="", stride=1).info)
    for step in range(steps):
        state, chunk = rng.normal(size=state_width), rng.normal(size=(length, action_width))
        images = {name: rng.integers(0, 256, (*size, 3), np.uint8) for name, size in cameras.items()}
        record.boundaries[step] = Boundary(step, state, images or None)
        record.decisions.append(Decision(step, state, chunk, Choice(1)))
        record.steps.append(ExecutedStep(step, chunk[0], state))
    with tempfile.TemporaryDirectory() as folder:
        assert_same(read_episode(write_episode(Path(folder), record), images=True), record)


def test_bags_need_neither_torch_nor_opencv(tmp_path):
    program = (
        "import sys, pathlib; from pav_core.rollouts import bag, folder, streaming, summary\n"
        f"(record,) = folder.labelled_episodes([{str(SAMPLES / 'bag_v2')!r}])\n"
        f"bag.write_episode(pathlib.Path({str(tmp_path)!r}), record)\n"
        "assert not {'torch', 'cv2', 'pav_core.arm.robot.franka'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"stride": 0}, "stride is 0"), ({"context_dim": 10**6, "steps": 1}, "context width is 1,000,000")],
)
def test_what_cannot_be_trained_on_is_neither_written_nor_called_trainable(tmp_path, options, cause):
    record = make_record(**options)
    with pytest.raises(PavError, match=cause):
        write_episode(tmp_path, record)
    assert not any(tmp_path.iterdir())
    read = read_episode(write_foreign_bag(tmp_path / "bag", list(episode_messages(record, START))))
    assert read.outcome == "aborted"
    assert cause in read.reason


def test_huge_messages_in_a_small_file_are_refused_at_the_first(tmp_path):
    start = list(episode_messages(make_record(), START))[2]
    wide = np.zeros(2**21, np.float32)
    packed = (messages.pack_boundary("one", Boundary(step, np.zeros(8), None, wide), 0) for step in range(8))
    sent = [start, *(RawMessage.of_pav(messages.BOUNDARY_TOPIC, START, data) for data in packed)]
    path = write_foreign_bag(tmp_path / "bag", sent, compression="storage")
    tracemalloc.start()
    bag = read_bag(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert bag.damage == "a message on /pav/boundary holds 8 MiB beside any pictures (at most 4)"
    assert peak < 4 * wide.nbytes


@pytest.mark.parametrize("limit", ["MAX_EPISODE_BYTES", "MAX_PICTURE_BYTES"])
def test_the_reader_refuses_a_bag_past_a_limit(tmp_path, monkeypatch, limit):
    record = make_record(image_size=4)
    path = write_episode(tmp_path / "earlier", record)
    size = read_bag(path).recorded_bytes if limit == "MAX_EPISODE_BYTES" else 5 * 3 * 4 * 4 * 3
    monkeypatch.setattr(layout, limit, size)
    assert read_bag(path).status == "read"
    monkeypatch.setattr(layout, limit, size - 1)
    assert "more than" in read_bag(path).damage


def test_contexts_too_large_for_a_message_are_split_and_replaced_together(tmp_path, monkeypatch):
    path = write_episode(tmp_path, make_record(context_dim=0))
    contexts = {step: np.full(4000, step, np.float32) for step in range(0, 21, 5)}
    read_bag(path).add(messages.CONTEXTS_TOPIC, whole := messages.pack_contexts("one", "a", contexts))
    for module in (messages, storage, writer):
        monkeypatch.setattr(module, "MAX_MESSAGE_BYTES", 40_000)
    assert (read_bag(path).status, read_episode(path).outcome) == ("recovered", "success")
    before = digests(path)
    with pytest.raises(PavError, match="which no reader takes"):
        read_bag(path).add(messages.CONTEXTS_TOPIC, whole)
    assert digests(path) == before

    read_bag(path).add_contexts("one", "a", contexts, "pictures")
    record = read_episode(path)
    np.testing.assert_equal({step: each.context for step, each in record.boundaries.items()}, contexts)
    assert (record.outcome, record.info.context_source) == ("success", "pictures")
    read_bag(path).add_contexts("one", "b", {0: np.ones(2)})
    record = read_episode(path)
    assert (record.info.context_source, record.boundaries[5].context) == ("", None)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"control_rate": 50.0}, "control rate 50 Hz, and earlier ones 15 Hz"),
        ({"speed_scale": 1.0}, "speed_scale 1, and earlier ones 0.25"),
        ({"prefetch": 0.2}, "prefetch 0.2 s"),
        ({"latency": 0.2}, "latency 0.2 s"),
        ({"action_space": "joint_velocities (rad/s)"}, "action space 'joint_velocities"),
        ({"context_source": ""}, "contexts from the policy, and earlier ones state"),
    ],
)
def test_a_mixture_is_refused_from_the_bags_alone(tmp_path, change, words):
    write_episode(tmp_path, make_detailed_record("a", latency=0.0))
    write_episode(tmp_path, make_detailed_record("b", **change))
    with pytest.raises(PavError, match=f"Episode b has {words}"):
        check_mixture(record.info for record in labelled_episodes([tmp_path]))


def test_older_episodes_and_other_baselines_may_join_and_inspect_lists_the_kinds(tmp_path, caplog, capsys):
    records = [make_record("a"), make_record("b", speed_scale=0.5, prefetch=0.0, baseline=5)]
    check_mixture(record.info for record in records)
    assert "1 of 2 episodes do not say their speed_scale" in caplog.text
    for record in (*records, make_record("c", speed_scale=1.0)):
        write_episode(tmp_path, record)
    assert main(["inspect", str(tmp_path)]) == 0
    assert f"differ in speed_scale: 1 have 0.5, as {tmp_path}/b; 1 have 1," in capsys.readouterr().out


def test_episodes_whose_chunks_were_joined_otherwise_are_a_mixture(tmp_path):
    joinings = Prefetch(lead=0.2).joining, Prefetch(lead=0.2, overlap=1).joining
    records = [make_record(f"e{n}", prefetch=0.2, joining=joining) for n, joining in enumerate(joinings)]
    infos = [read_episode(write_episode(tmp_path, record)).info for record in records]
    with pytest.raises(PavError, match="prefetch settings overlap=1, and earlier ones as by default"):
        check_mixture(infos)
    assert Prefetch(overlap=1).joining == ""
