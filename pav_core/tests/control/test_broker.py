"""The drop-in for openpi's broker."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from pav_core import ActionChunkBroker, PavError
from pav_core.policies.fake_server import FakePolicyServer
from pav_core.rollouts.bag import read_episode

CHUNK = np.arange(12.0).reshape(6, 2)
POLICY = SimpleNamespace(infer=lambda obs: {"actions": CHUNK}, reset=lambda: None)


def records(folder, **options):
    return [read_episode(bag, **options) for bag in sorted(folder.glob("[!.]*"))]


def droid_observation(step):
    return {
        "observation/wrist_image_left": np.full((16, 16, 3), step, np.uint8),
        "observation/joint_position": np.full(7, float(step)),
        "observation/gripper_position": np.zeros(1),
        "prompt": "fold the towel",
    }


@pytest.fixture
def client():
    """openpi's own, connected to a server that gives only actions."""
    from openpi_client.websocket_client_policy import WebsocketClientPolicy

    def script(request):
        actions = request["observation/joint_position"][0] * 100 + np.arange(80.0).reshape(10, 8)
        return {"actions": actions, "timing": {"infer_ms": 3.0}}

    with FakePolicyServer(script) as server:
        client = WebsocketClientPolicy(server.url)
        client.requests = server.requests
        yield client
        client._ws.close()


def test_the_broker_gives_what_openpis_gives(client):
    from openpi_client.action_chunk_broker import ActionChunkBroker as OpenpiBroker

    def results(broker):
        given = [broker.infer(droid_observation(step)) for step in range(6)]
        broker.reset()
        given += [broker.infer(droid_observation(step)) for step in range(6, 15)]
        broker.reset()
        return given

    np.testing.assert_equal(results(ActionChunkBroker(client, 4)), results(OpenpiBroker(client, 4)))
    assert len(client.requests) == 2 * 5


def test_the_broker_records_each_episode_with_its_outcome(client, tmp_path):
    broker = ActionChunkBroker(client, 4, "random", task="fold", rollouts=tmp_path, stride=2, seed=0)

    def run(ending):
        with broker:
            for step in range(12):
                broker.infer(droid_observation(step))
            ending()

    run(lambda: broker.label(True, droid_observation(12)))
    run(lambda: broker.label(False))
    run(broker.reset)
    with pytest.raises(ZeroDivisionError):
        run(lambda: 1 / 0)
    read = records(tmp_path, images=True)
    assert [record.outcome for record in read] == ["success", "failure", "unlabelled", "aborted"]
    assert (read[0].info.instruction, read[0].info.baseline, len(read[0].steps)) == ("fold the towel", 4, 12)
    assert read[0].boundaries[12].images["observation/wrist_image_left"].max() == 12
    assert len(client.requests) == sum(len(record.decisions) for record in read)
    assert all(one.context is not None for one in read[0].boundaries.values())


@pytest.mark.parametrize(("ending", "outcome"), [("", "unlabelled"), ("1 / 0", "aborted")])
def test_the_brokers_last_episode_is_kept_when_the_program_ends(tmp_path, ending, outcome):
    script = f"""if True:
        import types, pav_core
        policy = types.SimpleNamespace(infer=lambda obs: {{"actions": [[0.0]] * 4}})
        pav_core.ActionChunkBroker(policy, 2, rollouts=".").infer({{"state": [1.0]}})
        {ending}"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, timeout=120)
    assert [record.outcome for record in records(tmp_path)] == [outcome]


@pytest.mark.parametrize("selector", [None, "fixed:3"])
def test_the_plain_broker_passes_any_observation_on(selector, caplog):
    seen = []
    broker = ActionChunkBroker(SimpleNamespace(infer=lambda obs: POLICY.infer(seen.append(obs))), 3, selector)
    odd = [np.zeros((480, 640)), np.full((3, 224, 224), -7.0), None, np.nan, ["fold", "it"], object()]
    observations = [{f"key {step}": value} for step, value in enumerate(odd)]
    np.testing.assert_array_equal([broker.infer(obs)["actions"] for obs in observations], [*CHUNK[:3]] * 2)
    broker.label(True, {"last": None})
    assert [id(obs) for obs in seen] == [id(obs) for obs in observations[::3]]
    assert not caplog.records


def test_a_recording_broker_reads_what_the_plain_one_passes_on(tmp_path):
    obs = {
        "depth": np.full((48, 64), 0.7),
        "rgb": np.full((3, 48, 64), 0.2),
        "mask": None,
        "prompt": ["fold the towel"],
        "joints": np.ones(2),
        "force": np.nan,
    }
    broker = ActionChunkBroker(POLICY, 3, rollouts=tmp_path, ignore="force")
    broker.infer(obs)
    broker.label(True)
    [record] = records(tmp_path, images=True)
    assert (record.info.instruction, record.decisions[0].state.tolist()) == ("fold the towel", [1, 1])
    assert {name: one.max() for name, one in record.boundaries[0].images.items()} == {"depth": 255, "rgb": 51}


@pytest.mark.parametrize("reply", [{"actions": CHUNK.tolist()}, {"actions": CHUNK[None]}, CHUNK])
def test_a_chunk_in_another_form_is_still_given_one_action_at_a_time(reply):
    broker = ActionChunkBroker(SimpleNamespace(infer=lambda obs: reply), 2)
    results = [broker.infer({}) for _ in range(3)]
    broker.close()
    actions = [result["actions"] if isinstance(reply, dict) else result for result in results]
    np.testing.assert_array_equal(actions, CHUNK[[0, 1, 0]])


def test_a_faulty_last_observation_does_not_cost_the_label_and_a_label_can_be_corrected(tmp_path):
    broker = ActionChunkBroker(POLICY, 3, rollouts=tmp_path)
    broker.infer({"joints": [0.0]})
    with pytest.raises(PavError, match="holds nan"):
        broker.label(False, {"joints": [np.nan]})
    assert records(tmp_path)[0].outcome == "failure"
    broker.episode.label(True)
    assert records(tmp_path)[0].outcome == "success"


@pytest.mark.parametrize("ending", ["reset", "close"])
def test_a_collision_that_the_program_survives_counts_as_a_failure(tmp_path, ending):
    broker = ActionChunkBroker(POLICY, 3, rollouts=tmp_path)
    try:
        broker.infer({"joints": [0.0]})
        raise RuntimeError("collision")
    except RuntimeError:
        getattr(broker, ending)()
    [record] = records(tmp_path)
    assert (record.outcome, record.counts_as) == ("aborted", "failure")
    assert "collision" in record.reason


def test_a_chunk_of_strings_gets_one_line():
    broker = ActionChunkBroker(
        SimpleNamespace(infer=lambda obs: {"actions": [["1" * 10**6] * 1000] * 400}), 2
    )
    with broker, pytest.raises(PavError, match="no array of numbers"):
        broker.infer({})
