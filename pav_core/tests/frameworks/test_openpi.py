"""openpi's real model classes, transforms and checkpoints, at a tiny size with random weights."""

import dataclasses
import shutil
from contextlib import closing
from types import SimpleNamespace

import jax
import numpy as np
import orbax.checkpoint
import pytest
import safetensors.torch
import sentencepiece
import torch
from flax import nnx
from openpi import transforms
from openpi.models import model as models
from openpi.models import pi0, siglip
from openpi.models.pi0_config import Pi0Config
from openpi.models_pytorch import gemma_pytorch, pi0_pytorch
from openpi.policies import aloha_policy, droid_policy, libero_policy
from openpi.policies.policy_config import create_trained_policy
from openpi.shared import normalize
from openpi.training import config as configs
from openpi_client.websocket_client_policy import WebsocketClientPolicy
from policy_samples import observation, pooled_by_hand, serving

from pav_core.policies.profile import Deadlines, load_profile
from pav_core.policies.registry import open_backend, open_policy
from pav_core.records.errors import PavError
from pav_core.records.proposal import Guide, Needs, Pins

WIDTH = 64
LENGTH = 15
MEAN = np.linspace(-1, 1, 8)
SPREAD = 4.0
SEED = 5
DROID = load_profile("droid_joint_positions").model_copy(
    update={"deadlines": Deadlines(connect=60, reply=300)}
)
"""DROID's transform masks the third camera."""


@pytest.fixture(scope="module", autouse=True)
def tiny_offline_models(tmp_path_factory):
    """Shrink the vision towers that openpi hard-codes, and put a small tokenizer into its download cache."""
    cache = tmp_path_factory.mktemp("cache")
    (cache / "big_vision").mkdir()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["Task: place the cube, State: 0 1 2 3 4 5 6 7 8 9; Action:"]),
        model_prefix=cache / "big_vision" / "paligemma_tokenizer",
        model_type="char",
    )

    def paligemma(config, build=gemma_pytorch.PaliGemmaForConditionalGeneration):
        sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
        config.vision_config.update(sizes | {"projection_dim": WIDTH})
        return build(config=config)

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPENPI_DATA_HOME", str(cache))
        patch.setattr(gemma_pytorch, "PaliGemmaForConditionalGeneration", paligemma)
        patch.setattr(siglip, "Module", lambda build=siglip.Module, **k: build(**k | {"variant": "mu/14"}))
        yield patch


def save_random_weights(framework, model, folder):
    """Gates, norms and the image head start at 0, which would hide mistakes, so all weights get noise."""
    if framework == "pytorch":
        torch.manual_seed(0)
        network = pi0_pytorch.PI0Pytorch(model)
        for parameter in network.parameters():
            parameter.data += 0.1 * torch.randn_like(parameter)
        safetensors.torch.save_model(network, folder / "model.safetensors")
    else:
        rng = np.random.default_rng(0)
        shapes = nnx.state(nnx.eval_shape(model.create, jax.random.key(0))).to_pure_dict()
        weights = jax.tree.map(lambda leaf: 0.1 * rng.standard_normal(leaf.shape, np.float32), shapes)
        orbax.checkpoint.PyTreeCheckpointer().save(folder / "params", {"params": weights})


@pytest.fixture(scope="module", params=["pi0-pytorch", "pi05-pytorch", "pi0-jax", "pi05-jax"])
def trained(request, tmp_path_factory, tiny_offline_models):
    name = request.param
    kind, framework = name.split("-")
    model = Pi0Config(
        dtype="float32",
        paligemma_variant="dummy",
        action_expert_variant="dummy",
        action_horizon=LENGTH,
        pi05=kind == "pi05",
    )
    data = configs.SimpleDataConfig(
        assets=configs.AssetsConfig(asset_id="rig"),
        data_transforms=lambda model: transforms.Group(
            inputs=[droid_policy.DroidInputs(model.model_type)], outputs=[droid_policy.DroidOutputs()]
        ),
    )
    # As users' configs are: with compilation on, which the server must get round.
    config = configs.TrainConfig(name=name, model=model, data=data)
    tiny_offline_models.setitem(configs._CONFIGS_DICT, name, config)
    folder = tmp_path_factory.mktemp(name)
    save_random_weights(framework, model, folder)
    statistics = normalize.NormStats(MEAN, np.full(8, SPREAD), MEAN - SPREAD, MEAN + SPREAD)
    normalize.save(folder / "assets" / "rig", {"state": statistics, "actions": statistics})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch, "compile", lambda function, **_: function)
        policy = create_trained_policy(config, folder)
    return SimpleNamespace(name=name, framework=framework, folder=folder, policy=policy)


