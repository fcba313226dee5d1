"""The websocket client against the fake server, on real sockets."""

import logging
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from http import HTTPStatus

import msgpack
import numpy as np
import pytest
from policy_samples import PATIENCE, observation
from websockets.sync.server import serve

from pav_core.arm.motion.safety import Safety
from pav_core.arm.robot.franka import HOME, PANDA
from pav_core.policies import wire
from pav_core.policies.client import RequestAbandoned
from pav_core.policies.fake_server import Crash, FakePolicyServer, ramp
from pav_core.policies.registry import open_policy
from pav_core.records.errors import PavError, UnsafeMotion
from pav_core.records.observation import Observation
from pav_core.records.proposal import Guide, Needs

SEEN = observation()
FOREVER = 10 * PATIENCE
CARD = {"name": "model", "fingerprint": "abc", "signals": ["context", "samples"], "context_dim": 4}


@pytest.fixture
def server():
    with FakePolicyServer() as server:
        yield server


@pytest.fixture
def connect(server, tmp_path):
    """Opens a policy on the server, with a profile of the given text."""
    with ExitStack() as stack:

        def connect(profile=""):
            path = tmp_path / "profile.yaml"
            path.write_text(profile)
            return stack.enter_context(closing(open_policy(server.url, profile and path)))

        yield connect


def always(chunk):
    return lambda _: {"actions": chunk}


def test_a_stock_server_gets_the_documented_keys_and_nothing_else(server, connect):
    server.script = lambda request: {"actions": ramp(request), "context": "its own", "policy_timing": {}}
    policy = connect()
    proposal = policy.propose(SEEN, seed=7, needs=Needs(frozenset({"samples"}), 3))

    (request,) = server.requests
    for camera, image in SEEN.images.items():
        np.testing.assert_array_equal(request.pop(f"observation/{camera}_image"), image, strict=True)
    np.testing.assert_array_equal(request.pop("observation/state"), SEEN.state)
    assert request == {"prompt": "place the cube"}
    assert "Authorization" not in server.headers[0]
    np.testing.assert_allclose(proposal.actions[49], SEEN.state + np.eye(8)[0] * 0.49)
    assert (proposal.context, proposal.samples) == (None, None)
    assert (policy.info.name, policy.info.fingerprint, policy.info.signals) == (server.url, "", set())
    with pytest.raises(PavError, match=r"gives no context\. Serve it with `pav serve`"):
        policy.encode(SEEN)


def test_arrays_have_openpis_layout():
    array = {b"__ndarray__": True, b"data": b"\x00\x00\x80?\x00\x00\x00@", b"dtype": "<f4", b"shape": [1, 2]}
    scalar = {b"__npgeneric__": True, b"data": 3, b"dtype": "<i2"}
    frame = msgpack.packb({"array": array, "scalar": scalar})
    assert wire.pack({"array": np.float32([[1, 2]]), "scalar": np.int16(3)}) == frame
    assert wire.unpack(frame)["array"].tolist() == [[1, 2]]
    assert repr(wire.unpack(frame)["scalar"]) == repr(np.int16(3))


def test_the_first_reply_may_take_long_but_a_later_one_may_not(server, connect):
    def slow(request):
        server.sleep(0.6 if len(server.requests) == 1 else FOREVER)
        return {"actions": ramp(request)}

    server.script = slow
    policy = connect("deadlines: {reply: 0.2}")
    assert policy.propose(SEEN).actions.shape == (50, 8)
    with pytest.raises(PavError, match=r"did not answer within 0\.2 s.*`deadlines\.reply`"):
        policy.propose(SEEN)


def test_each_extra_sample_extends_the_deadline(server, connect):
    policy = connect("deadlines: {reply: 0.1}")
    policy.propose(SEEN)
    server.script = lambda _: server.sleep(FOREVER)
    with pytest.raises(PavError, match=r"within 0\.3 s"):
        policy.propose(SEEN, needs=Needs(frozenset({"samples"}), 2))


def test_a_late_reply_never_answers_a_newer_observation(server, connect):
    policy = connect("deadlines: {reply: 0.2}")
    policy.propose(SEEN)
    given_up = threading.Event()
    server.script = lambda request: given_up.wait(PATIENCE) and {"actions": ramp(request)}
    with pytest.raises(PavError, match="did not answer"):
        policy.propose(observation(gripper=0.1))
    given_up.set()
    assert policy.propose(observation(gripper=0.9)).actions[0, 7] == 0.9


