"""openpi's pi0 and pi0.5, in PyTorch and in JAX. The config's own transforms read the request."""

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

from pav_core.policies.backend import GUIDED, Card, GuideOption
from pav_core.policies.pooling import pool_prefix
from pav_core.policies.wire import Message
from pav_core.records.arrays import Floats
from pav_core.records.errors import PavError
from pav_core.records.proposal import Signal
from pav_core.serving.flow import FlowBackend, PrefixDone, fingerprint, loading, warn_without_gpu
from pav_core.serving.guidance import Decode, Pull, guided, pinned, pull_towards
from pav_core.serving.tap import Tap

_STEPS = 10
"""Of denoising: `sample_actions` takes this many unless it is told otherwise."""


class OpenpiBackend(FlowBackend):
    def __init__(self, config_name: str, checkpoint: str) -> None:
        with loading(
            f"openpi's config {config_name!r}", "Name the config that the checkpoint was trained with"
        ):
            config = get_config(config_name)
        if not isinstance(config.model, Pi0Config):
            raise PavError(f"{config_name} is no flow-matching policy", "Use a pi0 or pi0.5 config")
        model = config.model
        with loading(checkpoint, f"Name a whole checkpoint of {config_name}: weights and the assets folder"):
            folder = maybe_download(checkpoint)
            self._policy = create_trained_policy(config, folder)
        is_pytorch = (folder / "model.safetensors").exists()
        self._runner = _PyTorchRunner(self._policy) if is_pytorch else _JaxRunner(self._policy)
        self.denoiser = self._runner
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
                lambda: self._policy.infer(request, noise=start)["actions"],
                noise is None,
                signals,
                self.guide,
            )
        except KeyError as error:
            raise PavError(
                f"{self.card.name} reads {error}, but the request has only {list(request)!s:.300}",
                "Choose a policy profile with the config's keys",
            ) from None


class _PyTorchRunner(Tap):
    def __init__(self, policy: Any) -> None:
        warn_without_gpu(torch.cuda.is_available())
        self._policy = policy
        models = policy._model.paligemma_with_expert
        attentions = [layer.self_attn for layer in models.gemma_expert.model.layers]
        super().__init__(policy._model, models.paligemma.language_model.norm, attentions, _STEPS)
        policy._sample_actions = self._sample

    def _sample(self, device: str, observation: Any, **options: Any) -> Any:
        self.state = observation.state[0]
        self.decode = lambda chunk: _decode(self._policy, np.asarray(self.state.cpu()), chunk)
        # The instance's method may be compiled, and the tap needs the Python code to run at each query.
        model = self._policy._model
        return type(model).sample_actions(model, device, observation, **options)


class _JaxRunner:
    """The denoising loop is compiled as a whole, so neither its estimates nor its attention can be read."""

    signals = ("context", "samples", "pinned", GUIDED)
    decode: Decode

    def __init__(self, policy: Any) -> None:
        warn_without_gpu(jax.default_backend() != "cpu")
        self._policy = policy
        graph, self._weights = nnx.split(policy._model)
        self._pass = jax.jit(partial(_sample_with_prefix, graph), static_argnames="context_only")
        # A pull of no weight stands for none, so that one compiled program serves every request.
        self._no_pull = Pull(
            *np.zeros((2, policy._model.action_horizon, policy._model.action_dim), np.float32)
        )
        self._is_compiled = False
        policy._sample_actions = self._sample

    def run(
        self,
        infer: Callable[[], Floats],
        context_only: bool,
        _signals: Collection[Signal],
        guide: GuideOption | None,
    ) -> Message:
        self._context_only, self._guide = context_only, guide
        reply = {}
        with suppress(PrefixDone):
            reply["actions"] = infer()
        return reply | {"context": self._context}

    def denoise_again(self, noise: Floats, pull: Pull | None = None) -> Floats:
        """This costs a whole pass."""
        options = {"noise": jax.numpy.asarray(noise[None])}
        return self.decode(
            np.asarray(self._again(options, self._no_pull, pull or self._no_pull, False)[0][0])
        )

    def _sample(self, rng: Any, observation: Any, **options: Any) -> Any:
        state, guide = np.array(observation.state[0]), self._no_pull
        self.decode = partial(_decode, self._policy, state)
        self._again = partial(self._pass, self._weights, rng, observation)
        if self._guide:
            guide = pull_towards(self._guide.actions, self._guide.weights, self.decode, guide.wanted.shape)
        if not self._is_compiled:  # Both kinds of request, since only the first reply may take that long.
            self._again(options, guide, self._no_pull, not self._context_only)
            self._is_compiled = True
        actions, hidden, mask = self._again(options, guide, self._no_pull, self._context_only)
        self._context = pool_prefix(np.array(hidden[0], dtype=np.float32), np.array(mask[0]), state)
        if self._context_only:
            raise PrefixDone
        return actions


class _ModelStandIn:
    """Is `self` in `Pi0.sample_actions`: keeps the hidden states that it discards, and bends its velocity."""

    def __init__(self, model: Any, noise: Any, guide: Pull, pins: Pull) -> None:
        self._model, self._noise, self._guide, self._pins = model, noise, guide, pins
        self.PaliGemma = SimpleNamespace(llm=self._language_model)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    def embed_prefix(self, observation: Any) -> Any:
        embedded = self._model.embed_prefix(observation)
        self.mask = embedded[1]
        return embedded

    def embed_suffix(self, observation: Any, noisy: Any, time: Any) -> Any:
        self._noisy, self._time = noisy, time[0]
        return self._model.embed_suffix(observation, noisy, time)

    def action_out_proj(self, hidden: Any) -> Any:
        velocity = guided(self._model.action_out_proj(hidden), self._noisy, self._time, self._guide, _STEPS)
        return pinned(velocity, self._noise, self._pins)

    def _language_model(self, prefix_and_suffix: list[Any], **options: Any) -> Any:
        (prefix, suffix), cache = self._model.PaliGemma.llm(prefix_and_suffix, **options)
        if prefix is not None:
            self.hidden = prefix
        return (prefix, suffix), cache


def _sample_with_prefix(
    graph: Any,
    weights: Any,
    rng: Any,
    observation: Any,
    options: dict[str, Any],
    guide: Pull,
    pins: Pull,
    context_only: bool,
) -> tuple[Any, Any, Any]:
    """The chunk, the prefix's hidden states and its mask. Without the chunk, XLA drops the denoising."""
    model = nnx.merge(graph, weights)
    stand_in = _ModelStandIn(model, options["noise"], guide, pins)
    actions = type(model).sample_actions(stand_in, rng, observation, **options)
    return None if context_only else actions, stand_in.hidden, stand_in.mask


def _decode(policy: Any, state: Floats, chunk: Floats) -> Floats:
    """Copies, since openpi's transforms may work in place."""
    return np.asarray(policy._output_transform({"state": state.copy(), "actions": chunk.copy()})["actions"])
