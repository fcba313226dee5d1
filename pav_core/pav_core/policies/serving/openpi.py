"""openpi's pi0 and pi0.5, in PyTorch and in JAX. The config's own transforms read the request."""

import dataclasses
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from types import SimpleNamespace
from typing import Any

import jax
import numpy as np
import torch
from flax import nnx
from openpi.models import gemma
from openpi.models.pi0_config import Pi0Config
from openpi.policies.policy_config import create_trained_policy
from openpi.shared.download import maybe_download
from openpi.training.config import get_config

from pav_core.policies.backend import Card
from pav_core.policies.pooling import pool_prefix
from pav_core.policies.serving.flow import FlowBackend, PrefixDone, fingerprint, loading, warn_without_gpu
from pav_core.policies.serving.tap import Tap
from pav_core.policies.wire import Message
from pav_core.records.arrays import Floats
from pav_core.records.errors import PavError
from pav_core.records.proposal import Signal


class OpenpiBackend(FlowBackend):
    def __init__(self, config_name: str, checkpoint: str) -> None:
        with loading(
            f"openpi's config {config_name!r}", "Name the config that the checkpoint was trained with"
        ):
            config = get_config(config_name)
        if not isinstance(config.model, Pi0Config):
            raise PavError(f"{config_name} is no flow-matching policy", "Use a pi0 or pi0.5 config")
        # The tap needs the PyTorch model's Python code to run at each query.
        model = dataclasses.replace(config.model, pytorch_compile_mode=None)
        with loading(checkpoint, f"Name a whole checkpoint of {config_name}: weights and the assets folder"):
            folder = maybe_download(checkpoint)
            self._policy = create_trained_policy(dataclasses.replace(config, model=model), folder)
        is_pytorch = (folder / "model.safetensors").exists()
        self._runner = _PyTorchRunner(self._policy) if is_pytorch else _JaxRunner(self._policy)
        self.noise_shape = (model.action_horizon, model.action_dim)
        self.card = Card(
            name=f"openpi:{config_name}",
            fingerprint=fingerprint(folder / name for name in ("model.safetensors", "params", "assets")),
            signals=self._runner.signals,
            context_dim=3 * gemma.get_config(model.paligemma_variant).width + model.action_dim,
            chunk_length=model.action_horizon,
        )

    def forward(self, request: Message, noise: Floats | None, signals: Collection[Signal]) -> Message:
        start = np.zeros(self.noise_shape, np.float32) if noise is None else noise
        try:
            return self._runner.run(
                lambda: self._policy.infer(request, noise=start)["actions"], noise is None, signals
            )
        except KeyError as error:
            raise PavError(
                f"{self.card.name} reads {error}, but the request has only {list(request)!s:.300}",
                "Choose a policy profile with the config's keys",
            ) from None


class _PyTorchRunner(Tap):
    def __init__(self, policy: Any) -> None:
        warn_without_gpu(torch.cuda.is_available())
        models = policy._model.paligemma_with_expert
        attentions = [layer.self_attn for layer in models.gemma_expert.model.layers]
        super().__init__(policy._model, models.paligemma.language_model.norm, attentions)
        self._sample_actions, policy._sample_actions = policy._sample_actions, self._sample

    def _sample(self, device: str, observation: Any, **options: Any) -> Any:
        self.state = observation.state[0]
        return self._sample_actions(device, observation, **options)


class _JaxRunner:
    """The denoising loop is compiled as a whole, so neither its estimates nor its attention can be read."""

    signals = ("context", "samples")

    def __init__(self, policy: Any) -> None:
        warn_without_gpu(jax.default_backend() != "cpu")
        graph, self._weights = nnx.split(policy._model)
        self._pass = jax.jit(partial(_sample_with_prefix, graph), static_argnames="context_only")
        self._is_compiled = False
        policy._sample_actions = self._sample

    def run(self, infer: Callable[[], Floats], context_only: bool, _signals: Collection[Signal]) -> Message:
        self._context_only = context_only
        reply = {}
        with suppress(PrefixDone):
            reply["actions"] = infer()
        return reply | {"context": self._context}

    def _sample(self, rng: Any, observation: Any, **options: Any) -> Any:
        if not self._is_compiled:  # Both kinds of request, since only the first reply may take that long.
            self._pass(self._weights, rng, observation, options, not self._context_only)
            self._is_compiled = True
        actions, hidden, mask = self._pass(self._weights, rng, observation, options, self._context_only)
        self._context = pool_prefix(
            np.array(hidden[0], dtype=np.float32), np.array(mask[0]), np.array(observation.state[0])
        )
        if self._context_only:
            raise PrefixDone
        return actions


class _PrefixKeeper:
    """Stands in for `self` in `Pi0.sample_actions`, and keeps the hidden states that it discards."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self.PaliGemma = SimpleNamespace(llm=self._language_model)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    def embed_prefix(self, observation: Any) -> Any:
        embedded = self._model.embed_prefix(observation)
        self.mask = embedded[1]
        return embedded

    def _language_model(self, prefix_and_suffix: list[Any], **options: Any) -> Any:
        (prefix, suffix), cache = self._model.PaliGemma.llm(prefix_and_suffix, **options)
        if prefix is not None:
            self.hidden = prefix
        return (prefix, suffix), cache


def _sample_with_prefix(
    graph: Any, weights: Any, rng: Any, observation: Any, options: dict[str, Any], context_only: bool
) -> tuple[Any, Any, Any]:
    """The chunk, the prefix's hidden states and its mask. Without the chunk, XLA drops the denoising."""
    model = nnx.merge(graph, weights)
    keeper = _PrefixKeeper(model)
    actions = type(model).sample_actions(keeper, rng, observation, **options)
    return None if context_only else actions, keeper.hidden, keeper.mask
