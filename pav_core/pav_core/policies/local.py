"""A policy that takes PAV's own observations, such as the built-in one or a function, as a backend."""

import numpy as np

from pav_core.policies.backend import GUIDED, Backend, Card, Options
from pav_core.policies.base import Policy
from pav_core.policies.profile import Profile
from pav_core.policies.requests import read_image, read_prompt, read_state
from pav_core.policies.wire import Message
from pav_core.records.errors import PavError
from pav_core.records.images import frame_picture
from pav_core.records.observation import Observation
from pav_core.records.proposal import Guide, Needs, Pins


class LocalBackend(Backend):
    def __init__(self, policy: Policy, profile: Profile | None = None) -> None:
        """`profile` names the cameras and the keys of a request."""
        self._policy = policy
        self._keys = keys = profile or Profile()
        if keys.image_group or keys.channels_first or keys.gripper_key or keys.actions_key != "actions":
            raise PavError(
                f"The profile reshapes requests for a server, but {policy.info.name} takes PAV's own",
                "Leave image_group, channels_first, gripper_key and actions_key out of it",
            )
        self.card = Card(
            name=policy.info.name,
            fingerprint=policy.info.fingerprint,
            # A policy that can hold actions in place can also be drawn towards them.
            signals=(*sorted(policy.info.signals), *([GUIDED] if "pinned" in policy.info.signals else [])),
            context_dim=policy.info.context_dim,
            chunk_length=policy.info.chunk_length,
            state_dim=policy.info.state_dim,
            framing=keys.framing or policy.info.framing,
        )

    def infer(self, request: Message, options: Options) -> Message:
        images = {name: read_image(request, key) for name, key in self._keys.camera_keys.items()}
        observation = Observation(
            {name: frame_picture(image, self.card.framing) for name, image in images.items()},
            read_state(request, self._policy.info.state_dim, self._keys.state_key),
            read_prompt(request, self._keys.prompt_key),
        )
        if options.context_only:
            return {"context": self._policy.encode(observation)}
        guide, pins = options.guide, options.pins
        needs = Needs(
            frozenset(options.signals) | (self._policy.info.signals & {"context"}),
            options.samples,
            pins=Pins(np.array(pins.actions), np.array(pins.held)) if pins else None,
            guide=Guide(np.array(guide.actions), np.array(guide.weights)) if guide else None,
        )
        proposal = self._policy.propose(observation, seed=options.seed, needs=needs)
        return {name: value for name, value in vars(proposal).items() if value is not None}
