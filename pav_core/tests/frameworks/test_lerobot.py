"""LeRobot's real policy classes, processors and checkpoints, at a tiny size with random weights."""

import json
import shutil
from contextlib import closing
from dataclasses import replace
from importlib import import_module

import numpy as np
import pytest
import safetensors.torch
import torch
from lerobot.policies.factory import get_policy_class, make_policy_config, make_pre_post_processors
from lerobot.policies.rtc.configuration_rtc import RTCConfig
from lerobot.policies.rtc.modeling_rtc import RTCProcessor
from policy_samples import observation, pooled_by_hand, serving
from tiny_lerobot import WIDTH, around, save_policy, tiny_offline_models

from pav_core.policies.backend import Options
from pav_core.policies.profile import Profile
from pav_core.policies.registry import open_backend, open_policy
from pav_core.records.errors import PavError
from pav_core.records.images import frame_picture
from pav_core.records.proposal import Guide, Needs, Pins

CAMERAS = {name: f"observation.images.{name}_cam" for name in ("front", "wrist", "side")}
MEAN = np.linspace(-1, 1, 8, dtype=np.float32)
SPREAD = 4.0
SEED = 5


@pytest.fixture(scope="module", autouse=True)
def offline():
    with tiny_offline_models():
        yield


@pytest.fixture(scope="module", params=["pi0", "pi05", "smolvla"])
def trained(request, tmp_path_factory, offline):
    shapes = dict.fromkeys(CAMERAS.values(), (3, 224, 224)) | {"observation.state": (8,)}
    return save_policy(tmp_path_factory.mktemp(request.param), request.param, shapes, 8, around(MEAN, SPREAD))


@pytest.fixture(scope="module")
def backend(trained):
    return open_backend(f"lerobot:{trained.folder}")


@pytest.fixture
def copied(trained, tmp_path):
    return shutil.copytree(trained.folder, tmp_path / "checkpoint")


def profile_of(cameras):
    return Profile(cameras={name: f"observation/{name}_image" for name in cameras}, deadlines={"reply": 300})


def batch_of(trained, seen, cameras=CAMERAS):
    frame = {CAMERAS[name]: torch.tensor(seen.images[name]).permute(2, 0, 1) / 255 for name in cameras}
    return trained.pre(
        frame | {"observation.state": torch.tensor(seen.state).float(), "task": seen.instruction}
    )


def noise_of(seed):
    return torch.tensor(np.random.default_rng(seed).standard_normal((1, 50, 32), dtype=np.float32))


@torch.no_grad()
def prefix_pass(trained, batch):
    """Hidden states, mask and cache from the model's return values, with no hook."""
    policy, model = trained.policy, trained.policy.model
    module = import_module(type(policy).__module__)
    text = batch["observation.language.tokens"], batch["observation.language.attention_mask"]
    if trained.kind == "smolvla":
        embedded, mask, blocks = model.embed_prefix(
            *policy.prepare_images(batch), *text, state=policy.prepare_state(batch)
        )
        language_model, allowed = model.vlm_with_expert, module.make_att_2d_masks(mask, blocks)
    else:
        embedded, mask, blocks = model.embed_prefix(*policy._preprocess_images(batch), *text)
        language_model = model.paligemma_with_expert
        allowed = torch.where(module.make_att_2d_masks(mask, blocks)[:, None], 0.0, -1e30)
    (hidden, _), _ = language_model.forward(
        attention_mask=allowed,
        position_ids=mask.cumsum(1) - 1,
        inputs_embeds=[embedded, None],
        use_cache=True,
    )
    return hidden[0].numpy(), mask[0].numpy()


