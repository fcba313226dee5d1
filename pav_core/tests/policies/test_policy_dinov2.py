"""The wrapper, on the real model class at a tiny size."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from pav_core import PavError
from pav_core.policies.base import Policy, PolicyInfo
from pav_core.policies.dinov2 import Dinov2Policy
from pav_core.records.observation import CAMERAS, Observation
from pav_core.records.proposal import Needs, Proposal

transformers = pytest.importorskip("transformers", reason="needs the dinov2 extra")

PIXELS = np.random.default_rng(0).integers(0, 256, (3, 224, 224, 3), np.uint8)
OBSERVATION = Observation(dict(zip(CAMERAS, PIXELS, strict=True)), np.arange(8.0), "look")


class WithoutContext(Policy):
    info = PolicyInfo("stock", "abc")

    def propose(self, observation, *, seed=None, needs=None):
        assert not needs.signals
        return Proposal(np.full((50, 8), seed))

    def encode(self, observation):
        raise NotImplementedError


def tiny_model(folder):
    config = transformers.Dinov2Config(hidden_size=8, num_hidden_layers=1, num_attention_heads=2)
    model = transformers.Dinov2Model(config).eval()
    model.save_pretrained(folder)
    return model


def test_the_context_is_replaced_and_the_actions_are_not(tmp_path):
    model = tiny_model(tmp_path)
    policy = Dinov2Policy(WithoutContext(), model=str(tmp_path))
    proposal = policy.propose(OBSERVATION, seed=3, needs=Needs(policy.info.signals))
    assert (proposal.actions == 3).all()
    assert proposal.context.shape == (3 * 16 + 8,)
    assert proposal.context[-8:].tolist() == list(range(8))
    wrist = (PIXELS[1:2] / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    class_token = model(torch.tensor(wrist).float().permute(0, 3, 1, 2)).pooler_output[0]
    assert proposal.context[16:24] == pytest.approx(class_token.detach().numpy(), abs=1e-4)

    wrist_only = policy.encode(replace(OBSERVATION, images={"wrist": PIXELS[1]}))
    assert wrist_only[:48] == pytest.approx(proposal.context[:48] * np.repeat([0, 1, 0], 16), abs=1e-4)


def test_the_fingerprint_follows_both_sets_of_weights(tmp_path):
    for name in "ab":
        tiny_model(tmp_path / name)
    first, again, other = (Dinov2Policy(WithoutContext(), model=str(tmp_path / name)).info for name in "aab")
    assert first.fingerprint == again.fingerprint != other.fingerprint
    assert first.fingerprint.startswith("abc+dinov2-")


def test_a_folder_without_a_model_is_named(tmp_path):
    with pytest.raises(PavError, match="Cannot load"):
        Dinov2Policy(WithoutContext(), model=str(tmp_path))
