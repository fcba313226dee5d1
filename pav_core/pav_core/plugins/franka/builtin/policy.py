"""The built-in policy behind the Policy interface. Running it needs no torch."""

from collections.abc import Callable
from functools import lru_cache, partial
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from pav_core.plugins.franka.builtin import policy_folder
from pav_core.policies.base import Policy, PolicyInfo
from pav_core.records.arrays import Floats
from pav_core.records.errors import PavError
from pav_core.records.extras import needs_extra
from pav_core.records.files import replace_file
from pav_core.records.observation import Observation
from pav_core.records.proposal import NO_NEEDS, Needs, Pins, Proposal

with needs_extra("sim"):
    from pav_core.arm.robot.franka import ARM_JOINTS
    from pav_core.plugins.franka.builtin.inputs import proprioception, thumbnails, tokenise
    from pav_core.plugins.franka.builtin.programs import WRONG_WEIGHTS, Program, Weights
    from pav_core.plugins.franka.builtin.sizes import ACTION_DIM, CHUNK_LENGTH, CONTEXT_DIM

if TYPE_CHECKING:
    from pav_core.plugins.franka.builtin.network import FlowNetwork

DENOISING_STEPS = 5
_ATTENTION_STEP = 2
_LARGEST_GUIDANCE = 5.0
"""RTC's cap. With more than the number of steps, one step would overshoot."""
_WEIGHTS_FILE = "policy-v1.safetensors"


class BuiltinPolicy(Policy):
    def __init__(self, weights: Weights, fingerprint: str) -> None:
        self._context = Program("context", weights)
        self._condition = Program("condition", weights)
        self._denoiser = lru_cache(maxsize=8)(partial(Program, "denoise", weights))
        """By the number of chunks that are denoised at once."""
        self._denoiser(1)  # Now, so that no query waits for it.
        self._action_scale = weights["action_scale"].astype(np.float32).reshape(CHUNK_LENGTH, ACTION_DIM)
        self.info = PolicyInfo(
            name="builtin",
            fingerprint=fingerprint,
            signals=frozenset({"context", "attention", "estimates", "samples", "pinned"}),
            context_dim=CONTEXT_DIM,
            chunk_length=CHUNK_LENGTH,
            state_dim=ACTION_DIM,
        )

    @classmethod
    def load(cls, folder: str | Path | None = None) -> "BuiltinPolicy":
        path = policy_folder(folder) / _WEIGHTS_FILE
        try:
            return _opened(path.read_bytes())
        except (OSError, SafetensorError, *WRONG_WEIGHTS) as error:
            raise PavError(
                f"Cannot load the policy {path}: {error!s:.120}",
                "Name the policy folder that `pav rebuild` wrote",
            ) from None

    def propose(
        self, observation: Observation, *, seed: int | None = None, needs: Needs = NO_NEEDS
    ) -> Proposal:
        context, state = self.encode(observation), observation.state
        condition = self._condition(context)
        rng = np.random.default_rng(seed)
        # The proposed chunk is sampled alone, so that asking for more samples cannot change it.
        estimates, attention = self._sample(condition, _noise(rng, 1), self._pull(needs, state))
        samples = self._sample(condition, _noise(rng, needs.samples))[0][-1] if needs.samples else None
        return Proposal(
            actions=self._to_targets(estimates[-1, 0], state),
            context=context,
            attention=attention if "attention" in needs.signals else None,
            estimates=estimates[:, 0] if "estimates" in needs.signals else None,
            samples=None if samples is None else self._to_targets(samples, state),
            pinned=self._decode_pinned(condition, rng, needs.pins, state) if needs.pins else None,
        )

    def encode(self, observation: Observation) -> Floats:
        inputs = (
            thumbnails(observation.images),
            tokenise(observation.instruction),
            proprioception(observation.state),
        )
        return self._context(*inputs)[0]

    def _sample(
        self,
        condition: list[Floats],
        chunks: Floats,
        pull: Callable[[Floats, float], Floats] | None = None,
        pin: Callable[[Floats, float], Floats] | None = None,
    ) -> tuple[Floats, Floats]:
        """Euler steps from noise: each one's clean estimate, (5, N, H, 8), and the third one's attention.

        Given the time, `pull` changes a step's clean estimate, and `pin` the noisy chunks before it.
        """
        estimates, attentions = [], []
        for steps_left in range(DENOISING_STEPS, 0, -1):
            time = steps_left / DENOISING_STEPS
            if pin:
                chunks = pin(chunks, time).astype(np.float32)
            clean, attention = self._denoiser(len(chunks))(*condition, chunks, np.array(time, np.float32))
            if pull:
                clean = pull(clean, time).astype(np.float32)
            chunks = chunks + (clean - chunks) / steps_left
            estimates.append(clean)
            attentions.append(attention)
        return np.stack(estimates), attentions[_ATTENTION_STEP]

    def _pull(self, needs: Needs, state: Floats) -> Callable[[Floats, float], Floats]:
        """The guide and the steering change the velocity v, and the clean estimate is x - t v.

        As in LeRobot's RTC, the denoiser's own Jacobian is left out.
        """

        def pull(clean: Floats, time: float) -> Floats:
            if guide := needs.guide:
                wanted = self._normalised(guide.actions[:CHUNK_LENGTH], state)
                gain = (time**2 + (1 - time) ** 2) / (time * (1 - time)) if time < 1 else np.inf
                shares = time * min(gain, _LARGEST_GUIDANCE) * guide.weights[:CHUNK_LENGTH, None]
                clean[:, : len(wanted)] += shares * (wanted - clean[:, : len(wanted)])
            if needs.steer:
                gradient = needs.steer(self._to_targets(clean[0], state)[0])
                clean[0, 0] -= time**2 * gradient * self._action_scale[0]
            return clean

        return pull

    def _decode_pinned(
        self, condition: list[Floats], rng: np.random.Generator, pins: Pins, state: Floats
    ) -> Floats:
        noise, held = _noise(rng, len(pins.held)), pins.held[..., None]
        wanted = self._normalised(pins.actions, state)

        def pin(chunks: Floats, time: float) -> Floats:
            return np.where(held, time * noise + (1 - time) * wanted, chunks)

        return np.where(
            held, pins.actions, self._to_targets(self._sample(condition, noise, pin=pin)[0][-1], state)
        )

    def _normalised(self, targets: Floats, state: Floats) -> Floats:
        return (targets - np.append(state[:ARM_JOINTS], 0.5)) / self._action_scale[: len(targets)]

    def _to_targets(self, chunk: Floats, state: Floats) -> Floats:
        targets: Floats = chunk * self._action_scale + np.append(state[:ARM_JOINTS], 0.5)
        targets[..., ARM_JOINTS] = targets[..., ARM_JOINTS].clip(0, 1)
        return targets


def _noise(rng: np.random.Generator, count: int) -> Floats:
    return rng.standard_normal((count, CHUNK_LENGTH, ACTION_DIM), dtype=np.float32)


@lru_cache(maxsize=2)
def _opened(weights: bytes) -> BuiltinPolicy:
    """A policy holds no state, so one serves the whole process."""
    return BuiltinPolicy(safetensors.numpy.load(weights), f"builtin-{sha256(weights).hexdigest()[:16]}")


def save_policy(network: "FlowNetwork", folder: Path) -> None:
    """In half precision, which halves what the package ships."""
    weights = {name: values.cpu().half().numpy() for name, values in network.state_dict().items()}
    replace_file(folder / _WEIGHTS_FILE, safetensors.numpy.save(weights))
