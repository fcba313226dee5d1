"""A policy that takes PAV's own observations, such as the built-in one, as a backend."""

from pav_core.policies.backend import Backend, Card, Options
from pav_core.policies.base import Policy
from pav_core.policies.profile import Profile
from pav_core.policies.serving.requests import read_image, read_prompt, read_state
from pav_core.policies.wire import Message
from pav_core.records.images import resize_with_pad
from pav_core.records.observation import Observation
from pav_core.records.proposal import Needs
from pav_core.robot.franka import ARM_JOINTS

_KEYS = Profile()


class LocalBackend(Backend):
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self.card = Card(
            name=policy.info.name,
            fingerprint=policy.info.fingerprint,
            signals=tuple(sorted(policy.info.signals)),
            context_dim=policy.info.context_dim,
            chunk_length=policy.info.chunk_length,
        )

    def infer(self, request: Message, options: Options) -> Message:
        observation = Observation(
            {name: resize_with_pad(read_image(request, key)) for name, key in _KEYS.camera_keys.items()},
            read_state(request, ARM_JOINTS + 1, _KEYS.state_key),
            read_prompt(request, _KEYS.prompt_key),
        )
        if options.context_only:
            return {"context": self._policy.encode(observation)}
        needs = Needs(frozenset(options.signals) | (self._policy.info.signals & {"context"}), options.samples)
        proposal = self._policy.propose(observation, seed=options.seed, needs=needs)
        return {name: value for name, value in vars(proposal).items() if value is not None}