@pytest.mark.parametrize("cameras", [("front", "wrist", "side"), ("front", "side")])
def test_actions_are_lerobots_own_and_the_context_is_that_of_a_separate_prefix_pass(
    trained, backend, cameras
):
    seen = observation()
    with serving(backend, profile_of(cameras)) as address, closing(open_policy(address)) as policy:
        proposal, context_alone = policy.propose(seen, seed=SEED), policy.encode(seen)

    batch = batch_of(trained, seen, cameras)
    hidden, mask = prefix_pass(trained, batch)
    assert not batch["observation.language.attention_mask"].all(), "the prompt must be padded"
    if len(cameras) == 2:
        assert np.flatnonzero(mask)[-1] > mask.sum(), "the absent camera must leave a hole"
    assert policy.info.context_dim == 3 * WIDTH + 32
    expected = pooled_by_hand(hidden, mask, (seen.state - MEAN) / SPREAD)
    np.testing.assert_allclose(proposal.context, expected, atol=1e-4)
    np.testing.assert_array_equal(context_alone, proposal.context)
    own = trained.post(trained.policy.predict_action_chunk(batch, noise=noise_of(SEED)))[0]
    np.testing.assert_allclose(proposal.actions, own, atol=1e-4)


def test_one_query_is_one_prefix_pass_and_a_context_needs_no_denoising(backend):
    model, calls = backend._policy.model, []
    request = Profile().request(observation())
    with (
        model.action_out_proj.register_forward_hook(lambda *_: calls.append("step")),
        pytest.MonkeyPatch.context() as patch,
    ):
        embed = model.embed_prefix
        patch.setattr(model, "embed_prefix", lambda *a, **k: calls.append("prefix") or embed(*a, **k))
        backend.infer(request, Options())
        assert calls == ["prefix"] + ["step"] * 10
        calls.clear()
        assert list(backend.infer(request, Options(context_only=True))) == ["context"]
        assert calls == ["prefix"]


def test_signals(trained, backend):
    seen = observation()
    with serving(backend, profile_of(CAMERAS)) as address, closing(open_policy(address)) as policy:
        plain = policy.propose(seen, seed=SEED)
        rich = policy.propose(seen, seed=SEED, needs=Needs(policy.info.signals, samples=2))

    np.testing.assert_array_equal(rich.actions, plain.actions)
    assert rich.samples.shape == (2, 50, 8)
    assert np.abs(np.diff([rich.actions, *rich.samples], axis=0)).mean(axis=(1, 2)).min() > 0.1
    # The last Euler step lands on its own estimate of the clean chunk, and the first starts from the noise.
    assert rich.estimates.shape == (10, 50, 8)
    np.testing.assert_allclose(rich.estimates[-1] * SPREAD + MEAN, rich.actions, atol=1e-3)
    assert np.abs(rich.estimates[0] - rich.estimates[-1]).max() > 1e-3
    if trained.kind == "smolvla":
        assert "attention" not in policy.info.signals
        return
    weights = []
    layers = trained.policy.model.paligemma_with_expert.gemma_expert.model.layers
    hooks = [
        layer.self_attn.register_forward_hook(lambda _, __, out: weights.append(out[1])) for layer in layers
    ]
    trained.policy.predict_action_chunk(batch_of(trained, seen), noise=noise_of(SEED))
    for hook in hooks:
        hook.remove()
    third_step = torch.cat(weights[4:6])  # Two layers a step.
    np.testing.assert_allclose(rich.attention, third_step[:, :, -50:, -50:].mean(dim=(0, 1)), atol=1e-6)


def test_further_chunks_share_the_prefix_and_equal_whole_passes(backend):
    request = Profile().request(observation())
    sample = backend.infer(request, Options(seed=SEED, samples=1))["samples"][0]
    noise = np.random.default_rng(SEED).standard_normal((2, 50, 32), dtype=np.float32)[1]
    np.testing.assert_allclose(sample, backend.forward(request, noise, ())["actions"], atol=1e-3)


