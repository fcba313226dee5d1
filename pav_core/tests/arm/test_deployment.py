"""Which faults stop the executor's start-up, and which wait for a goal."""

import shutil
from contextlib import closing

import pytest
from scripted_world import INFO, train_verifier

from pav_core.arm.live.deployment import Deployment
from pav_core.policies.fake_server import FakePolicyServer
from pav_core.records.errors import PavError

CARD = {"name": "x", "fingerprint": INFO.fingerprint, "signals": ["context"], "context_dim": INFO.context_dim}


@pytest.fixture(scope="module")
def verifier(tmp_path_factory):
    return train_verifier(tmp_path_factory.mktemp("deployment") / "verifier")


def check(metadata, verifier="", *, required=False):
    with FakePolicyServer(metadata=metadata) as server:
        deployment = Deployment(server.url, verifier=str(verifier))
        try:
            return deployment.check("pav", required=required)
        finally:
            deployment.close()


def test_a_verifier_is_refused_by_name_unless_it_fits_the_policy(verifier):
    assert check({"pav": CARD}, verifier) is None
    with pytest.raises(PavError, match=f"{verifier}: .*another policy"):
        check({"pav": CARD | {"context_dim": 16}}, verifier)


def test_a_cut_verifier_is_refused_even_while_the_server_is_down(verifier, tmp_path):
    (weights,) = shutil.copytree(verifier, tmp_path / "cut").glob("*.safetensors")
    weights.write_bytes(weights.read_bytes()[: weights.stat().st_size // 2])
    with FakePolicyServer() as server:
        pass
    with pytest.raises(PavError, match=weights.name):
        Deployment(server.url, verifier=str(weights.parent))


def test_a_stock_server_stops_start_up_only_if_pav_was_asked_for():
    assert "needs a verifier" in str(check({}))
    with pytest.raises(PavError, match="needs a verifier"):
        check({}, required=True)


def test_there_is_no_default_policy():
    with pytest.raises(PavError, match="No policy is named"):
        Deployment(" ")


def test_an_unknown_kind_of_policy_stops_start_up():
    with pytest.raises(PavError, match="builtin"):
        Deployment("bultin").check("random", required=False)


def test_the_baseline_reaches_the_selector_and_the_verdict_is_told_whatever_the_selector(verifier):
    with FakePolicyServer(metadata={"pav": CARD}) as server:
        with closing(Deployment(server.url, verifier=str(verifier), baseline="fixed:10")) as deployment:
            assert deployment.selector("random").baseline == 10
            assert "erdict" in deployment.verdict("fixed:5")
        with pytest.raises(PavError, match="Write fixed:N"):
            Deployment(server.url, baseline="10 steps")


def test_a_profile_for_another_rate_stops_start_up():
    with (
        FakePolicyServer() as server,
        closing(Deployment(server.url, "droid", control_rate=30)) as deployment,
        pytest.raises(PavError, match="action_rate of 15 Hz"),
    ):
        deployment.check("random", required=False)
