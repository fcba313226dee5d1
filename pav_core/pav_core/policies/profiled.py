"""A backend, seen through a profile, as the policy that the episode loop needs."""

from typing import get_args

import numpy as np

from pav_core.policies.backend import Backend, Options
from pav_core.policies.base import Policy, PolicyInfo
from pav_core.policies.profile import Profile
from pav_core.policies.wire import Message
from pav_core.records.arrays import Floats
from pav_core.records.errors import PavError
from pav_core.records.observation import Observation
from pav_core.records.proposal import NO_NEEDS, Needs, Proposal, Signal
from pav_core.records.settings import parse_settings


class ProfiledPolicy(Policy):
    def __init__(self, backend: Backend, profile: Profile) -> None:
        self._backend = backend
        self._profile = profile
        card = backend.card
        # The same weights behind another profile see other inputs, so a verifier must not carry over.
        suffix = f"+{profile.digest}" if card.fingerprint and profile.digest else ""
        self.info = PolicyInfo(
            name=card.name,
            fingerprint=card.fingerprint + suffix,
            signals=frozenset(signal for signal in get_args(Signal) if signal in card.signals),
            context_dim=card.context_dim,
            chunk_length=card.chunk_length,
            action_space=profile.action_description,
            cameras=tuple(profile.camera_keys),
        )

    def propose(
        self, observation: Observation, *, seed: int | None = None, needs: Needs = NO_NEEDS
    ) -> Proposal:
        wanted = {"seed": seed, "signals": sorted(needs.signals), "samples": needs.samples}
        options = parse_settings(Options, wanted, "The query")
        reply = self._backend.infer(self._profile.request(observation), options)
        chunk = _numbers(reply, self._profile.actions_key)
        actions = self._profile.targets(chunk, observation.state)
        shapes: dict[Signal, tuple[int, ...]] = {
            "attention": (len(chunk), len(chunk)),
            "estimates": (0, *chunk.shape),
            "samples": (needs.samples, *chunk.shape),
        }
        signals = {
            name: _signal(reply, name, shape)
            for name, shape in shapes.items()
            if name in needs.signals and name in reply
        }
        if "samples" in signals:
            signals["samples"] = np.array(
                [self._profile.targets(sample, observation.state) for sample in signals["samples"]]
            )
        # Another server may mean something else by `context`, so it counts only where it was announced.
        if "context" in self.info.signals and "context" in reply:
            signals["context"] = self._context(reply)
        return Proposal(actions, **signals)

    def encode(self, observation: Observation) -> Floats:
        if "context" not in self.info.signals:
            raise PavError(f"Policy {self.info.name} gives no context", "Serve it with `pav serve`")
        return self._context(
            self._backend.infer(self._profile.request(observation), Options(context_only=True))
        )

    def check_link(self) -> None:
        self._backend.check_link()

    def abandon(self) -> None:
        self._backend.abandon()

    def close(self) -> None:
        self._backend.close()

    def _context(self, reply: Message) -> Floats:
        return _signal(reply, "context", (self.info.context_dim,)).astype(np.float32)


def _numbers(reply: Message, key: str) -> Floats:
    if key not in reply:
        raise PavError(
            f"The policy's reply has no {key!r}, only {list(reply)!s:.200}",
            "Check the server, and `actions_key` in the policy's profile",
        )
    try:
        return np.asarray(reply[key]).astype(np.float64, casting="same_kind")
    except (ValueError, TypeError):
        raise PavError(f"{key!r} in the policy's reply is no array of numbers", "Check the server") from None


def _signal(reply: Message, name: str, shape: tuple[int, ...]) -> Floats:
    """The finite array of that name; 0 in `shape` stands for any length."""
    values = _numbers(reply, name)
    fits = values.ndim == len(shape) and all(
        wanted in (0, given) for wanted, given in zip(shape, values.shape, strict=True)
    )
    if not fits or not values.size:
        expected = ", ".join(str(length or "any") for length in shape)
        raise PavError(f"The policy's {name} has shape {values.shape}, not ({expected})", "Check the server")
    if not np.isfinite(values).all():
        raise PavError(
            f"The policy's {name} holds values that are not finite",
            "Check the policy's weights and normalisation statistics",
        )
    return values
