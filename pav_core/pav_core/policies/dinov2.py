"""The paper's DINOv2 ablation: any policy's actions, with generic visual features as the context."""

import hashlib
from dataclasses import replace

import numpy as np
import torch

from pav_core.policies.base import Policy
from pav_core.records.arrays import Floats
from pav_core.records.errors import PavError
from pav_core.records.observation import CAMERAS, Observation
from pav_core.records.proposal import NO_NEEDS, Needs, Proposal
from pav_core.runtime.devices import find_device

MODEL = "facebook/dinov2-small"
_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)


class Dinov2Policy(Policy):
    """The context is each camera's class token and mean patch token, zero if it is absent, then the state."""

    def __init__(self, policy: Policy, *, device: str = "cpu", model: str = MODEL) -> None:
        """`model` is a name on the Hugging Face hub, or a folder."""
        self._policy = policy
        self._device = find_device(device)
        try:
            from transformers import Dinov2Model
        except ImportError:
            raise PavError("DINOv2 needs transformers", "Run `pip install 'pav_core[dinov2]'`") from None
        try:
            self._model = Dinov2Model.from_pretrained(model, use_safetensors=True).eval()
        except OSError as error:
            raise PavError(
                f"Cannot load {model}: {str(error).splitlines()[0]}",
                "Connect to the Hugging Face hub once, or point HF_HOME at a cache that holds the model",
            ) from None
        digest = hashlib.sha256()
        for weight in self._model.parameters():
            digest.update(weight.detach().numpy().tobytes())
        self._model.to(self._device)
        self.info = replace(
            policy.info,
            name=f"dinov2:{policy.info.name}",
            fingerprint=f"{policy.info.fingerprint}+dinov2-{digest.hexdigest()[:12]}",
            signals=policy.info.signals | {"context"},
            context_dim=0,  # Depends on the width of the robot's state.
        )

    def propose(
        self, observation: Observation, *, seed: int | None = None, needs: Needs = NO_NEEDS
    ) -> Proposal:
        own_needs = replace(needs, signals=needs.signals - {"context"})
        proposal = self._policy.propose(observation, seed=seed, needs=own_needs)
        return replace(proposal, context=self.encode(observation) if "context" in needs.signals else None)

    @torch.inference_mode()
    def encode(self, observation: Observation) -> Floats:
        present = np.array([camera in observation.images for camera in CAMERAS])
        images = np.stack([observation.images[camera] for camera in CAMERAS if camera in observation.images])
        pixels = torch.from_numpy((images.astype(np.float32) / 255 - _IMAGENET_MEAN) / _IMAGENET_DEVIATION)
        tokens = self._model(pixels.permute(0, 3, 1, 2).to(self._device)).last_hidden_state
        features = np.zeros((len(CAMERAS), 2 * tokens.shape[-1]), np.float32)
        features[present] = torch.cat([tokens[:, 0], tokens[:, 1:].mean(dim=1)], dim=1).cpu().numpy()
        return np.concatenate([features.ravel(), observation.state], dtype=np.float32)

    def check_link(self) -> None:
        self._policy.check_link()

    def abandon(self) -> None:
        self._policy.abandon()

    def close(self) -> None:
        self._policy.close()
