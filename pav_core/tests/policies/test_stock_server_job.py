"""Record, encode, train and deploy against a real socket server that sends nothing but actions."""

import json
from dataclasses import replace

import numpy as np

from pav_core.cli.main import main
from pav_core.policies.contexts import build_context
from pav_core.policies.fake_server import FakePolicyServer
from pav_core.policies.profile import Profile
from pav_core.policies.registry import open_policy
from pav_core.records.observation import Observation
from pav_core.rollouts.bag import read_episode, write_episode

SOURCE = "colours:front,side,wrist"


def pav(*words):
    assert main(list(map(str, words))) == 0


def episodes(folder):
    return [read_episode(bag, images=True) for bag in sorted(folder.iterdir())]


def test_the_whole_job_needs_no_word_about_contexts(tmp_path):
    builtin, keys = open_policy("builtin"), Profile()

    def stock(request):
        images = {name: request[key] for name, key in keys.camera_keys.items()}
        seen = Observation(images, request[keys.state_key], request[keys.prompt_key])
        return {"actions": builtin.propose(seen, seed=0).actions}

    simulated, recorded, verifier, deployed = (tmp_path / name for name in ("a", "b", "verifier", "c"))
    with FakePolicyServer(stock) as server:
        run = ["--task", "press_button", "--policy", server.url]
        pav("collect", *run, "--episodes", 4, "--out", simulated)
        # As a robot records them: pictures, and no context yet. Training needs both outcomes.
        for record, outcome in zip(episodes(simulated), ["success", "failure"] * 2, strict=True):
            record.boundaries = {step: replace(one, context=None) for step, one in record.boundaries.items()}
            record.decisions = [replace(one, context=None) for one in record.decisions]
            record.info = replace(record.info, context_source="")
            write_episode(recorded, replace(record, outcome=outcome))
        asked = len(server.requests)
        pav("encode", recorded)
        assert len(server.requests) == asked
        (tmp_path / "quick.yaml").write_text("epochs: 1")
        pav("train", recorded, "--out", verifier, "--recipe", "paper", "--config", tmp_path / "quick.yaml")
        pav("collect", *run, "--episodes", 1, "--selector", "pav", "--verifier", verifier, "--out", deployed)
        assert not any("pav" in request for request in server.requests)

    assert json.loads((verifier / "verifier.json").read_text())["context_source"] == SOURCE
    for at_once, later in zip(episodes(simulated), episodes(recorded), strict=True):
        for step, boundary in at_once.boundaries.items():
            np.testing.assert_array_equal(later.boundaries[step].context, boundary.context)
    [record] = episodes(deployed)
    assert record.outcome != "aborted", record.reason
    for decision in record.decisions:
        seen = Observation(record.boundaries[decision.step].images, decision.state, record.info.instruction)
        np.testing.assert_array_equal(decision.context, build_context(SOURCE, seen))
        assert len(decision.choice.scores) == 10
