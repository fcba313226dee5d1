"""PAV's client against openpi's own server, and openpi's own client against PAV's server."""

import multiprocessing
import socket
import time
from contextlib import closing, suppress

import numpy as np
import pytest
from openpi.serving.websocket_policy_server import WebsocketPolicyServer
from openpi_client import msgpack_numpy
from openpi_client.action_chunk_broker import ActionChunkBroker
from openpi_client.websocket_client_policy import WebsocketClientPolicy
from policy_samples import PATIENCE, observation, serving
from websockets.exceptions import InvalidStatus

from pav_core.policies import wire
from pav_core.policies.profile import Profile
from pav_core.policies.registry import open_backend, open_policy
from pav_core.records.errors import PavError


class StrictPolicy:
    """Knows the documented keys and no other. The prompt says how long it blocks the server."""

    def infer(self, request):
        state, prompt = request.pop("observation/state"), request.pop("prompt")
        assert [image.shape for image in request.values()] == [(224, 224, 3)] * 3
        time.sleep(float(prompt))
        return {"actions": np.tile(state, (50, 1)).astype(np.float32)}


def run_stock_server(port):
    WebsocketPolicyServer(StrictPolicy(), "127.0.0.1", port).serve_forever()


@pytest.fixture
def stock_server():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    process = multiprocessing.get_context("spawn").Process(target=run_stock_server, args=(port,))
    process.start()
    policy, give_up = None, time.monotonic() + PATIENCE
    while not policy and time.monotonic() < give_up:
        time.sleep(0.2)
        with suppress(PavError):
            policy = open_policy(f"ws://127.0.0.1:{port}")
    yield process, policy
    process.kill()
    policy.close()


def test_both_sides_write_the_same_bytes():
    message = Profile().request(observation()) | {"scalar": np.float32(0.5), "flag": np.True_}
    assert wire.pack(message) == msgpack_numpy.packb(message)


def test_openpis_server_answers_fails_recovers_and_dies(stock_server):
    process, policy = stock_server
    seen = observation(instruction="0")
    np.testing.assert_allclose(policy.propose(seen, seed=3).actions, np.tile(seen.state, (50, 1)), atol=1e-6)
    with pytest.raises(PavError, match="failed: ValueError: could not convert string to float: 'no number'"):
        policy.propose(observation(instruction="no number"))
    assert policy.propose(seen).actions.shape == (50, 8)
    process.kill()
    with pytest.raises(PavError, match=r"closed the connection|cannot be reached"):
        policy.propose(seen)


def test_a_first_inference_of_45_seconds_outlasts_the_keepalive(stock_server):
    _, policy = stock_server
    assert policy.propose(observation(instruction="45")).actions.shape == (50, 8)
    assert policy.propose(observation(instruction="0.1")).actions.shape == (50, 8)
    with pytest.raises(PavError, match="did not answer within 10 s"):
        policy.propose(observation(instruction="45"))


def test_openpis_client_and_chunk_broker_use_pavs_server(monkeypatch):
    monkeypatch.setenv(wire.API_KEY_VARIABLE, "secret")
    seen = observation()
    with serving(open_backend("builtin")) as address, closing(open_policy("builtin")) as builtin:
        with pytest.raises(InvalidStatus, match="401"):
            WebsocketClientPolicy(address)
        client = WebsocketClientPolicy(address, api_key="secret")
        assert client.get_server_metadata()["pav"]["fingerprint"] == builtin.info.fingerprint
        reply = client.infer(Profile().request(seen))
        assert reply["actions"].shape == (50, 8)
        np.testing.assert_array_equal(reply["context"], builtin.encode(seen))
        assert ActionChunkBroker(client, 10).infer(Profile().request(seen))["actions"].shape == (8,)
        with pytest.raises(RuntimeError, match="has no 'observation/front_image'"):
            client.infer({"prompt": "nothing to see"})
