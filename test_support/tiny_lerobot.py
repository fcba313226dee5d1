"""LeRobot's real policy classes at a tiny size, with random weights and no download."""

import json
from contextlib import contextmanager
from importlib import import_module
from types import SimpleNamespace

import pytest
import tokenizers
import torch
import transformers
from lerobot.configs.types import FeatureType, PolicyFeature
from lerobot.policies.factory import get_policy_class, make_policy_config, make_pre_post_processors

WIDTH = 32
SIZES = {
    "act": {
        "chunk_size": 12,
        "n_action_steps": 6,
        "dim_model": 16,
        "n_heads": 2,
        "dim_feedforward": 16,
        "n_encoder_layers": 1,
        "use_vae": False,
        "pretrained_backbone_weights": None,
    },
    "diffusion": {
        "horizon": 16,
        "n_action_steps": 6,
        "down_dims": (16, 32),
        "num_inference_steps": 2,
        "diffusion_step_embed_dim": 16,
        "pretrained_backbone_weights": None,
    },
    "vqbet": {
        "n_obs_steps": 3,
        "crop_shape": None,
        "gpt_n_layer": 1,
        "gpt_n_head": 2,
        "gpt_input_dim": 16,
        "gpt_output_dim": 16,
        "gpt_hidden_dim": 16,
        "pretrained_backbone_weights": None,
    },
    "smolvla": {
        "resize_imgs_with_padding": (64, 64),
        "pad_language_to": "max_length",
        "empty_cameras": 1,
        "load_vlm_weights": False,
    },
}


@contextmanager
def tiny_offline_models():
    """Shrink the sizes that LeRobot hard-codes, and stand in for what it would download."""
    vision = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    words = ["<pad>", "<unk>", "place", "press", "the", "cube", *map(str, range(256))]
    splitter = tokenizers.Tokenizer(tokenizers.models.WordLevel({w: i for i, w in enumerate(words)}, "<unk>"))
    splitter.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=splitter, pad_token="<pad>")
    special_tokens = SimpleNamespace(fake_image_token_id=1, global_image_token_id=1)
    smolvlm = {
        "vision_config": vision | {"image_size": 64, "patch_size": 8},
        "text_config": {
            "model_type": "llama",
            "vocab_size": 300,
            "hidden_size": WIDTH,
            "intermediate_size": 32,
            "num_hidden_layers": 2,
            "num_attention_heads": 4,
            "num_key_value_heads": 2,
            "head_dim": 8,
        },
        "pad_token_id": 0,
    }
    with pytest.MonkeyPatch.context() as patch:
        for kind in ("pi0", "pi05"):
            module = import_module(f"lerobot.policies.{kind}.modeling_{kind}")

            def paligemma(config, build=module.PaliGemmaForConditionalGenerationWithPiGemma):
                config.vision_config.update(vision | {"projection_dim": WIDTH})
                return build(config=config)

            gemma = module.GemmaConfig(WIDTH, depth=2, mlp_dim=32, num_heads=8, num_kv_heads=1, head_dim=8)
            patch.setattr(module, "get_gemma_config", lambda _variant, gemma=gemma: gemma)
            patch.setattr(module, "PaliGemmaForConditionalGenerationWithPiGemma", paligemma)
        for loader, build in [
            (transformers.AutoTokenizer, lambda: tokenizer),
            (transformers.AutoProcessor, lambda: SimpleNamespace(tokenizer=special_tokens)),
            (transformers.AutoConfig, lambda: transformers.SmolVLMConfig(**json.loads(json.dumps(smolvlm)))),
        ]:
            patch.setattr(loader, "from_pretrained", lambda *_, build=build, **__: build())
        yield


def save_policy(folder, kind, shapes, action_size, statistics, **settings):
    """A policy with its processors, as training leaves them in memory and on disk.

    `shapes` are those of its inputs, and `statistics` gives those of a feature from its shape.
    """
    types = {"observation.state": FeatureType.STATE, "observation.environment_state": FeatureType.ENV}
    config = make_policy_config(
        kind,
        device="cpu",
        input_features={
            key: PolicyFeature(types.get(key, FeatureType.VISUAL), shapes[key]) for key in shapes
        },
        output_features={"action": PolicyFeature(FeatureType.ACTION, (action_size,))},
        **SIZES.get(kind, {}) | settings,
    )
    torch.manual_seed(0)
    policy = get_policy_class(kind)(config).eval()
    if kind in ("pi0", "pi05", "smolvla"):
        for parameter in policy.parameters():  # Gates and norms start at 0 or 1, which would hide mistakes.
            parameter.data += 0.1 * torch.randn_like(parameter)
    vectors = {key: shape for key, shape in shapes.items() if len(shape) == 1} | {"action": (action_size,)}
    pre, post = make_pre_post_processors(
        config, dataset_stats={key: statistics(vectors[key]) for key in vectors}
    )
    for part in (policy, pre, post):
        part.save_pretrained(folder)
    return SimpleNamespace(kind=kind, folder=folder, policy=policy, pre=pre, post=post)


def around(mean, spread):
    """The `statistics` of features that lie within `spread` of `mean`."""

    def statistics(shape):
        middle, width = torch.zeros(shape) + torch.as_tensor(mean), torch.full(shape, spread)
        low, high = middle - width, middle + width
        return {"mean": middle, "std": width, "q01": low, "q99": high, "min": low, "max": high}

    return statistics
