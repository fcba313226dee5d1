"""LeRobot's policies: pi0, pi0.5 and SmolVLA with their context, and ACT and Diffusion without one."""

import logging
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pav_core.policies.backend import Backend, Card, Options
from pav_core.policies.wire import Message
from pav_core.records.arrays import Floats
from pav_core.records.errors import PavError
from pav_core.records.framing import OPENPI_FRAMING, Framing
from pav_core.records.observation import IMAGE_SIZE
from pav_core.records.proposal import Signal
from pav_core.serving.flow import FlowBackend, warn_without_gpu
from pav_core.serving.lerobot_checkpoint import (
    ENVIRONMENT_STATE,
    FLOW_KINDS,
    STATE,
    Checkpoint,
    read_config,
)
from pav_core.serving.tap import Tap

logger = logging.getLogger(__name__)

KINDS = FLOW_KINDS
"""Those of `LeRobotBackend`."""


def open_lerobot(folder: Path) -> Backend:
    return LeRobotBackend(folder) if read_config(folder).type in KINDS else ActionsOnlyBackend(folder)


class LeRobotBackend(FlowBackend):
    def __init__(self, folder: Path) -> None:
        self._checkpoint = checkpoint = Checkpoint(folder)
        self._policy, config = checkpoint.policy, checkpoint.config
        if config.type not in KINDS:
            raise PavError(f"{folder} holds a policy of type {config.type}", "Open it with `open_lerobot`")
        warn_without_gpu(torch.cuda.is_available())
        model = self._policy.model
        if config.type == "smolvla":  # Its attention keeps its weights to itself.
            language_model, attentions = model.vlm_with_expert.get_vlm_model().text_model, []
            steps = config.num_steps
        else:
            language_model = model.paligemma_with_expert.paligemma.model.language_model
            attentions = [layer.self_attn for layer in model.paligemma_with_expert.gemma_expert.model.layers]
            steps = config.num_inference_steps
        self.denoiser = self._tap = Tap(model, language_model.norm, attentions, steps)
        self._tap.decode = self._decode
        self.noise_shape = (config.chunk_size, config.max_action_dim)
        self.card = Card(
            name=checkpoint.name,
            fingerprint=checkpoint.fingerprint,
            signals=self._tap.signals,
            context_dim=3 * language_model.config.hidden_size + config.max_state_dim,
            chunk_length=config.chunk_size,
            framing=_framing(config),
        )

    def forward(self, request: Message, noise: Floats | None, signals: Collection[Signal]) -> Message:
        batch, config = self._checkpoint.batch(request), self._checkpoint.config
        state = batch[STATE][0]
        self._tap.state = torch.nn.functional.pad(state, (0, config.max_state_dim - len(state)))

        def infer() -> Floats:
            start = None if noise is None else torch.tensor(noise[None], device=config.device)
            return np.asarray(
                self._checkpoint.actions(self._policy.predict_action_chunk(batch, noise=start))[0]
            )

        return self._tap.run(infer, noise is None, signals, self.guide)

    def _decode(self, chunk: Floats) -> Floats:
        config = self._checkpoint.config
        chunks = torch.tensor(chunk[None, :, : config.action_feature.shape[0]], device=config.device)
        if getattr(config, "adapt_to_pi_aloha", False):
            chunks = self._policy._pi_aloha_encode_actions(chunks)
        return np.asarray(self._checkpoint.actions(chunks)[0])


class ActionsOnlyBackend(Backend):
    """ACT and Diffusion. The chunk is all that they plan, whatever `n_action_steps` says."""

    def __init__(self, folder: Path) -> None:
        self._checkpoint = checkpoint = Checkpoint(folder)
        config = checkpoint.config
        self._is_act = config.type == "act"
        if not self._is_act:
            config.n_action_steps = config.horizon - config.n_obs_steps + 1
        elif config.temporal_ensemble_coeff is not None:
            logger.warning("PAV executes single chunks, without the temporal ensemble that %s sets", folder)
        self.card = Card(
            name=checkpoint.name,
            fingerprint=checkpoint.fingerprint,
            signals=() if self._is_act else ("samples",),
            chunk_length=config.chunk_size if self._is_act else config.n_action_steps,
            framing=_framing(config),
            history=config.n_obs_steps - 1,
        )

    @torch.no_grad()
    def infer(self, request: Message, options: Options) -> Message:
        if options.context_only:
            raise PavError(f"{self.card.name} gives no context", "Let `pav encode` build one")
        if self._is_act:
            chunks = self._checkpoint.policy.predict_action_chunk(self._batch(request))
        else:
            chunks = self._diffuse([*options.earlier, request], options)
        actions, *samples = self._checkpoint.actions(chunks)
        return {"actions": actions} | ({"samples": np.array(samples)} if samples else {})

    def _diffuse(self, requests: list[Message], options: Options) -> Tensor:
        config, model = self._checkpoint.config, self._checkpoint.policy.diffusion
        # As in LeRobot, an episode's first observation stands in for those before it.
        steps = [
            self._batch(one) for one in (requests[:1] * config.n_obs_steps + requests)[-config.n_obs_steps :]
        ]
        keys = [key for key in (STATE, ENVIRONMENT_STATE, *config.image_features) if key in steps[0]]
        batch = {key: torch.stack([step[key] for step in steps], dim=1) for key in keys}
        if config.image_features:
            batch["observation.images"] = torch.stack([batch[key] for key in config.image_features], dim=2)
        with torch.random.fork_rng():
            torch.manual_seed(np.random.default_rng(options.seed).integers(2**63))
            return torch.cat([model.generate_actions(batch) for _ in range(1 + options.samples)])

    def _batch(self, request: Message) -> dict[str, Any]:
        """Each picture has the size that its camera had in training, whatever the client sent."""
        batch = self._checkpoint.batch(request)
        for key, feature in self._checkpoint.config.image_features.items():
            if batch[key].shape[-2:] != (size := tuple(feature.shape[-2:])):
                batch[key] = torch.nn.functional.interpolate(
                    batch[key], size, mode="bilinear", antialias=True
                )
        return batch


def _framing(config: Any) -> Framing:
    """What the policy does to its pictures itself, so that the client can do it before they travel."""
    cameras = [feature for name, feature in config.image_features.items() if "empty_camera" not in name]
    sizes = [tuple(feature.shape[-2:]) for feature in cameras]
    if resolution := getattr(config, "image_resolution", None):
        return Framing(height=resolution[0], width=resolution[1], antialias=False)
    if not sizes or (config.type == "smolvla" and set(sizes) == {(IMAGE_SIZE, IMAGE_SIZE)}):
        return OPENPI_FRAMING  # Pictures of that size were padded before they went into the data set.
    if padded := getattr(config, "resize_imgs_with_padding", None):
        return Framing(width=padded[0], height=padded[1], padding="top_left", antialias=False)
    height, width = max(sizes)
    return Framing(height=height, width=width, padding="none")
