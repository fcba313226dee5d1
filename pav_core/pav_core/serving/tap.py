"""Reads the signals out of a PyTorch flow-matching model while its framework runs it.

openpi's and LeRobot's models all have `embed_prefix`, whose second result masks the prefix, and
`denoise_step`, which gives the velocity at `x_t` and `timestep`. Only a guide changes what they compute.
"""

import inspect
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pav_core.policies.backend import GUIDED, GuideOption
from pav_core.policies.pooling import pool_prefix
from pav_core.policies.wire import Message
from pav_core.records.arrays import Floats
from pav_core.records.proposal import Signal
from pav_core.serving.flow import PrefixDone
from pav_core.serving.guidance import Decode, Pull, guided, pinned, pull_towards

_ATTENTION_STEP = 2
"""The third denoising step, counted from 0."""


class Tap:
    state: Tensor
    """(S,): the preprocessed, padded state. The backend sets it before or during the pass."""
    decode: Decode
    """Likewise, for guided and pinned chunks."""

    def __init__(
        self, model: Any, final_norm: nn.Module, expert_attentions: Iterable[nn.Module], steps: int = 10
    ) -> None:
        """`final_norm` ends the prefix's language model; `expert_attentions` return their weights."""
        self._embed_prefix, self._denoise_step = model.embed_prefix, model.denoise_step
        self._signature = inspect.signature(model.denoise_step)
        self._steps = steps
        model.embed_prefix, model.denoise_step = self._on_embed_prefix, self._on_denoise_step
        # The frameworks call the language model's `forward` directly, so a hook on it would never fire.
        final_norm.register_forward_hook(self._on_final_norm)
        hooks = [attention.register_forward_hook(self._on_attention) for attention in expert_attentions]
        self.signals = (
            "context",
            "estimates",
            "samples",
            "pinned",
            GUIDED,
            *(["attention"] if hooks else []),
        )

    def run(
        self,
        infer: Callable[[], Floats],
        context_only: bool,
        signals: Collection[Signal],
        guide: GuideOption | None = None,
    ) -> Message:
        """The reply for one call of `infer`, which gives the chunk, (H, D)."""
        self._context_only, self._wanted, self._guide = context_only, signals, guide
        self._step = 0
        self._step_arguments: dict[str, Any] = {}
        self._estimates: list[Tensor] = []
        self._attentions: list[Tensor] = []
        reply = {}
        with torch.no_grad(), suppress(PrefixDone):
            reply["actions"] = infer()
        if self._estimates:
            reply["estimates"] = _array(torch.stack(self._estimates)[..., : reply["actions"].shape[1]])
        if self._attentions:
            length = len(reply["actions"])  # The actions are the last queries and the last keys.
            reply["attention"] = _array(torch.stack(self._attentions).mean(dim=0)[-length:, -length:])
        return reply | {"context": _array(self._context)}

    @torch.no_grad()
    def denoise_again(self, noise: Floats, pull: Pull | None = None) -> Floats:
        """Another chunk, (H, D), on the prefix of the last pass; `pull` says what is pinned."""
        given = self._step_arguments
        start = noisy = torch.tensor(noise[None]).to(given["x_t"])
        pins = _on_device(pull, start) if pull else None
        for step in range(self._steps):
            time = torch.full_like(given["timestep"], 1 - step / self._steps)
            velocity = self._denoise_step(**given | {"x_t": noisy, "timestep": time})
            noisy = noisy - (pinned(velocity, start, pins) if pins else velocity) / self._steps
        return self.decode(_array(noisy[0]))

    def _on_embed_prefix(self, *args: Any, **kwargs: Any) -> Any:
        embedded = self._embed_prefix(*args, **kwargs)
        self._mask = embedded[1][0]
        return embedded

    def _on_final_norm(self, _module: nn.Module, _inputs: Any, output: Tensor | tuple[Tensor, Any]) -> None:
        hidden = output[0] if isinstance(output, tuple) else output  # Gemma's norm also returns a gate.
        self._context = pool_prefix(hidden[0], self._mask, self.state)
        if self._context_only:
            raise PrefixDone

    def _on_denoise_step(self, *args: Any, **kwargs: Any) -> Any:
        velocity = self._denoise_step(*args, **kwargs)
        self._step_arguments = self._signature.bind(*args, **kwargs).arguments
        noisy, time = self._step_arguments["x_t"], self._step_arguments["timestep"][0]
        if guide := self._guide:
            if not self._step:
                pull = pull_towards(guide.actions, guide.weights, self.decode, noisy.shape[1:])
                self._pull = _on_device(pull, noisy)
            velocity = guided(velocity, noisy, time, self._pull, self._steps)
        self._step += 1
        if "estimates" in self._wanted:
            self._estimates.append(noisy[0] - time * velocity[0])
        return velocity

    def _on_attention(self, _module: nn.Module, _inputs: Any, output: tuple[Tensor, Tensor]) -> None:
        if "attention" in self._wanted and self._step == _ATTENTION_STEP:
            self._attentions.append(output[1][0].float().mean(dim=0))


def _on_device(pull: Pull, like: Tensor) -> Pull:
    return Pull(*(torch.from_numpy(part).to(like) for part in pull))


def _array(tensor: Tensor) -> Floats:
    return np.asarray(tensor.float().cpu())
