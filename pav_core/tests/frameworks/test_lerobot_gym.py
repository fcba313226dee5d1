"""Checkpoints of several types on LeRobot's own PushT, with no profile and no --env-arg."""

import json

import numpy as np
import pytest
import torch
from lerobot.envs import make_env_config, make_task_env
from lerobot.policies import prepare_observation_for_inference
from tiny_lerobot import around, save_policy, tiny_offline_models

from pav_core.cli.main import main
from pav_core.policies.registry import open_backend
from pav_core.records.errors import PavError
from pav_core.rollouts.bag import read_bag

TASK = "gym:gym_pusht/PushT-v0"
PICTURES = {"observation.image": (3, 96, 96), "observation.state": (2,)}
KEYPOINTS = {"observation.environment_state": (16,), "observation.state": (2,)}
STEPS = 12


@pytest.fixture(scope="module", autouse=True)
def offline():
    with tiny_offline_models():
        yield


def pav(command, trained, out, *words):
    words = [*words, "--env-arg", f"max_episode_steps={STEPS}", "--workers", "1", "--out", str(out)]
    assert main([command, "--policy", f"lerobot:{trained.folder}", "--task", TASK, *words]) == 0
    return [one.record for path in out.rglob("metadata.yaml") for one in read_bag(path.parent).episodes]


@pytest.mark.parametrize(
    ("kind", "shapes", "horizon", "chunk_length"),
    [("act", PICTURES, 6, 12), ("diffusion", KEYPOINTS, 6, 15), ("vqbet", PICTURES, 5, 5)],
)
def test_an_episode_is_that_of_lerobots_own_environment_and_policy(
    kind, shapes, horizon, chunk_length, tmp_path, monkeypatch
):
    trained = save_policy(tmp_path / "policy", kind, shapes, 2, around(256.0, 100.0))
    seed_torch = torch.manual_seed
    monkeypatch.setattr(torch, "manual_seed", lambda _: seed_torch(1))  # The same noise at every query.
    [record] = pav("collect", trained, tmp_path / "bags", "--selector", f"fixed:{horizon}", "--episodes", "1")

    obs_type = "pixels_agent_pos" if shapes is PICTURES else "environment_state_agent_pos"
    env, own = make_task_env(make_env_config("pusht", obs_type=obs_type)), []
    env.reset(seed=record.info.seed)
    for _ in range(STEPS):
        frame = {key: value[0] for key, value in env.latest.obs.items()}
        seed_torch(1)
        batch = trained.pre(prepare_observation_for_inference(frame, torch.device("cpu")))
        own.append(trained.post(trained.policy.select_action(batch))[0].numpy())
        env.step(own[-1][None])
    assert [len(decision.actions) for decision in record.decisions] == [chunk_length] * -(-STEPS // horizon)
    np.testing.assert_allclose([step.target for step in record.steps], own, atol=1e-2)
    assert np.ptp(own, axis=0).min() > 1


def test_pav_learn_runs_a_language_policy_with_lerobots_instruction(tmp_path, monkeypatch):
    trained = save_policy(tmp_path / "policy", "smolvla", PICTURES, 2, around(256.0, 100.0))
    prompts, batch = set(), (checkpoint := type(open_backend(f"lerobot:{trained.folder}").checkpoint)).batch
    monkeypatch.setattr(
        checkpoint, "batch", lambda self, asked: prompts.add(asked["prompt"]) or batch(self, asked)
    )
    records = pav("learn", trained, tmp_path / "bags", "--baseline", "fixed:50", "--episodes", "3")
    assert [record.outcome for record in records] == ["failure"] * 3
    assert all(record.info.assignment for record in records)
    assert prompts == {"Push the T-shaped block onto the T-shaped target."}


def test_a_temporal_ensemble_is_refused(tmp_path):
    save_policy(tmp_path, "act", KEYPOINTS, 2, around(0.0, 1.0))
    config = json.loads((tmp_path / "config.json").read_text()) | {"temporal_ensemble_coeff": 0.01}
    (tmp_path / "config.json").write_text(json.dumps(config | {"n_action_steps": 1}))
    with pytest.raises(PavError, match="temporal ensembling"):
        open_backend(f"lerobot:{tmp_path}")