def test_a_guided_chunk_is_that_of_lerobots_own_real_time_chunking(trained, backend, monkeypatch):
    seen, rtc = observation(), RTCProcessor(config := RTCConfig(enabled=True, execution_horizon=10))
    running = np.random.default_rng(0).normal(size=(10, 8))
    guide = Guide(running * SPREAD + MEAN, rtc.get_prefix_weights(3, 10, 10).numpy())
    with serving(backend, profile_of(CAMERAS)) as address, closing(open_policy(address)) as policy:
        actions = policy.propose(seen, seed=SEED, needs=Needs(guide=guide)).actions
        free = policy.propose(seen, seed=SEED).actions

    # LeRobot also draws the padding of the actions towards zero, and PAV leaves it to the model.
    def denoise_step(x_t, original_denoise_step_partial, own=rtc.denoise_step, **given):
        velocity = original_denoise_step_partial(x_t)
        pulled = own(x_t=x_t, original_denoise_step_partial=lambda _: velocity, **given)
        return torch.cat([pulled[..., :8], velocity[..., 8:]], dim=-1)

    monkeypatch.setattr(rtc, "denoise_step", denoise_step)
    monkeypatch.setattr(trained.policy.config, "rtc_config", config)
    monkeypatch.setattr(trained.policy.model, "rtc_processor", rtc)
    own = trained.policy.predict_action_chunk(
        batch_of(trained, seen),
        noise=noise_of(SEED),
        prev_chunk_left_over=torch.tensor(running[None]).float(),
        inference_delay=3,
        execution_horizon=10,
    )
    np.testing.assert_allclose(actions, trained.post(own)[0], atol=2e-3)
    assert np.abs(actions - guide.actions[0])[0].max() < 0.1 * np.abs(free - guide.actions[0])[0].max()


def test_pinned_positions_end_at_their_actions_and_the_others_are_drawn_anew(backend):
    pins = Pins(np.random.default_rng(0).normal(size=(50, 8)), np.tri(2, 50, 3) > 0)
    with serving(backend, profile_of(CAMERAS)) as address, closing(open_policy(address)) as policy:
        chunks = policy.propose(
            observation(), seed=SEED, needs=Needs(frozenset({"pinned"}), pins=pins)
        ).pinned
    np.testing.assert_array_equal(np.abs(chunks - pins.actions).max(axis=2) < 1e-3, pins.held)


def test_a_cameras_own_pictures_reach_the_model_as_lerobot_resizes_them(trained, copied):
    config = json.loads((copied / "config.json").read_text())
    for key in CAMERAS.values():
        config["input_features"][key]["shape"] = [3, 480, 640]
    (copied / "config.json").write_text(json.dumps(config))
    pictures = np.random.default_rng(0).integers(256, size=(3, 480, 640, 3), dtype=np.uint8)
    seen = replace(observation(), images=dict(zip(CAMERAS, pictures, strict=True)))
    policy = open_policy(f"lerobot:{copied}")
    framed = replace(
        seen, images={name: frame_picture(one, policy.info.framing) for name, one in seen.images.items()}
    )
    prepare = (
        trained.policy.prepare_images if trained.kind == "smolvla" else trained.policy._preprocess_images
    )
    ours, theirs = (prepare(batch_of(trained, one))[0][0] for one in (framed, seen))
    np.testing.assert_allclose(ours, theirs, atol=2.1 / 255)


def test_a_camera_of_the_training_data_cannot_be_left_out(trained, copied):
    statistics = {key: around(MEAN, SPREAD)((8,)) for key in ("observation.state", "action")}
    statistics[CAMERAS["wrist"]] = around(0.5, 0.5)((3, 1, 1))
    for processor in make_pre_post_processors(trained.policy.config, dataset_stats=statistics):
        processor.save_pretrained(copied)
    backend, only_context = open_backend(f"lerobot:{copied}"), Options(context_only=True)
    assert "context" in backend.infer(profile_of(("front", "wrist")).request(observation()), only_context)
    with pytest.raises(PavError, match="do not match the pictures"):
        backend.infer(profile_of(("front", "side")).request(observation()), only_context)


def test_a_lora_checkpoint_acts_as_it_did_in_training(trained, backend, copied, tmp_path):
    policy = get_policy_class(trained.kind).from_pretrained(trained.folder)
    policy.config.pretrained_path = trained.folder
    adapted = policy.wrap_with_peft(peft_cli_overrides={"r": 2}).eval()
    for parameter in adapted.parameters():
        parameter.data += 0.1 * parameter.requires_grad * torch.randn_like(parameter)
    (copied / "model.safetensors").unlink()
    adapted.save_pretrained(copied)
    seen, lora = observation(), open_backend(f"lerobot:{copied}")
    actions, base = (
        one.infer(Profile().request(seen), Options(seed=SEED))["actions"] for one in (lora, backend)
    )
    own = trained.post(adapted.predict_action_chunk(batch_of(trained, seen), noise=noise_of(SEED)))[0]
    np.testing.assert_allclose(actions, own, atol=1e-4)
    assert np.abs(actions - base).max() > 0.01


