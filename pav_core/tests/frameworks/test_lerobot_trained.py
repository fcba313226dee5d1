"""A data set that LeRobot writes, and tiny ACT and Diffusion policies that `lerobot-train` trains on it."""

import re
import shutil
import sys
from contextlib import closing
from dataclasses import replace
from importlib.metadata import metadata
from pathlib import Path
from types import SimpleNamespace

import lerobot_samples as samples
import numpy as np
import peft
import pytest
import safetensors.torch
import torch
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.policies.factory import get_policy_class, make_pre_post_processors
from lerobot.scripts import lerobot_train
from policy_samples import serving

from pav_core.policies.backend import Options
from pav_core.policies.profile import Profile
from pav_core.policies.registry import open_backend, open_policy
from pav_core.records.errors import PavError
from pav_core.records.observation import Observation
from pav_core.records.proposal import Needs
from pav_core.rollouts.lerobot_dataset import Dataset

CAMERAS = {"top": samples.VIDEO, "wrist": samples.IMAGE}
PROFILE = Profile(action_space="native", cameras=CAMERAS, deadlines={"reply": 300})
SIZES = {
    "act": "chunk_size=6 n_action_steps=2 dim_model=16 n_heads=2 dim_feedforward=16 n_encoder_layers=1 "
    "n_vae_encoder_layers=1",
    "diffusion": "horizon=8 n_action_steps=2 drop_n_last_frames=0 down_dims=[16,32] num_inference_steps=4 "
    "diffusion_step_embed_dim=16 use_separate_rgb_encoder_per_camera=false clip_sample=false",
}
SEED = 3


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    samples.write_dataset(root := tmp_path_factory.mktemp("data") / "set")
    return root


def train(dataset, out, policy, run=""):
    policy += " device=cpu push_to_hub=false"
    run += " trackio.enable=false"
    run += f" dataset.repo_id=pav/sample dataset.root={dataset} dataset.video_backend=pyav output_dir={out}"
    words = [*(f"--policy.{word}" for word in policy.split()), *(f"--{word}" for word in run.split())]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            sys, "argv", ["lerobot-train", *words, "--steps=2", "--batch_size=2", "--num_workers=0"]
        )
        lerobot_train.main()
    return out / "checkpoints/last/pretrained_model"


@pytest.fixture(scope="module", params=SIZES)
def trained(request, dataset, tmp_path_factory):
    kind, out = request.param, tmp_path_factory.mktemp("runs") / "run"
    folder = train(dataset, out, f"type={kind} pretrained_backbone_weights=null {SIZES[kind]}")
    return SimpleNamespace(kind=kind, folder=folder, backend=open_backend(f"lerobot:{folder}"))


def seen_at(step):
    pictures = {"top": samples.picture(0, step), "wrist": 255 - samples.picture(0, step)}
    return Observation(pictures, samples.state(0, step).astype(float), "")


def own_actions(trained, steps, policy=None):
    """What LeRobot's own control loop executes, if it looks at each of `steps` and plans at the last."""
    policy = policy or get_policy_class(trained.kind).from_pretrained(trained.folder)
    pre, post = make_pre_post_processors(policy.config, str(trained.folder))

    def act(seen):
        frame = {CAMERAS[name]: torch.tensor(one).permute(2, 0, 1) / 255 for name, one in seen.images.items()}
        return post(
            policy.select_action(pre(frame | {"observation.state": torch.tensor(seen.state).float()}))
        )[0]

    for step in steps[:-1]:
        act(seen_at(step))
    torch.manual_seed(np.random.default_rng(SEED).integers(2**63))
    return np.array([act(seen_at(steps[-1])) for _ in range(2)])


@pytest.mark.parametrize("steps", [[0], [0, 4, 9]])
def test_the_chunk_starts_with_the_actions_of_lerobots_own_loop(trained, steps):
    seen = replace(seen_at(steps[-1]), earlier=tuple(map(seen_at, steps[:-1])))
    with serving(trained.backend, PROFILE) as address, closing(open_policy(address)) as policy:
        actions = policy.propose(seen, seed=SEED).actions
        forgetful = policy.propose(seen_at(steps[-1]), seed=SEED).actions
    assert (len(actions), policy.info.history) == {"act": (6, 0), "diffusion": (7, 1)}[trained.kind]
    assert (policy.info.chunk_length, "context" in policy.info.signals) == (len(actions), False)
    np.testing.assert_allclose(actions[:2], own_actions(trained, steps), rtol=1e-4, atol=1e-4)
    assert np.array_equal(actions, forgetful) == (trained.kind == "act" or len(steps) == 1)


