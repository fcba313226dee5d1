"""`pav serve` and its server, on real sockets."""

import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import numpy as np
import pytest
from policy_samples import PATIENCE, observation, serving
from websockets.exceptions import ConnectionClosedError, InvalidStatus
from websockets.sync.client import connect

from pav_core.cli.main import main
from pav_core.policies import wire
from pav_core.policies.backend import Backend, Card
from pav_core.policies.profile import Profile, load_profile
from pav_core.policies.registry import open_backend, open_policy
from pav_core.records.errors import PavError
from pav_core.records.observation import Observation
from pav_core.records.proposal import Guide, Needs, Pins

SEEN = observation()
REQUEST = Profile().request(SEEN)


@pytest.fixture(scope="module")
def builtin():
    return open_policy("builtin")


@pytest.fixture(scope="module")
def address():
    with serving(open_backend("builtin")) as address:
        yield address


class Gated(Backend):
    card = Card(name="gated")

    def __init__(self):
        self.asked, self.released = threading.Event(), threading.Event()

    def infer(self, request, options):
        self.asked.set()
        self.released.wait(PATIENCE)
        return {"actions": np.zeros((1, 8))}


def health(address):
    with closing(HTTPConnection(address.removeprefix("ws://"), timeout=PATIENCE)) as connection:
        connection.request("GET", "/healthz")
        response = connection.getresponse()
        return response.status, response.read()


def exchange(address, frame):
    with connect(address, proxy=None, compression=None) as connection:
        connection.recv(PATIENCE)
        connection.send(frame)
        return connection.recv(PATIENCE)


def test_the_served_policy_is_the_one_in_this_process(builtin, address):
    needs = Needs(builtin.info.signals, samples=3, pins=Pins(np.tile(SEEN.state, (50, 1)), np.tri(2, 50) > 0))
    with closing(open_policy(address)) as remote:
        assert remote.info == builtin.info
        served, own = remote.propose(SEEN, seed=4, needs=needs), builtin.propose(SEEN, seed=4, needs=needs)
        np.testing.assert_array_equal(remote.encode(SEEN), own.context, strict=True)
        assert not np.array_equal(remote.propose(SEEN, seed=5).actions, own.actions)
    for name in ("actions", *needs.signals):
        np.testing.assert_array_equal(getattr(served, name), getattr(own, name))


def test_a_stock_client_gets_actions_and_context_for_pictures_of_any_size(address):
    request = REQUEST | {"observation/side_image": np.zeros((480, 640, 3), np.uint8)}
    reply = wire.unpack(exchange(address, wire.pack(request)))
    assert sorted(reply) == ["actions", "context", "server_timing"]
    assert reply["actions"].shape == (50, 8)


def test_a_context_only_request_gets_no_actions(address):
    reply = wire.unpack(exchange(address, wire.pack(REQUEST | {"pav": {"context_only": True}})))
    assert sorted(reply) == ["context", "server_timing"]


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"observation/wrist_image": np.zeros((224, 224, 3))}, "is float64 (224, 224, 3), not uint8"),
        ({"observation/wrist_image": np.zeros((3, 224, 224), np.uint8)}, "not uint8 (height, width, 3)"),
        ({"observation/state": np.zeros(7)}, "(7,), not 8 finite numbers"),
        ({"observation/state": np.full(8, np.nan)}, "not 8 finite numbers"),
        ({"observation/state": ["x" * 2**22, *["y"] * 100_000]}, "not an array of numbers"),
        ({"pav": {"guide": {"actions": [[0] * 8], "weights": [1, 1]}}}, "2 weights for 1 actions"),
        ({"prompt": 3}, "not text"),
        ({"pav": {"samples": 10**6}}, "samples: Input should be less than or equal to 64"),
        ({"pav": {"sead": 1}}, "nearest: 'seed'"),
    ],
)
def test_a_bad_request_gets_one_line_of_text(address, change, named):
    reply = exchange(address, wire.pack(REQUEST | change))
    assert named in reply
    assert "\n" not in reply


def test_garbage_and_oversized_requests_do_not_end_the_service(address):
    assert "not a valid msgpack message" in exchange(address, b"\xc1")
    assert "not a valid msgpack message" in exchange(address, "hello")
    with pytest.raises(ConnectionClosedError):
        exchange(address, bytes(wire.MAX_MESSAGE_BYTES + 1))
    assert "actions" in wire.unpack(exchange(address, wire.pack(REQUEST)))


def test_a_web_page_cannot_connect(address):
    with pytest.raises(InvalidStatus, match="403"):
        connect(address, proxy=None, origin="http://127.0.0.1")


def test_health_is_answered_while_the_model_runs():
    backend = Gated()
    with serving(backend) as address, closing(open_policy(address)) as policy, ThreadPoolExecutor(1) as pool:
        pending = pool.submit(policy.propose, SEEN)
        assert backend.asked.wait(PATIENCE)
        assert health(address) == (200, b"OK\n")
        assert not pending.done()
        backend.released.set()
        assert pending.result(PATIENCE).actions.shape == (1, 8)