def test_a_policy_with_frame_memory_is_refused(tmp_path):
    make_policy_config("pi05", device="cpu", use_visual_memory=True).save_pretrained(tmp_path)
    with pytest.raises(PavError, match="remembers earlier frames"):
        open_backend(f"lerobot:{tmp_path}")


def drop_tensor(weights):
    del weights["model.action_out_proj.bias"]


def misshape_tensor(weights):
    weights["model.action_in_proj.bias"] = torch.zeros(3)


def rename_all(weights):
    for name in list(weights):
        weights[f"module.{name}"] = weights.pop(name)


def add_adapter(weights):
    weights["model.action_in_proj.lora_A.weight"] = torch.ones(4, 7)


@pytest.mark.parametrize(
    ("damage", "named"),
    [
        (drop_tensor, r"only in part: 1 of \d+ tensors .* model.action_out_proj.bias"),
        (misshape_tensor, "model.action_in_proj.bias"),
        (rename_all, r"only in part: (\d+) of \1 tensors"),
        (add_adapter, "no place for 1 of its tensors, such as model.action_in_proj.lora_A.weight"),
    ],
)
def test_a_checkpoint_that_loads_only_in_part_is_refused(copied, damage, named):
    weights = safetensors.torch.load((copied / "model.safetensors").read_bytes())
    damage(weights)
    safetensors.torch.save_file(weights, copied / "model.safetensors")
    with pytest.raises(PavError, match=named):
        open_backend(f"lerobot:{copied}")


def test_a_cut_or_absent_weights_file_is_refused(copied):
    weights = copied / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[: weights.stat().st_size // 2])
    with pytest.raises(PavError, match=r"Cannot load .*checkpoint: SafetensorError"):
        open_backend(f"lerobot:{copied}")
    weights.unlink()
    with pytest.raises(PavError, match=r"No such file .*model\.safetensors"):
        open_backend(f"lerobot:{copied}")


def test_a_checkpoint_without_statistics_is_refused(trained, copied):
    for processor in make_pre_post_processors(trained.policy.config):
        processor.save_pretrained(copied)
    with pytest.raises(PavError, match="no statistics of the actions"):
        open_backend(f"lerobot:{copied}")


def test_the_fingerprint_follows_the_weights_and_not_the_folder(backend, copied):
    assert open_policy(f"lerobot:{copied}").info.fingerprint == backend.card.fingerprint
    weights = safetensors.torch.load((copied / "model.safetensors").read_bytes())
    weights["model.action_out_proj.bias"][0] += 1e-3
    safetensors.torch.save_file(weights, copied / "model.safetensors")
    assert open_policy(f"lerobot:{copied}").info.fingerprint != backend.card.fingerprint


def test_cameras_are_matched_by_the_training_datas_names_or_refused(backend, copied):
    steps = json.loads((copied / "policy_preprocessor.json").read_text())
    steps["steps"][0]["config"]["rename_map"] = {"observation.images.top": CAMERAS["front"]}
    (copied / "policy_preprocessor.json").write_text(json.dumps(steps))
    renamed = open_backend(f"lerobot:{copied}")
    seen, only_context = observation(), Options(context_only=True)

    with pytest.raises(PavError, match=r"observation\.images\.top.* do not match .*observation/front_image"):
        renamed.infer(Profile().request(seen), only_context)
    profile = Profile(cameras=CAMERAS | {"front": "observation.images.top"}, state_key="observation.state")
    np.testing.assert_array_equal(
        renamed.infer(profile.request(seen), only_context)["context"],
        backend.infer(Profile().request(seen), only_context)["context"],
    )
