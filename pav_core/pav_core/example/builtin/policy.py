"""The built-in policy behind the Policy interface. Running it needs no torch."""

from collections.abc import Mapping
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from pav_core.example.builtin import SHIPPED_POLICY
from pav_core.example.builtin.inputs import proprioception, thumbnails, tokenise
from pav_core.example.builtin.programs import condition_program, context_program, denoising_program
from pav_core.example.builtin.sizes import ACTION_DIM, CHUNK_LENGTH, CONTEXT_DIM
from pav_core.policies.base import Policy, PolicyInfo
from pav_core.records.arrays import Floats
from pav_core.records.errors import PavError
from pav_core.records.files import replace_file
from pav_core.records.observation import Observation
from pav_core.records.proposal import NO_NEEDS, Needs, Proposal
from pav_core.robot.franka import ARM_JOINTS
from pav_core.runtime.graph import GRAPH_ERRORS, Weights, weights_of

if TYPE_CHECKING:
    from pav_core.example.builtin.network import FlowNetwork

DENOISING_STEPS = 5
_ATTENTION_STEP = 2
_WEIGHTS_FILE = "policy-v1.safetensors"


class BuiltinPolicy(Policy):
    def __init__(self, network: "FlowNetwork | Weights", fingerprint: str) -> None:
        weights = network if isinstance(network, Mapping) else weights_of(network)
        self._context = context_program(weights)
        self._condition = condition_program(weights)
        self._denoise = denoising_program(weights)
        self._action_scale = weights["action_scale"].astype(np.float32).reshape(CHUNK_LENGTH, ACTION_DIM)
        self.info = PolicyInfo(
            name="builtin",
            fingerprint=fingerprint,
            signals=frozenset({"context", "attention", "estimates", "samples"}),
            context_dim=CONTEXT_DIM,
            chunk_length=CHUNK_LENGTH,
        )

    @classmethod
    def load(cls, folder: str | Path | None = None) -> "BuiltinPolicy":
        path = Path(folder or SHIPPED_POLICY).expanduser() / _WEIGHTS_FILE
        try:
            return _opened(path.read_bytes())
        except (OSError, SafetensorError, *GRAPH_ERRORS) as error:
            raise PavError(
                f"Cannot load the policy {path}: {error!s:.120}",
                "Name the policy folder that `pav rebuild` wrote",
            ) from None

    def propose(
        self, observation: Observation, *, seed: int | None = None, needs: Needs = NO_NEEDS
    ) -> Proposal:
        context = self.encode(observation)
        condition = self._condition([context])
        rng = np.random.default_rng(seed)
        # The proposed chunk is sampled alone, so that asking for more samples cannot change it.
        estimates, attention = self._sample(condition, _noise(rng, 1))
        samples = self._sample(condition, _noise(rng, needs.samples))[0][-1] if needs.samples else None
        return Proposal(
            actions=self._to_targets(estimates[-1, 0], observation.state),
            context=context,
            attention=attention if "attention" in needs.signals else None,
            estimates=estimates[:, 0] if "estimates" in needs.signals else None,
            samples=None if samples is None else self._to_targets(samples, observation.state),
        )

    def encode(self, observation: Observation) -> Floats:
        inputs = (
            thumbnails(observation.images),
            tokenise(observation.instruction),
            proprioception(observation.state),
        )
        return self._context(inputs)[0]

    def _sample(self, condition: list[Floats], chunks: Floats) -> tuple[Floats, Floats]:
        """Euler steps from noise: each one's clean estimate, (5, N, H, 8), and the third one's attention."""
        estimates, attentions = [], []
        for steps_left in range(DENOISING_STEPS, 0, -1):
            time = np.array(steps_left / DENOISING_STEPS, np.float32)
            clean, attention = self._denoise([*condition, chunks, time])
            chunks = chunks + (clean - chunks) / steps_left
            estimates.append(clean)
            attentions.append(attention)
        return np.stack(estimates), attentions[_ATTENTION_STEP]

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
    folder.mkdir(parents=True, exist_ok=True)
    weights = {name: values.astype(np.float16) for name, values in weights_of(network).items()}
    replace_file(folder / _WEIGHTS_FILE, safetensors.numpy.save(weights))
