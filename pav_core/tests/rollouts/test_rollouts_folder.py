"""Folders of bags: what training takes, what `pav inspect` says and what `pav encode` adds."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from foreign_bags import START, image, raw, write_foreign_bag
from rollout_samples import cut, digests, make_record, recording_of

from pav_core.cli.main import main
from pav_core.control.encoding import Tally, encode_bag
from pav_core.policies.base import Policy, PolicyInfo
from pav_core.policies.fake_server import FakePolicyServer
from pav_core.records.episode import DRY_RUN
from pav_core.records.errors import PavError
from pav_core.rollouts.bag import episode_messages, read_bag, read_episode, write_episode
from pav_core.rollouts.folder import labelled_episodes


class Encoder(Policy):
    def __init__(self, fingerprint="policy-a"):
        self.info = PolicyInfo("encoder", fingerprint, frozenset({"context"}), 2)
        self.calls = 0

    def propose(self, observation, **_):
        raise AssertionError("Encoding needs no actions")

    def encode(self, observation):
        self.calls += 1
        return np.array([observation.images["wrist"].sum(), observation.state[0]], dtype=np.float32)


@pytest.fixture
def after_a_bad_day(tmp_path):
    folder = tmp_path / "bags"
    for name, outcome in zip(
        "abcde", ["success", "failure", "success", "failure", "unlabelled"], strict=True
    ):
        write_episode(folder, make_record(name, outcome))
    (shutil.copytree(folder / "a", folder / "0-no-metadata") / "metadata.yaml").unlink()
    cut(recording_of(shutil.copytree(folder / "b", folder / "cut")), 0.02)
    (folder / "junk").mkdir()
    (folder / "junk" / "junk_0.mcap").write_text("not a bag")
    write_foreign_bag(folder / "other", [raw("/camera", START, image([1, 2, 3]))])
    (folder / "notes.txt").write_text("Tuesday")
    (folder / "loop").symlink_to(folder)
    return folder


def test_training_takes_the_good_bags_once_and_names_the_others(after_a_bad_day, caplog):
    before = digests(after_a_bad_day)
    records = list(labelled_episodes([after_a_bad_day, after_a_bad_day / "a"]))
    assert [record.info.episode_id for record in records] == list("abcd")
    assert f"Recovered {after_a_bad_day}/0-no-metadata: metadata.yaml is missing" in caplog.text
    assert f"0-no-metadata: it is a copy of {after_a_bad_day}/a" in caplog.text
    assert f"Skipped {after_a_bad_day}/cut: b_0.mcap is cut short" in caplog.text
    assert "Left out 1 unlabelled" in caplog.text
    assert digests(after_a_bad_day) == before


def test_inspect_accounts_for_every_bag_and_changes_none(after_a_bad_day, tmp_path, capsys):
    before = digests(after_a_bad_day)
    assert main(["inspect", str(after_a_bad_day), "--json", str(tmp_path / "report.json")]) == 0
    report = json.loads((tmp_path / "report.json").read_text())
    assert [(each["status"], each["outcome"], each["trainable"]) for each in report["episodes"]] == [
        ("recovered", "success", "yes"),
        *[("read", "success", "yes"), ("read", "failure", "yes")] * 2,
        ("read", "unlabelled", "after label"),
    ]
    reasons = {each["path"].rpartition("/")[2]: each["reason"] for each in report["skipped"]}
    assert reasons.keys() == {"cut", "junk", "other"}
    assert "not an MCAP file" in reasons["junk"]
    assert "pav import-bags" in reasons["other"]
    assert "9 bags: 5 read, 3 skipped, 1 recovered" in capsys.readouterr().out
    assert digests(after_a_bad_day) == before


def test_inspect_says_why_an_episode_was_aborted_and_that_a_dry_run_trains_nothing(tmp_path, capsys):
    write_episode(tmp_path, replace(make_record("a", "aborted"), reason="the side camera is stale"))
    write_episode(tmp_path, replace(make_record("b", "unlabelled"), reason=DRY_RUN + "out of steps"))
    assert main(["inspect", str(tmp_path)]) == 0
    _, aborted, dry_run, note, _ = capsys.readouterr().out.splitlines()
    assert aborted.endswith("  yes, as a failure")
    assert dry_run.endswith("  no: a dry run")
    assert note == f"Aborted {tmp_path / 'a'}: the side camera is stale"


def test_inspect_passes_no_control_codes_to_the_terminal(tmp_path, capsys):
    write_episode(tmp_path, make_record(task="\x1b[2Jgone"))
    assert main(["inspect", str(tmp_path)]) == 0
    assert "?[2Jgone" in capsys.readouterr().out


def test_a_folder_with_nothing_to_train_on_says_what_it_has(tmp_path):
    with pytest.raises(PavError, match="not a folder of bags"):
        list(labelled_episodes([tmp_path / "typo"]))
    write_episode(tmp_path, make_record("a", "unlabelled"))
    write_episode(tmp_path, make_record("b", "aborted", steps=0))
    with pytest.raises(PavError, match=r"\(1 unlabelled, 1 aborted before its first query\).*pav label"):
        list(labelled_episodes([tmp_path]))


def test_two_labels_for_one_episode_or_two_policies_are_refused(tmp_path):
    write_episode(tmp_path / "one", make_record())
    write_episode(tmp_path / "copy", make_record(outcome="failure"))
    write_episode(tmp_path / "other", make_record("two", fingerprint="policy-b"))
    with pytest.raises(PavError, match=r"is a success in .* and a failure in"):
        list(labelled_episodes([tmp_path / "one", tmp_path / "copy"]))
    with pytest.raises(PavError, match=r"two policies: 'policy-a' in .* and 'policy-b' in"):
        list(labelled_episodes([tmp_path / "one", tmp_path / "other"]))


def test_encoding_fills_each_boundary_once_and_keeps_the_contexts_of_queries(tmp_path):
    record = make_record(context_dim=2, image_size=4)
    record.boundaries = {step: replace(each, context=None) for step, each in record.boundaries.items()}
    path, policy, tally = write_episode(tmp_path, record), Encoder(), Tally()
    for _ in range(2):
        encode_bag(read_bag(path), policy, tally)
    assert (policy.calls, tally) == (3, Tally(encoded=1, already_encoded=1))
    encoded = read_episode(path)
    np.testing.assert_array_equal(encoded.boundaries[10].context, record.decisions[1].context)
    for step in (5, 15, 20):
        np.testing.assert_array_equal(
            encoded.boundaries[step].context, policy.encode(record.boundaries[step])
        )


def test_another_policy_encodes_only_on_request_and_replaces_every_context(tmp_path):
    path = write_episode(tmp_path, make_record(image_size=4))
    with pytest.raises(PavError, match=r"belongs to the policy 'policy-a', not 'policy-b'.*--replace"):
        encode_bag(read_bag(path), Encoder("policy-b"), Tally())
    encode_bag(read_bag(path), Encoder("policy-b"), Tally(), replace=True)
    record = read_episode(path)
    assert record.info.policy_fingerprint == "policy-b"
    assert {each.context.shape for each in (*record.decisions, *record.boundaries.values())} == {(2,)}


def test_a_bag_without_pictures_cannot_be_encoded(tmp_path):
    path = write_episode(tmp_path, make_record(context_dim=0))
    with pytest.raises(PavError, match="no pictures"):
        encode_bag(read_bag(path), Encoder(), Tally())


def test_pav_encode_asks_a_server_for_each_episode_of_a_foreign_bag(tmp_path, capsys):
    records = [make_record(name, steps=5, context_dim=0, image_size=224, fingerprint="") for name in "ab"]
    sent = [each for n, record in enumerate(records) for each in episode_messages(record, START + n * 10**10)]
    write_foreign_bag(tmp_path / "session", sent, storage="sqlite3", humble=True)
    metadata = {"pav": {"name": "x", "fingerprint": "f", "signals": ["context"], "context_dim": 8}}
    with FakePolicyServer(
        lambda request: {"context": request["observation/state"]}, metadata=metadata
    ) as server:
        assert main(["encode", str(tmp_path), "--policy", server.url]) == 0
    assert "Encoded 2 episodes" in capsys.readouterr().out
    for record, expected in zip(labelled_episodes([tmp_path]), records, strict=True):
        assert record.info.policy_fingerprint == "f"
        np.testing.assert_allclose(record.boundaries[5].context, expected.boundaries[5].state, rtol=1e-6)
    with FakePolicyServer() as stock:
        assert main(["encode", str(tmp_path), "--policy", stock.url]) == 1
    assert "gives no context" in capsys.readouterr().err