def test_sending_to_a_server_that_reads_nothing_meets_the_deadline(server, connect):
    blocker, policy = connect(), connect("deadlines: {first_reply: 0.3}")
    blocked = threading.Event()
    server.script = lambda _: blocked.set() or server.sleep(FOREVER)
    beyond_any_buffer = dict.fromkeys(SEEN.images, np.zeros((1300, 1300, 3), np.uint8))
    with ThreadPoolExecutor(1) as pool:
        pool.submit(blocker.propose, SEEN)
        assert blocked.wait(PATIENCE)
        with pytest.raises(PavError, match=r"deadlines\.first_reply"):
            policy.propose(Observation(beyond_any_buffer, SEEN.state, ""))
        blocker.abandon()


def test_a_server_that_dies_in_its_third_request_is_a_fault_and_is_found_again(server, connect):
    def dying(request):
        if len(server.requests) == 3:
            raise Crash
        return {"actions": ramp(request)}

    server.script = dying
    policy = connect()
    policy.propose(SEEN)
    policy.propose(SEEN)
    with pytest.raises(PavError, match="closed the connection"):
        policy.propose(SEEN)
    server.stop()
    with pytest.raises(PavError, match=r"cannot be reached.*Start `pav serve`"):
        policy.propose(SEEN)
    server.start()
    assert policy.propose(SEEN).actions.shape == (50, 8)
    assert len(server.requests) == 4, "a failed request must not be repeated"


def test_a_server_that_dies_between_requests_shows_without_one(server, connect):
    policy = connect()
    policy.propose(SEEN)
    policy.check_link()
    server.stop()

    def watch():
        for _ in range(100 * PATIENCE):
            policy.check_link()
            time.sleep(0.01)

    with pytest.raises(PavError, match="closed the connection"):
        watch()
    server.start()
    policy.propose(SEEN)
    policy.check_link()


def test_a_server_that_comes_back_with_other_weights_is_refused(server, connect):
    server.metadata = {"pav": CARD}
    policy = connect()
    server.script = lambda _: "out of memory"
    with pytest.raises(PavError, match="out of memory"):
        policy.propose(SEEN)
    server.metadata = {"pav": CARD | {"fingerprint": "other"}}
    for _ in range(2):
        with pytest.raises(PavError, match="now serves another policy"):
            policy.propose(SEEN)
    assert len(server.requests) == 1


@pytest.mark.parametrize("ending", ["abandon", "close"])
def test_a_pending_request_can_be_given_up_from_another_thread(server, connect, ending):
    asked, released = threading.Event(), threading.Event()
    server.script = lambda request: asked.set() or (released.wait(PATIENCE) and {"actions": ramp(request)})
    policy = connect()
    with ThreadPoolExecutor(1) as pool:
        pending = pool.submit(policy.propose, observation(gripper=0.1))
        assert asked.wait(PATIENCE)
        getattr(policy, ending)()
        assert isinstance(pending.exception(PATIENCE), RequestAbandoned)
    released.set()
    if ending == "abandon":
        assert policy.propose(observation(gripper=0.9)).actions[0, 7] == 0.9
    else:
        with pytest.raises(RequestAbandoned):
            policy.propose(SEEN)


def test_a_listener_that_never_answers_meets_the_deadline_and_leaves_no_thread(tmp_path):
    (tmp_path / "quick.yaml").write_text("deadlines: {connect: 0.2}")
    threads = set(threading.enumerate())
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        pytest.raises(PavError, match=r"deadlines\.connect"),
    ):
        open_policy(f"ws://127.0.0.1:{silent.getsockname()[1]}", tmp_path / "quick.yaml")
    assert set(threading.enumerate()) <= threads


def test_a_redirect_is_not_followed(server):
    def redirect(connection, _request):
        response = connection.respond(HTTPStatus.FOUND, "")
        response.headers["Location"] = server.url
        return response

    with serve(print, "127.0.0.1", 0, process_request=redirect) as other:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        with pytest.raises(PavError, match="HTTP 302"):
            open_policy(f"ws://127.0.0.1:{other.socket.getsockname()[1]}")
    assert server.headers == []


def test_the_api_key_is_sent_but_never_logged_or_reported(server, monkeypatch, caplog):
    monkeypatch.setenv(wire.API_KEY_VARIABLE, "open-sesame\n")
    caplog.set_level(logging.DEBUG)
    server.script = lambda _: "Traceback:\nQuotaError: open-sesame is \x1b[31mused up\n"
    with closing(open_policy(f"{server.url}/?token=open-sesame")) as policy, pytest.raises(PavError) as fault:
        policy.propose(SEEN)
    assert server.headers[0]["Authorization"] == "Api-Key open-sesame"
    assert "failed: QuotaError: *** is [31mused up." in str(fault.value)
    assert "sesame" not in f"{caplog.text} {policy.info} {fault.value}"