def test_larger_pictures_come_to_the_size_of_the_training_data(trained):
    seen = seen_at(2)
    large = replace(seen, images={name: one.repeat(2, 0).repeat(2, 1) for name, one in seen.images.items()})
    with serving(trained.backend, PROFILE) as address, closing(open_policy(address)) as policy:
        assert (policy.info.framing.height, policy.info.framing.width) == samples.SHAPE[:2]
        small, shrunk = (
            policy.propose(one, seed=SEED, needs=Needs(policy.info.signals, 1)) for one in (seen, large)
        )
    np.testing.assert_allclose(shrunk.actions, small.actions, atol=0.03 * np.abs(small.actions).max())
    if trained.kind == "diffusion":
        assert np.abs(small.samples[0] - small.actions).max() > 0.1


def test_a_missing_camera_is_named(trained):
    profile = Profile(action_space="native", cameras={"top": samples.VIDEO})
    with (
        serving(trained.backend, profile) as address,
        closing(open_policy(address)) as policy,
        pytest.raises(PavError, match=r"observation\.images\.wrist'\] do not match"),
    ):
        policy.propose(seen_at(0))


def test_a_checkpoint_without_a_batch_norms_statistics_is_refused(trained, tmp_path):
    copied = shutil.copytree(trained.folder, tmp_path / "checkpoint")
    weights = safetensors.torch.load_file(copied / "model.safetensors")
    del weights[next(name for name in weights if name.endswith("running_mean"))]
    safetensors.torch.save_file(weights, copied / "model.safetensors")
    with pytest.raises(PavError, match=r"only in part: 1 of .*running_mean"):
        open_backend(f"lerobot:{copied}")


@pytest.mark.parametrize("trained", ["act"], indirect=True)
def test_a_lora_checkpoint_of_lerobot_train_is_served_whole_or_not_at_all(trained, dataset, tmp_path):
    base = shutil.copytree(trained.folder, tmp_path / "base")
    lora = 'peft.method_type=LORA peft.r=2 peft.target_modules=["linear1"]'
    lora += ' peft.full_training_modules=["action_head"]'
    folder = train(dataset, tmp_path / "run", f"path={base} optimizer_lr=0.05", lora)
    assert not (folder / "model.safetensors").exists()
    backend, request = open_backend(f"lerobot:{folder}"), PROFILE.request(seen_at(0))
    actions = backend.infer(request, Options())["actions"]
    adapted = peft.PeftModel.from_pretrained(get_policy_class("act").from_pretrained(base), folder).eval()
    np.testing.assert_allclose(actions[:2], own_actions(trained, [0], adapted), rtol=1e-4, atol=1e-4)
    assert np.abs(actions - trained.backend.infer(request, Options())["actions"]).max() > 0.01

    weights = safetensors.torch.load((base / "model.safetensors").read_bytes())
    weights["model.decoder_pos_embed.weight"] += 1
    safetensors.torch.save_file(weights, base / "model.safetensors")
    assert open_backend(f"lerobot:{folder}").card.fingerprint != backend.card.fingerprint

    weights = safetensors.torch.load((folder / "adapter_model.safetensors").read_bytes())
    del weights[next(name for name in weights if "lora_B" in name)]
    safetensors.torch.save_file(weights, folder / "adapter_model.safetensors")
    with pytest.raises(PavError, match=r"does not fit its base model: 1 tensors .*lora_B"):
        open_backend(f"lerobot:{folder}")
    shutil.rmtree(base)
    with pytest.raises(PavError, match=r"the base model of the LoRA checkpoint .* base_model_name_or_path"):
        open_backend(f"lerobot:{folder}")


def test_the_docker_image_installs_what_these_checkpoints_need():
    recipe = (Path(__file__).parents[3] / "docker/policy.Dockerfile").read_text()
    extras = set(re.search(r"ARG LEROBOT_EXTRAS=(\S+)", recipe)[1].split(","))
    assert {"diffusion", "peft"} <= extras <= set(metadata("lerobot").get_all("Provides-Extra"))


def test_pav_reads_the_frames_that_lerobot_reads(dataset):
    theirs, ours = LeRobotDataset("pav/sample", dataset, video_backend="pyav"), Dataset(dataset)
    entry, first = ours.entries[2], sum(samples.LENGTHS[:2])
    columns = ours.columns(entry, ["action"])
    frames = {step: columns["timestamp"][step, 0] for step in (1, 6, 15)}
    for key in CAMERAS.values():
        for step, picture in zip(frames, ours.pictures(entry, key, frames), strict=True):
            frame = theirs[first + step]
            np.testing.assert_allclose(picture, 255 * frame[key].permute(1, 2, 0), atol=0.01)
            np.testing.assert_array_equal(columns["action"][step], frame["action"])