@pytest.fixture(scope="module")
def backend(trained):
    return open_backend(f"openpi:{trained.name}:{trained.folder}")


@pytest.fixture(scope="module")
def address(backend):
    with serving(backend, DROID) as address:
        yield address


@nnx.jit  # Eager code would round sums of bfloat16 weights, which compiled code does not.
def jax_prefix_pass(model, seen):
    embedded, mask, blocks = model.embed_prefix(models.preprocess_observation(None, seen))
    (hidden, _), _ = model.PaliGemma.llm(
        [embedded, None], mask=pi0.make_attn_mask(mask, blocks), positions=mask.cumsum(1) - 1
    )
    return hidden[0], mask[0]


@torch.no_grad()
def prefix_pass(trained, request):
    """Hidden states and mask from the return values of a second copy of the model, with no hook."""
    model = trained.policy._model
    inputs = jax.tree.map(lambda leaf: np.array(leaf)[None], trained.policy._input_transform(request))
    if trained.framework == "jax":
        seen = models.Observation.from_dict(jax.tree.map(jax.numpy.asarray, inputs))
        return jax.tree.map(np.asarray, jax_prefix_pass(model, seen))
    seen = models.Observation.from_dict(jax.tree.map(torch.from_numpy, inputs))
    embedded, mask, blocks = model.embed_prefix(*model._preprocess_observation(seen, train=False)[:4])
    (hidden, _), _ = model.paligemma_with_expert.forward(
        attention_mask=model._prepare_attention_masks_4d(pi0_pytorch.make_att_2d_masks(mask, blocks)),
        position_ids=mask.cumsum(1) - 1,
        inputs_embeds=[embedded, None],
    )
    return hidden[0].float().numpy(), mask[0].numpy()


def test_actions_are_openpis_own_and_the_context_is_that_of_a_separate_prefix_pass(trained, backend, address):
    seen = observation()
    with closing(open_policy(address)) as policy:
        proposal = policy.propose(seen, seed=SEED)
        # Only the first reply may take long, so it must have compiled all that later ones need.
        compilations = backend._runner._pass._cache_size if trained.framework == "jax" else lambda: 0
        after_first_reply = compilations()
        context_alone = policy.encode(seen)
        assert compilations() == after_first_reply

    noise = np.random.default_rng(SEED).standard_normal((LENGTH, 32), dtype=np.float32)
    own = trained.policy.infer(DROID.request(seen), noise=noise)["actions"]
    np.testing.assert_allclose(proposal.actions, own, atol=1e-4)
    hidden, mask = prefix_pass(trained, DROID.request(seen))
    assert not mask[512:768].any(), "the absent camera must leave a hole"
    assert mask[768], "the prompt must follow the hole"
    assert not mask[-1], "the prompt must be padded"
    assert (policy.info.context_dim, policy.info.chunk_length) == (3 * WIDTH + 32, LENGTH)
    expected = pooled_by_hand(hidden, mask, (seen.state - MEAN) / SPREAD)
    np.testing.assert_allclose(proposal.context, expected, atol=1e-4)
    np.testing.assert_allclose(context_alone, proposal.context, atol=1e-5)


