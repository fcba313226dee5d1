"""A backend, seen through a profile, as the policy that the episode loop needs."""

from dataclasses import replace
from functools import partial
from typing import get_args

import numpy as np

from pav_core.policies import wire
from pav_core.policies.backend import GUIDED, Backend, Options
from pav_core.policies.base import Policy, PolicyInfo
from pav_core.policies.profile import Profile
from pav_core.policies.wire import Message
from pav_core.records.arrays import Floats
from pav_core.records.errors import PavError
from pav_core.records.limits import check_size
from pav_core.records.observation import Observation
from pav_core.records.proposal import NO_NEEDS, Needs, Proposal, Signal
from pav_core.records.settings import parse_settings


class ProfiledPolicy(Policy):
    def __init__(self, backend: Backend, profile: Profile) -> None:
        self._backend = backend
        self._profile = profile
        card = backend.card
        if card.context_dim:
            check_size("context width", card.context_dim)
        self._follows_guides = GUIDED in card.signals and profile.is_invertible
        signals = frozenset(signal for signal in get_args(Signal) if signal in card.signals)
        # The same weights behind another profile see other inputs, so a verifier must not carry over.
        suffix = f"+{profile.digest}" if card.fingerprint and profile.digest else ""
        self.info = PolicyInfo(
            name=card.name,
            fingerprint=card.fingerprint + suffix,
            signals=signals if profile.is_invertible else signals - {"pinned"},
            context_dim=card.context_dim,
            chunk_length=card.chunk_length,
            action_space=profile.action_description,
            cameras=tuple(profile.camera_keys),
            framing=profile.framing or card.framing,
            history=card.history,
            state_dim=card.state_dim,
            action_rate=profile.stated_rate,
        )

    def propose(
        self, observation: Observation, *, seed: int | None = None, needs: Needs = NO_NEEDS
    ) -> Proposal:
        reply = self._backend.infer(self._request(observation), self._options(observation, seed, needs))
        chunk = _numbers(reply, self._profile.actions_key)
        targets = partial(self._profile.targets, state=observation.state, arm=observation.arm)
        actions = targets(chunk)
        shapes: dict[Signal, tuple[int, ...]] = {
            "attention": (len(chunk), len(chunk)),
            "estimates": (0, *chunk.shape),
            "samples": (needs.samples, *chunk.shape),
            "pinned": (len(needs.pins.held) if needs.pins else 0, *chunk.shape),
        }
        signals = {
            name: _signal(reply, name, shape)
            for name, shape in shapes.items()
            if name in needs.signals and name in reply
        }
        for name in signals.keys() & {"samples", "pinned"}:
            signals[name] = np.array([targets(one) for one in signals[name]])
        # Another server may mean something else by `context`, so it counts only where it was announced.
        if "context" in self.info.signals and "context" in reply:
            signals["context"] = self._context(reply)
        return Proposal(actions, **signals)

    def encode(self, observation: Observation) -> Floats:
        if "context" not in self.info.signals:
            raise PavError(
                f"Policy {self.info.name} gives no context",
                "Serve it with `pav serve`, or let `with_context` build one",
            )
        return self._context(self._backend.infer(self._request(observation), Options(context_only=True)))

    def check_link(self) -> None:
        self._backend.check_link()

    def abandon(self) -> None:
        self._backend.abandon()

    def close(self) -> None:
        self._backend.close()

    def _request(self, observation: Observation) -> Message:
        from pav_core.records.images import frame_picture  # A policy's server may have no Pillow.

        used = {name: image for name, image in observation.images.items() if name in self.info.cameras}
        framed = {name: frame_picture(image, self.info.framing) for name, image in used.items()}
        return self._profile.request(replace(observation, images={**observation.images, **framed}))

    def _options(self, observation: Observation, seed: int | None, needs: Needs) -> Options:
        """Only what the backend has announced that it can do."""
        signals = needs.signals - ({"pinned"} - self.info.signals)
        wanted: Message = {"seed": seed, "signals": sorted(signals), "samples": needs.samples}
        if needs.guide and len(needs.guide.actions) and self._follows_guides:
            actions = self._profile.own_chunk(needs.guide.actions, observation.state, observation.arm)
            wanted["guide"] = {"actions": actions.tolist(), "weights": needs.guide.weights.tolist()}
        if needs.pins and "pinned" in self.info.signals:
            actions = self._profile.own_chunk(needs.pins.actions, observation.state, observation.arm)
            wanted["pins"] = {"actions": actions.tolist(), "held": needs.pins.held.tolist()}
        if self.info.history:
            wanted["earlier"] = [self._request(one) for one in observation.earlier[-self.info.history :]]
        return parse_settings(Options, wanted, "The query")

    def _context(self, reply: Message) -> Floats:
        context = _signal(reply, "context", (self.info.context_dim,))
        check_size("context width", len(context))
        return context.astype(np.float32)


def _numbers(reply: Message, key: str) -> Floats:
    if key not in reply:
        raise PavError(
            f"The policy's reply has no {key!r}, only {list(reply)!s:.200}",
            "Have the server send the context that it announces"
            if key == "context"
            else "Set `actions_key` in the policy's profile to the one that holds the chunk",
        )
    try:
        return wire.numbers(reply[key]).astype(np.float64)
    except ValueError as error:
        raise PavError(
            f"{key!r} in the policy's reply is no array of numbers, but {error}",
            "Have the server send a NumPy array, or lists of numbers",
        ) from None


def _signal(reply: Message, name: str, shape: tuple[int, ...]) -> Floats:
    """The finite array of that name; 0 in `shape` stands for any length."""
    values = _numbers(reply, name)
    fits = values.ndim == len(shape) and all(
        wanted in (0, given) for wanted, given in zip(shape, values.shape, strict=True)
    )
    if not fits or not values.size:
        expected = ", ".join(str(length or "any") for length in shape)
        raise PavError(
            f"The policy's {name} has shape {values.shape}, not ({expected})",
            "Have the server send that shape, with no batch axis",
        )
    if not np.isfinite(values).all():
        raise PavError(
            f"The policy's {name} holds values that are not finite",
            "Check the policy's weights and normalisation statistics",
        )
    return values