@pytest.mark.parametrize(
    ("spec", "named"),
    [
        ("ws://me:open-sesame@127.0.0.1:1", "holds a password"),
        ("ws://127.0.0.1:port", "no websocket address"),
        ("ws:", "no websocket address"),
        ("http://me:open-sesame@127.0.0.1:1", "names no policy"),
        ("127.0.0.1:1", "names no policy.*ws://HOST:PORT"),
        ("openpi:only_a_config", "openpi:CONFIG:PATH"),
    ],
)
def test_a_bad_address_is_refused_without_being_repeated(spec, named):
    with pytest.raises(PavError, match=named) as fault:
        open_policy(spec)
    assert "sesame" not in str(fault.value)


def raw_array(dtype, shape, data):
    return msgpack.packb({"actions": {b"__ndarray__": True, b"data": data, b"dtype": dtype, b"shape": shape}})


@pytest.mark.parametrize(
    ("reply", "named"),
    [
        pytest.param(bytes(wire.MAX_MESSAGE_BYTES + 1), "at most 16 MiB", id="too large"),
        pytest.param(b"\x91" * 100_000, "not a valid msgpack message", id="nested"),
        pytest.param(b"\xdd\xff\xff\xff\xff", "not a valid msgpack message", id="claims a huge list"),
        pytest.param(raw_array("<f8", [10**9, 8], bytes(64)), "cannot reshape", id="claims a huge array"),
        pytest.param(raw_array("|O", [1], bytes(8)), "type object are not allowed", id="pointers"),
        pytest.param(b"\x01", "a msgpack int, not a map", id="no map"),
        pytest.param({"actions": ["x" * 2**22, *["y"] * 100_000]}, "no array of numbers", id="one long text"),
        ({"action": [1]}, r"no 'actions', only \['action'\]"),
        ({"actions": [[1, 2], [3]]}, "no array of numbers"),
        ({"actions": [["0.1"] * 8]}, "no array of numbers"),
        ({"actions": None}, "no array of numbers"),
        ({"actions": np.zeros((50, 7))}, r"shape \(50, 7\)"),
        ({"actions": np.zeros((1, 50, 8))}, r"shape \(1, 50, 8\)"),
        ({"actions": np.zeros((50, 8)), "context": np.zeros(5)}, r"context has shape \(5,\), not \(4\)"),
        ({"actions": np.zeros((50, 8)), "context": np.full(4, np.nan)}, "context holds values that are not"),
    ],
)
def test_a_bad_reply_gives_one_line_and_the_next_request_works(server, connect, reply, named):
    server.metadata = {"pav": CARD}
    server.script = lambda _: reply
    policy = connect()
    with pytest.raises(PavError, match=named):
        policy.propose(SEEN)
    server.script = always([[0] * 8])
    assert policy.propose(SEEN).actions.tolist() == [[0] * 8]


def test_a_newer_servers_card_is_read_as_far_as_it_is_known(server, connect):
    server.metadata = {"pav": CARD | {"signals": ["context", "novelty"], "later_entry": 1}}
    assert connect().info.signals == {"context"}


def test_the_servers_profile_applies_unless_the_client_names_one(server, connect):
    server.metadata = {"pav": CARD | {"profile": {"action_space": "joint_offsets"}}}
    server.script = lambda _: {"actions": np.full((2, 8), 0.1), "samples": np.full((1, 2, 8), 0.2)}
    announced, own = connect(), connect("deadlines: {reply: 20}")

    proposal = announced.propose(SEEN, seed=3, needs=Needs(frozenset({"samples"}), 1))
    assert server.requests[0]["pav"] == {"seed": 3, "signals": ["samples"], "samples": 1}
    np.testing.assert_allclose(proposal.actions[1], [*HOME + 0.1, 0.1])
    np.testing.assert_allclose(proposal.samples[0, 1], [*HOME + 0.2, 0.2])
    np.testing.assert_allclose(own.propose(SEEN).actions, 0.1)
    # The suffix is stored with bags and verifiers, so it must never change.
    assert (own.info.fingerprint, announced.info.fingerprint) == ("abc", "abc+52bc4303")


@pytest.mark.parametrize("space", ["joint_positions", "joint_velocities"])
@pytest.mark.parametrize(("column", "value"), [(2, np.nan), (2, np.inf), (7, np.nan)])
def test_a_value_that_is_not_finite_is_refused_by_step_and_column(server, connect, space, column, value):
    chunk = np.tile(SEEN.state if space == "joint_positions" else np.zeros(8), (50, 1))
    chunk[30, column] = value
    server.script = always(chunk)
    actions = connect(f"action_space: {space}").propose(SEEN).actions
    with pytest.raises(UnsafeMotion, match=f"{value} at step 30, column {column}"):
        Safety(PANDA).check_chunk(actions, SEEN.state)