def test_with_an_api_key_only_its_holders_connect(monkeypatch):
    monkeypatch.setenv(wire.API_KEY_VARIABLE, "right")
    with serving(Gated(), load_profile("droid")) as address:
        with closing(open_policy(address)) as policy:
            assert policy.info.action_space == "joint_velocities (rad/s)"
            assert policy.info.cameras == ("front", "wrist")
        assert health(address)[0] == 200
        for key in ("wrong", ""):
            monkeypatch.setenv(wire.API_KEY_VARIABLE, key)
            with pytest.raises(PavError, match=r"HTTP 401\. Set PAV_POLICY_API_KEY"):
                open_policy(address)


def test_the_command_listens_on_loopback_and_ends_cleanly(builtin):
    command = [sys.executable, "-c", "import sys, pav_core.cli.main as m; sys.exit(m.main())"]
    with (
        subprocess.Popen(
            [*command, "serve", "--port", "0"], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        ) as process,
        ThreadPoolExecutor(1) as pool,
    ):
        try:
            line = pool.submit(process.stdout.readline).result(4 * PATIENCE)
            assert line.startswith("Serving builtin at ws://127.0.0.1:")
            with closing(open_policy(line.split()[-1])) as policy:
                np.testing.assert_allclose(policy.encode(SEEN), builtin.encode(SEEN), atol=1e-4)
                process.send_signal(signal.SIGTERM)
                assert process.communicate(timeout=PATIENCE) == ("", "")
            assert process.returncode == 0
        finally:
            process.kill()


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.7", "gpu.invalid", "127.0.0.1.invalid"])
def test_off_loopback_it_needs_a_key_or_the_flag(host, monkeypatch, capsys):
    monkeypatch.setenv(wire.API_KEY_VARIABLE, " ")
    # The policy cannot be opened, so the command never gets as far as listening.
    command = ["serve", "--policy", "nothing", "--host", host]
    assert main(command) == 1
    assert "Set PAV_POLICY_API_KEY to the same secret" in capsys.readouterr().err
    assert main([*command, "--no-key"]) == 1
    assert "names no policy" in capsys.readouterr().err
    monkeypatch.setenv(wire.API_KEY_VARIABLE, "secret")
    assert main(command) == 1
    assert "names no policy" in capsys.readouterr().err


@pytest.mark.parametrize("host", ["127.0.0.1", "127.0.1.1", "::1", "LocalHost"])
def test_loopback_needs_no_key(host, monkeypatch, capsys):
    monkeypatch.delenv(wire.API_KEY_VARIABLE, raising=False)
    assert main(["serve", "--policy", "nothing", "--host", host]) == 1
    assert "names no policy" in capsys.readouterr().err


def test_a_taken_port_is_one_line(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["serve", "--port", str(taken.getsockname()[1])]) == 1
    assert capsys.readouterr().err.endswith("Choose another --port or --host.\n")


@pytest.mark.parametrize(
    ("words", "named"),
    [
        (["--policy", "lerobot:folder"], "pip install 'lerobot[pi,smolvla,diffusion,peft]'"),
        (["--policy", "openpi:pi05_droid:folder"], "into openpi's environment"),
        (["--profile", "droid"], "default profile only"),
    ],
)
def test_what_cannot_be_served_is_named_with_its_remedy(words, named, capsys, monkeypatch):
    for framework in ("lerobot", "jax"):
        monkeypatch.setitem(sys.modules, framework, None)
    assert main(["serve", *words]) == 1
    assert named in capsys.readouterr().err


def test_serving_needs_no_extra():
    unwanted = {"cv2", "matplotlib", "onnx", "onnxruntime", "torch"}
    code = "import sys, pav_core.cli.serve, pav_core.serving.flow; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True, timeout=4 * PATIENCE).split()
    assert unwanted.isdisjoint(loaded)


def test_a_guide_reaches_the_served_policy(builtin, address):
    free = builtin.propose(SEEN, seed=4).actions
    needs = Needs(guide=Guide(builtin.propose(SEEN, seed=5).actions[:6], np.linspace(1, 0, 6)))
    with closing(open_policy(address)) as remote:
        served = remote.propose(SEEN, seed=4, needs=needs).actions
    np.testing.assert_array_equal(served, builtin.propose(SEEN, seed=4, needs=needs).actions)
    assert not np.array_equal(served, free)


def test_a_function_is_served_with_the_cameras_and_sizes_of_its_profile(tmp_path):
    (tmp_path / "mine.py").write_text(
        "def act(seen):\n    return [[*seen['state'], *seen['images']['top'].shape]]\n"
    )
    profile = Profile(action_space="native", cameras={"top": "image"}, framing={"height": 8, "width": 16})
    seen = Observation({"top": SEEN.images["front"]}, np.array([0.5, 2]), "")
    with (
        serving(open_backend(f"python:{tmp_path / 'mine.py'}:act", profile), profile) as address,
        closing(open_policy(address)) as policy,
    ):
        assert policy.propose(seen).actions.tolist() == [[0.5, 2, 8, 16, 3]]
