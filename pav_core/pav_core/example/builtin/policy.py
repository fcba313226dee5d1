"""The built-in policy behind the Policy interface."""

from functools import lru_cache
from hashlib import sha256
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from pav_core.example.builtin import SHIPPED_POLICY
from pav_core.example.builtin.inputs import PIXELS, PROPRIOCEPTION, proprioception, thumbnails, tokenise
from pav_core.example.builtin.network import ACTION_DIM, CHUNK_LENGTH, CONTEXT_DIM, FlowNetwork
from pav_core.policies.base import Policy, PolicyInfo
from pav_core.records.arrays import Floats
from pav_core.records.errors import PavError
from pav_core.records.observation import CAMERAS, Observation
from pav_core.records.proposal import NO_NEEDS, Needs, Proposal
from pav_core.robot.franka import ARM_JOINTS
from pav_core.runtime.onnx_program import OnnxProgram

DENOISING_STEPS = 5
_ATTENTION_STEP = 2
_WEIGHTS_FILE = "policy-v1.safetensors"


class _Pass(nn.Module):
    """One way through the network, as a module that can be compiled."""

    def __init__(self, network: FlowNetwork) -> None:
        super().__init__()
        self.network = network


class _Prefix(_Pass):
    def forward(self, pictures: Tensor, prompt: Tensor, state: Tensor) -> Tensor:
        return self.network.context(pictures, prompt, state)


class _Sampler(_Pass):
    def forward(self, context: Tensor, chunk: Tensor) -> tuple[Tensor, Tensor]:
        """Euler steps from noise: each one's clean estimate, (5, N, H, 8), and the third one's attention."""
        condition = self.network.condition(context)
        estimates, attentions = [], []
        for steps_left in range(DENOISING_STEPS, 0, -1):
            time = torch.full((len(chunk), 1, 1), steps_left / DENOISING_STEPS)
            clean, attention = self.network.denoise(condition, chunk, time)
            chunk = chunk + (clean - chunk) / steps_left
            estimates.append(clean)
            attentions.append(attention)
        return torch.stack(estimates), torch.cat(attentions[_ATTENTION_STEP]).mean(dim=(0, 1))


class BuiltinPolicy(Policy):
    def __init__(self, network: FlowNetwork, fingerprint: str) -> None:
        self._network = network.eval()
        examples = (
            torch.zeros(1, len(CAMERAS), PIXELS, PIXELS, 3, dtype=torch.uint8),
            torch.from_numpy(tokenise("example"))[None],
            torch.zeros(1, PROPRIOCEPTION),
        )
        self._prefix = OnnxProgram(_Prefix(network), examples)
        self._samplers: dict[int, OnnxProgram] = {}
        self._sampler(1)  # Now, so that no query waits for it.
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
            return _compiled(path.read_bytes())
        except (OSError, SafetensorError, RuntimeError) as error:
            raise PavError(
                f"Cannot load the policy {path}: {error!s:.120}",
                "Name the policy folder that `pav rebuild` wrote",
            ) from None

    def propose(
        self, observation: Observation, *, seed: int | None = None, needs: Needs = NO_NEEDS
    ) -> Proposal:
        context = self.encode(observation)
        rng = np.random.default_rng(seed)
        # The proposed chunk is sampled alone, so that asking for more samples cannot change it.
        estimates, attention = self._sample(context, rng, 1)
        samples = self._sample(context, rng, needs.samples)[0][-1] if needs.samples else None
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
        context: Floats = self._prefix([array[None] for array in inputs])[0][0]
        return context

    def _sample(self, context: Floats, rng: np.random.Generator, count: int) -> list[Floats]:
        noise = rng.standard_normal((count, CHUNK_LENGTH, ACTION_DIM), dtype=np.float32)
        return self._sampler(count)([context[None], noise])

    def _sampler(self, count: int) -> OnnxProgram:
        if count not in self._samplers:
            examples = torch.zeros(1, CONTEXT_DIM), torch.zeros(count, CHUNK_LENGTH, ACTION_DIM)
            self._samplers[count] = OnnxProgram(_Sampler(self._network), examples)
        return self._samplers[count]

    def _to_targets(self, chunk: Floats, state: Floats) -> Floats:
        targets: Floats = chunk * self._network.action_scale.numpy() + np.append(state[:ARM_JOINTS], 0.5)
        targets[..., ARM_JOINTS] = targets[..., ARM_JOINTS].clip(0, 1)
        return targets


@lru_cache(maxsize=1)
def _compiled(weights: bytes) -> BuiltinPolicy:
    """Compiling takes seconds, and a policy holds no state, so one serves the whole process."""
    network = FlowNetwork()
    network.load_state_dict(safetensors.torch.load(weights))
    return BuiltinPolicy(network, f"builtin-{sha256(weights).hexdigest()[:16]}")


def save_policy(network: FlowNetwork, folder: Path) -> None:
    """In half precision, which halves what the package ships."""
    folder.mkdir(parents=True, exist_ok=True)
    weights = {name: tensor.cpu().half().contiguous() for name, tensor in network.state_dict().items()}
    (folder / _WEIGHTS_FILE).write_bytes(safetensors.torch.save(weights))
