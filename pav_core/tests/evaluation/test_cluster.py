"""A real Ray cluster on loopback, and several servers of one policy."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from scripted_world import SETUP, Slider, pav

from pav_core.evaluation.paired import evaluate
from pav_core.evaluation.workers.collection import collect
from pav_core.evaluation.workers.runner import Runner
from pav_core.evaluation.workers.worker import Job
from pav_core.policies.fake_server import FakePolicyServer, ramp
from pav_core.policies.wire import API_KEY_VARIABLE
from pav_core.records.errors import PavError
from pav_core.rollouts.bag import read_episode

HEAD = """if True:
    import ray, sys
    head = ray.init("local", num_cpus=2, num_gpus=0, include_dashboard=False, object_store_memory=80 * 2**20)
    print(head.address_info["gcs_address"], flush=True)
    sys.stdin.read()"""


class Fragile(Slider):
    """The first process that reaches the middle of scene 3 is killed."""

    def __init__(self, marker, task):
        self.marker = marker
        super().__init__(task)

    def reset(self, seed):
        super().reset(seed)
        self.seed = seed

    def follow(self, trajectory, gripper):
        super().follow(trajectory, gripper)
        if self.seed == 3 and self.joints[0] > 0.3 and not self.marker.exists():
            self.marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)


@pytest.fixture(scope="module", autouse=True)
def loopback_only():
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as home:
        # Even with usage statistics off, Ray asks the clouds' metadata services unless this file exists.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
        patch.setenv("HOME", home)
        patch.setenv("RAY_TMPDIR", home)  # Its sockets need a short path.
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # Binds to loopback, on Linux too.
        patch.setenv("RAY_raylet_start_wait_time_s", "150")
        patch.setenv("PYTHONPATH", os.pathsep.join(sys.path), prepend=os.pathsep)
        yield


@pytest.fixture(scope="module")
def cluster(loopback_only):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        ThreadPoolExecutor() as reader,
        subprocess.Popen([sys.executable, "-c", HEAD], text=True, **pipes) as head,
    ):
        try:
            address = reader.submit(head.stdout.readline).result(timeout=180).strip()
            assert address.startswith("127.0.0.1:")
            yield address
        finally:
            head.terminate()


def server_of(fingerprint):
    card = {"name": "served", "fingerprint": fingerprint, "signals": ["context"], "context_dim": 4}
    return FakePolicyServer(
        lambda request: {"actions": ramp(request, 0), "context": np.ones(4)}, {"pav": card}
    )


def test_a_lost_worker_changes_nothing(cluster, tmp_path):
    marker, work = tmp_path / "killed", (["place_cube"], ["random", "fixed:10"], range(8))
    with Runner(SETUP) as one:
        expected = evaluate(one, *work)
    with Runner(replace(SETUP, open_env=partial(Fragile, marker)), cluster=cluster) as runner:
        assert evaluate(runner, *work) == expected
        marker.unlink()
        bags = tmp_path / "bags"
        assert list(collect(runner, bags, ["place_cube"], "random", range(8), images=False)) == expected[:8]
        assert marker.exists()
        with pytest.raises(PavError, match=r"^Selector dvac needs estimates"):
            evaluate(runner, ["place_cube"], ["dvac"], [0])
    assert [read_episode(bag).outcome for bag in sorted(bags.iterdir())] == [
        one.outcome for one in expected[:8]
    ]


def test_the_workers_get_the_key_of_the_policys_server(cluster, monkeypatch):
    monkeypatch.setenv(API_KEY_VARIABLE, "secret")  # The cluster has started without it.
    with server_of("one") as server, Runner(replace(SETUP, policy=server.url), cluster=cluster) as runner:
        assert len(list(runner.run(Job("press_button", "fixed:50", seed) for seed in range(2)))) == 2
    assert {headers.get("Authorization") for headers in server.headers} == {"Api-Key secret"}


def test_servers_of_one_policy_take_turns():
    jobs = [Job("press_button", "fixed:50", seed) for seed in range(2)]
    with server_of("one") as first, server_of("one") as second, server_of("other") as third:
        with Runner(replace(SETUP, policy=(first.url, second.url))) as runner:
            assert [len(record.decisions) for record in runner.run(jobs)] == [
                len(first.requests),
                len(second.requests),
            ]
        with (
            Runner(replace(SETUP, policy=(first.url, third.url))) as runner,
            pytest.raises(PavError, match="not the same"),
        ):
            list(runner.run(jobs))


def test_a_cluster_that_is_not_there_is_named(monkeypatch, capsys):
    def refusal(address):
        assert pav("eval", "--cluster", address) == 1
        [line] = capsys.readouterr().err.splitlines()
        return line

    with socket.socket() as own:
        own.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{own.getsockname()[1]}"
        assert f"{address} cannot be reached" in refusal(address)
        own.listen()
        monkeypatch.setattr("pav_core.evaluation.workers.cluster.JOIN_SECONDS", 1)
        assert "no answer from Ray within 1 s" in refusal(address)
        assert "Write HOST:PORT" in refusal("127.0.0.1")
        monkeypatch.setitem(sys.modules, "ray", None)
        assert "pav_core[ray]" in refusal(address)
