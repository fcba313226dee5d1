"""LeRobot's policies: pi0, pi0.5 and SmolVLA with their context, and any other that gives a chunk."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pav_core.policies.backend import Backend, Card, Options
from pav_core.policies.wire import Message
from pav_core.records.arrays import Floats
from pav_core.records.errors import PavError
from pav_core.records.framing import OPENPI_FRAMING, Framing
from pav_core.records.observation import IMAGE_SIZE
from pav_core.records.proposal import Signal
from pav_core.serving.flow import FlowBackend, warn_without_gpu
from pav_core.serving.lerobot_checkpoint import FLOW_KINDS, STATE, Checkpoint, history_of
from pav_core.serving.lerobot_queue import PolicyQueue
from pav_core.serving.tap import Tap


def open_checkpoint(folder: Path) -> "LeRobotFlowBackend | ActionsOnlyBackend":
    checkpoint = Checkpoint(folder)
    return (LeRobotFlowBackend if checkpoint.config.type in FLOW_KINDS else ActionsOnlyBackend)(checkpoint)


class LeRobotFlowBackend(FlowBackend):
    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint
        self._policy, config = checkpoint.policy, checkpoint.config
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
        batch, config = self.checkpoint.batch(request), self.checkpoint.config
        state = batch[STATE][0]
        self._tap.state = torch.nn.functional.pad(state, (0, config.max_state_dim - len(state)))

        def infer() -> Floats:
            start = None if noise is None else torch.tensor(noise[None], device=config.device)
            return np.asarray(
                self.checkpoint.actions(self._policy.predict_action_chunk(batch, noise=start))[0]
            )

        return self._tap.run(infer, noise is None, signals, self.guide)

    def _decode(self, chunk: Floats) -> Floats:
        config = self.checkpoint.config
        chunks = torch.tensor(chunk[None, :, : config.action_feature.shape[0]], device=config.device)
        if getattr(config, "adapt_to_pi_aloha", False):
            chunks = self._policy._pi_aloha_encode_actions(chunks)
        return np.asarray(self.checkpoint.actions(chunks)[0])


class ActionsOnlyBackend(Backend):
    """Any other type. The chunk is all that the policy plans, whatever `n_action_steps` says."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint, config = checkpoint, checkpoint.config
        self._queue = PolicyQueue(checkpoint.policy, checkpoint.postprocess)
        self.card = Card(
            name=checkpoint.name,
            fingerprint=checkpoint.fingerprint,
            signals=() if config.type == "act" else ("samples",),
            chunk_length=self._queue.chunk_length,
            framing=_framing(config),
            history=history_of(config),
        )

    @torch.no_grad()
    def infer(self, request: Message, options: Options) -> Message:
        if options.context_only:
            raise PavError(f"{self.card.name} gives no context", "Let `pav encode` build one")
        with torch.random.fork_rng():
            torch.manual_seed(np.random.default_rng(options.seed).integers(2**63))
            count = 1 + (options.samples if self.card.signals else 0)
            actions, *samples = [self._plan(request, options.earlier) for _ in range(count)]
        return {"actions": actions} | ({"samples": np.array(samples)} if samples else {})

    def _plan(self, request: Message, earlier: tuple[Message, ...]) -> Floats:
        """Requests of several robots may take turns, so the policy keeps nothing from one to the next."""
        self.checkpoint.reset()
        for before in earlier if self.card.history else ():
            self._queue.remember(self._batch(before))
        return np.asarray(self.checkpoint.actions(self._queue.plan(self._batch(request)))[0])

    def _batch(self, request: Message) -> dict[str, Any]:
        """Each picture has the size that its camera had in training, whatever the client sent."""
        batch = self.checkpoint.batch(request)
        for key, feature in self.checkpoint.config.image_features.items():
            if key in batch and batch[key].shape[-2:] != (size := tuple(feature.shape[-2:])):
                batch[key] = torch.nn.functional.interpolate(
                    batch[key], size, mode="bilinear", antialias=True
                )
        return batch


def _framing(config: Any) -> Framing:
    """What the policy does to its pictures itself, so that the client can do it before they travel."""
    cameras = [feature for name, feature in config.image_features.items() if "empty_camera" not in name]
    sizes = [tuple(feature.shape[-2:]) for feature in cameras]
    is_flow = config.type in FLOW_KINDS
    if is_flow and (resolution := getattr(config, "image_resolution", None)):
        return Framing(height=resolution[0], width=resolution[1], antialias=False)
    if not sizes or (config.type == "smolvla" and set(sizes) == {(IMAGE_SIZE, IMAGE_SIZE)}):
        return OPENPI_FRAMING  # Pictures of that size were padded before they went into the data set.
    if is_flow and (padded := getattr(config, "resize_imgs_with_padding", None)):
        return Framing(width=padded[0], height=padded[1], padding="top_left", antialias=False)
    height, width = max(sizes)
    return Framing(height=height, width=width, padding="none")
