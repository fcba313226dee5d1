"""DINOv2 as a picture encoder, and the paper's ablation: any policy, with its features as the context."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pav_core.policies.base import OtherContext, Policy
from pav_core.records.arrays import Floats, Image
from pav_core.records.devices import find_device
from pav_core.records.errors import PavError
from pav_core.records.extras import needs_extra
from pav_core.records.images import resize_with_pad
from pav_core.records.observation import CAMERAS, IMAGE_SIZE, Observation

with needs_extra("dinov2"):
    import torch

MODEL = "facebook/dinov2-small"
_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)


class Dinov2:
    def __init__(self, *, device: str = "cpu", model: str = MODEL, side: int = IMAGE_SIZE) -> None:
        """`model` is a name on the Hugging Face hub, or a folder. Pictures are padded to `side` pixels."""
        self._side = side
        self._device = find_device(device)
        with needs_extra("dinov2"):
            from transformers import Dinov2Model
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
        self.fingerprint = f"dinov2-{digest.hexdigest()[:12]}"

    @torch.inference_mode()
    def __call__(self, pictures: Sequence[Image]) -> Floats:
        """(N, 2 W): each picture's class token and mean patch token."""
        images = np.stack([resize_with_pad(picture, self._side) for picture in pictures])
        pixels = torch.from_numpy((images.astype(np.float32) / 255 - _IMAGENET_MEAN) / _IMAGENET_DEVIATION)
        tokens = self._model(pixels.permute(0, 3, 1, 2).to(self._device)).last_hidden_state
        return torch.cat([tokens[:, 0], tokens[:, 1:].mean(dim=1)], dim=1).cpu().numpy()


class Dinov2Policy(OtherContext):
    """The context is the features of three cameras, then the state.

    front, wrist and side have a place each. Other cameras fill the free places by name; an empty one is 0.
    """

    def __init__(self, policy: Policy, *, device: str = "cpu", model: str = MODEL) -> None:
        super().__init__(policy)
        self._encoder = Dinov2(device=device, model=model)
        self.info = replace(
            self.info,
            name=f"dinov2:{policy.info.name}",
            fingerprint=f"{policy.info.fingerprint}+{self._encoder.fingerprint}",
        )

    def encode(self, observation: Observation) -> Floats:
        names = set(observation.images)
        if not names:
            raise PavError(
                "dinov2: reads pictures, and there are none", "Add a camera, or leave that prefix out"
            )
        others = iter(sorted(names - {*CAMERAS}))
        slots = [camera if camera in names else next(others, "") for camera in CAMERAS]
        if left_out := next(others, ""):
            raise PavError(
                f"dinov2: reads {len(CAMERAS)} cameras, and has no room for {left_out!r}",
                "Leave that prefix out, and run `pav encode --context dinov2 --replace` on the episodes",
            )
        seen = self._encoder([observation.images[name] for name in slots if name])
        features = np.zeros((len(CAMERAS), seen.shape[1]), np.float32)
        features[[bool(name) for name in slots]] = seen
        return np.concatenate([features.ravel(), observation.state], dtype=np.float32)
