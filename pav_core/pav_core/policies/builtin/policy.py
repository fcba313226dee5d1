"""The built-in policy behind the Policy interface."""

from hashlib import sha256
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from pav_core.arrays import Floats
from pav_core.errors import PavError
from pav_core.execution.observation import Observation
from pav_core.execution.robots import ARM_JOINTS
from pav_core.policies.base import NO_NEEDS, Needs, Policy, PolicyInfo, Proposal
from pav_core.policies.builtin import SHIPPED_POLICY
from pav_core.policies.builtin.inputs import proprioception, thumbnails, tokenise
from pav_core.policies.builtin.network import ACTION_DIM, CHUNK_LENGTH, CONTEXT_DIM, Condition, FlowNetwork

DENOISING_STEPS = 5
_ATTENTION_STEP = 2
_WEIGHTS_FILE = "policy-v1.safetensors"


class BuiltinPolicy(Policy):
    def __init__(self, network: FlowNetwork, fingerprint: str) -> None:
        self._network = network.eval()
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
        network = FlowNetwork()
        try:
            content = path.read_bytes()
            network.load_state_dict(safetensors.torch.load(content))
        except (OSError, SafetensorError, RuntimeError) as error:
            raise PavError(
                f"Cannot load the policy {path}: {error!s:.120}",
                "Name the policy folder that `pav rebuild` wrote",
            ) from None
        return cls(network, f"builtin-{sha256(content).hexdigest()[:16]}")

    @torch.inference_mode()
    def propose(
        self, observation: Observation, *, seed: int | None = None, needs: Needs = NO_NEEDS
    ) -> Proposal:
        context = self._context(observation)
        condition = self._network.condition(context)
        rng = np.random.default_rng(seed)
        # The proposed chunk is sampled alone, so that asking for more samples cannot change it.
        estimates, attentions = self._sample(condition, rng, 1)
        samples = self._sample(condition, rng, needs.samples)[0][-1] if needs.samples else None
        wanted = needs.signals
        return Proposal(
            actions=self._to_targets(estimates[-1][0], observation.state),
            context=context[0].numpy(),
            attention=torch.cat(attentions).mean(dim=(0, 1)).numpy() if "attention" in wanted else None,
            estimates=torch.cat(estimates).numpy() if "estimates" in wanted else None,
            samples=None if samples is None else self._to_targets(samples, observation.state),
        )

    @torch.inference_mode()
    def encode(self, observation: Observation) -> Floats:
        return self._context(observation)[0].numpy()

    def _context(self, observation: Observation) -> Tensor:
        inputs = (
            thumbnails(observation.images),
            tokenise(observation.instruction),
            proprioception(observation.state),
        )
        return self._network.context(*(torch.from_numpy(array)[None] for array in inputs))

    def _sample(
        self, condition: Condition, rng: np.random.Generator, count: int
    ) -> tuple[list[Tensor], list[Tensor]]:
        """Euler steps from noise: each one's clean estimate, (count, H, 8), and the third one's attention."""
        chunk = torch.from_numpy(rng.standard_normal((count, CHUNK_LENGTH, ACTION_DIM), dtype=np.float32))
        estimates, attentions = [], []
        for steps_left in range(DENOISING_STEPS, 0, -1):
            time = torch.full((count, 1, 1), steps_left / DENOISING_STEPS)
            clean, attention = self._network.denoise(condition, chunk, time)
            chunk = chunk.lerp(clean, 1 / steps_left)
            estimates.append(clean)
            attentions.append(attention)
        return estimates, attentions[_ATTENTION_STEP]

    def _to_targets(self, chunk: Tensor, state: Floats) -> Floats:
        targets: Floats = (chunk * self._network.action_scale).numpy() + np.append(state[:ARM_JOINTS], 0.5)
        targets[..., ARM_JOINTS] = targets[..., ARM_JOINTS].clip(0, 1)
        return targets


def save_policy(network: FlowNetwork, folder: Path) -> None:
    """In half precision, which halves what the package ships."""
    folder.mkdir(parents=True, exist_ok=True)
    weights = {name: tensor.cpu().half().contiguous() for name, tensor in network.state_dict().items()}
    (folder / _WEIGHTS_FILE).write_bytes(safetensors.torch.save(weights))