def test_signals(trained, address):
    with closing(open_policy(address)) as policy:
        plain = policy.propose(observation(), seed=SEED)
        rich = policy.propose(observation(), seed=SEED, needs=Needs(policy.info.signals, samples=2))

    np.testing.assert_array_equal(rich.actions, plain.actions)
    assert np.abs(np.diff([rich.actions, *rich.samples], axis=0)).mean(axis=(1, 2)).min() > 0.1
    if trained.framework == "jax":
        assert policy.info.signals == {"context", "samples", "pinned"}
        return
    np.testing.assert_allclose(rich.estimates[-1] * SPREAD + MEAN, rich.actions, atol=1e-3)
    assert rich.attention.shape == (LENGTH, LENGTH)
    assert 0 < rich.attention.min() <= rich.attention.sum(axis=1).max() < 1


def test_a_guide_draws_the_chunk_and_pins_hold_it(address):
    wanted = np.random.default_rng(0).normal(size=(LENGTH, 8))
    pins = Pins(wanted, np.tri(2, LENGTH, 3) > 0)
    with closing(open_policy(address)) as policy:
        free = policy.propose(observation(), seed=SEED, needs=Needs(frozenset({"pinned"}), pins=pins))
        drawn = policy.propose(observation(), seed=SEED, needs=Needs(guide=Guide(wanted[:3], np.ones(3))))
    np.testing.assert_array_equal(np.abs(free.pinned - wanted).max(axis=2) < 1e-3, pins.held)
    assert np.abs(drawn.actions - wanted)[:3].max() < 0.1 * np.abs(free.actions - wanted)[:3].max()
    assert np.abs(drawn.actions - wanted)[3:].max(axis=1).min() > 0.5


def test_openpis_client_gets_actions_and_context(address):
    reply = WebsocketClientPolicy(address).infer(droid_policy.make_droid_example())
    assert (reply["actions"].shape, reply["context"].shape) == ((LENGTH, 8), (3 * WIDTH + 32,))


def test_the_wrong_profile_is_named(address):
    with closing(open_policy(address, "default")) as policy, pytest.raises(PavError) as fault:
        policy.propose(observation())
    assert "reads 'observation/gripper_position', but the request has only" in str(fault.value)


def test_a_checkpoint_without_its_assets_or_with_cut_weights_is_refused(trained, tmp_path):
    copied = shutil.copytree(trained.folder, tmp_path / "checkpoint")
    shutil.rmtree(copied / "assets")
    with pytest.raises(PavError, match="Norm stats file not found"):
        open_backend(f"openpi:{trained.name}:{copied}")
    shutil.copytree(trained.folder / "assets", copied / "assets")
    largest = max(
        filter(lambda path: path.is_file(), copied.rglob("*")), key=lambda path: path.stat().st_size
    )
    largest.write_bytes(largest.read_bytes()[:1000])
    with pytest.raises(PavError, match=r"Cannot load .*checkpoint"):
        open_backend(f"openpi:{trained.name}:{copied}")


@pytest.mark.parametrize(
    ("config", "named"), [("pi05_driod", "Did you mean 'pi05_droid'"), ("pi0_fast_droid", "no flow-matching")]
)
def test_an_unknown_or_autoregressive_config_is_refused(config, named, tmp_path):
    with pytest.raises(PavError, match=named):
        open_backend(f"openpi:{config}:{tmp_path}")


@pytest.mark.parametrize(
    ("profile", "transform", "state_size", "cameras"),
    [
        ("droid", droid_policy.DroidInputs(models.ModelType.PI05), 8, ["front", "wrist"]),
        ("libero", libero_policy.LiberoInputs(models.ModelType.PI05), 8, ["front", "wrist"]),
        ("robotwin", aloha_policy.AlohaInputs(adapt_to_pi=False), 14, ["front", "wrist", "side"]),
    ],
)
def test_shipped_profiles_feed_openpis_transforms(profile, transform, state_size, cameras):
    seen = dataclasses.replace(observation(), state=np.linspace(0, 1, state_size))
    inputs = transform(load_profile(profile).request(seen))
    shown = [image for name, image in inputs["image"].items() if inputs["image_mask"][name]]
    np.testing.assert_array_equal(shown, [seen.images[camera] for camera in cameras])
    np.testing.assert_array_equal(inputs["state"], seen.state)
    assert inputs["prompt"] == seen.instruction