@pytest.mark.parametrize(
    "joints",
    [np.random.default_rng(0).normal(size=(50, 7)), np.degrees(HOME), np.eye(7)[0] * 0.15],
    ids=["noise", "degrees", "velocities"],
)
def test_positions_on_the_wrong_scale_reach_the_safety_check_unclipped(server, connect, joints):
    chunk = np.column_stack([np.broadcast_to(joints, (50, 7)), np.zeros(50)])
    server.script = always(chunk)
    actions = connect().propose(SEEN).actions
    np.testing.assert_array_equal(actions, chunk)
    with pytest.raises(UnsafeMotion, match=r"panda_joint\d.*scaling"):
        Safety(PANDA).check_chunk(actions, SEEN.state)


def test_fifteen_steps_of_a_velocity_add_up_to_one_second_of_it(server, connect):
    server.script = always(np.tile(np.eye(8)[0] * 0.15, (15, 1)))
    policy = connect("action_space: joint_velocities")
    actions = policy.propose(SEEN).actions
    Safety(PANDA).check_chunk(actions, SEEN.state)
    np.testing.assert_allclose(actions[-1, :7] - HOME, np.eye(7)[0] * 0.15, atol=1e-12)
    assert policy.info.action_space == "joint_velocities (rad/s)"


@pytest.mark.parametrize(
    ("profile", "sent", "open_and_closed"),
    [
        ("", 0.25, [0, 1]),
        ("{gripper_open: 1, gripper_closed: 0}", 0.75, [1, 0]),
        ("{gripper_open: 0.08, gripper_closed: 0}", 0.06, [0.08, 0]),
        ("{gripper_open: -1, gripper_closed: 1}", -0.5, [-1, 1]),
    ],
)
def test_polarity_flips_both_the_state_and_the_command(server, connect, profile, sent, open_and_closed):
    server.script = always(np.column_stack([np.tile(HOME, (2, 1)), open_and_closed]))
    actions = connect(profile).propose(observation(gripper=0.25)).actions
    assert server.requests[0]["observation/state"][7] == pytest.approx(sent)
    assert actions[:, 7].tolist() == [0, 1]


@pytest.mark.parametrize(
    "before",
    [
        "",
        'Traceback (most recent call last):\n  File "a.py", line 1\n    go()\nKeyError: 1\n\nThen:\n\n',
    ],
)
def test_an_error_over_three_lines_is_quoted_from_its_name(server, connect, before):
    server.script = lambda _: (
        f'{before}Traceback (most recent call last):\n  File "b.py", line 9\n    check(x)\n    ^^^^\n'
        "ValueError: Shapes differ:\n  state has 7,\nand the statistics 8\n"
    )
    with pytest.raises(
        PavError, match=r"failed: ValueError: Shapes differ: state has 7, and the statistics 8\."
    ):
        connect().propose(SEEN)


def test_a_context_past_the_limit_is_refused_when_announced_or_else_in_the_first_reply(server, connect):
    server.metadata = {"pav": CARD | {"context_dim": 10**6}}
    with pytest.raises(PavError, match="context width is 1,000,000"):
        connect()
    server.metadata = {"pav": CARD | {"context_dim": 0}}
    server.script = lambda request: {"actions": ramp(request), "context": np.zeros(10**6, np.float32)}
    with pytest.raises(PavError, match="context width is 1,000,000"):
        connect().propose(SEEN)


def test_pictures_are_framed_as_the_server_says_unless_the_profile_does(server, connect):
    server.metadata = {"pav": CARD | {"framing": {"height": 48, "width": 64, "padding": "none"}}}
    connect().propose(SEEN)
    connect("framing: {height: 100}").propose(SEEN)
    assert [one["observation/side_image"].shape for one in server.requests] == [(48, 64, 3), (100, 224, 3)]


def test_a_guide_and_earlier_observations_go_only_to_a_server_that_asks_for_them(server, connect):
    seen = replace(SEEN, earlier=(observation(gripper=0.1), observation(gripper=0.2)))
    needs = Needs(guide=Guide(np.array([[*HOME + 0.1, 1]]), np.ones(1)))
    for card in (CARD, CARD | {"signals": ["guided"], "history": 1}):
        server.metadata = {"pav": card}
        connect("action_space: joint_offsets").propose(seen, needs=needs)
    plain, full = (request["pav"] for request in server.requests)
    assert plain == {}
    np.testing.assert_allclose(full["guide"]["actions"], [[0.1] * 7 + [1]])
    assert [one["observation/state"][7] for one in full["earlier"]] == [0.2]
