"""Flow matching on the demonstrations. The network predicts the clean chunk, not the velocity."""

from collections.abc import Callable

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn.functional import smooth_l1_loss
from tqdm import trange

from pav_core.arm.robot.franka import ARM_JOINTS
from pav_core.plugins.franka.builtin import SHIPPED_POLICY
from pav_core.plugins.franka.builtin.demonstrations import Frames
from pav_core.plugins.franka.builtin.network import Condition, FlowNetwork

_BATCH = 128
_DENOISED = 48
"""Of a batch. The action expert is the costly part, and learns sooner than the rest."""
_LEARNING_RATE = 3e-3
_LANDMARK_UNIT = 0.1
"""m."""


def train_policy(frames: Frames, steps: int, device: str = "cpu", seed: int = 0) -> FlowNetwork:
    torch.manual_seed(seed)
    thumbnails, prompts, states, landmarks, plans = (torch.from_numpy(array).to(device) for array in frames)
    offsets = _offsets(plans, states)
    network = FlowNetwork().to(device)
    network.state_mean.copy_(states.mean(dim=0))
    network.state_scale.copy_(states.std(dim=0).clamp(min=0.1))
    # One scale for all joints of a step: a joint that hardly moves must not count for more than the others.
    network.action_scale[:, :ARM_JOINTS] = (
        offsets[..., :ARM_JOINTS].square().mean(dim=(0, 1, 3)).sqrt()[:, None]
    )

    def contexts(batch: Tensor) -> Tensor:
        return network.context(thumbnails[batch], prompts[batch], states[batch])

    return _fit(network, contexts, offsets, landmarks, steps)


def shipped_network() -> FlowNetwork:
    [weights] = SHIPPED_POLICY.glob("*.safetensors")
    network = FlowNetwork()
    network.load_state_dict(load_file(weights))
    return network


def fine_tune(
    network: FlowNetwork, frames: Frames, steps: int, device: str = "cpu", seed: int = 0
) -> FlowNetwork:
    """Teach `network` other plans. Its prefix stays as it is, so each frame is encoded only once."""
    torch.manual_seed(seed)
    thumbnails, prompts, states, landmarks, plans = (torch.from_numpy(array).to(device) for array in frames)
    network.to(device)
    with torch.no_grad():
        batches = zip(*(part.split(_BATCH) for part in (thumbnails, prompts, states)), strict=True)
        contexts = torch.cat([network.context(*batch) for batch in batches])
    return _fit(network, lambda batch: contexts[batch], _offsets(plans, states), landmarks, steps)


def _offsets(plans: Tensor, states: Tensor) -> Tensor:
    """From the joints and a half-open hand."""
    origin = states[:, : ARM_JOINTS + 1].clone()
    origin[:, ARM_JOINTS] = 0.5
    return plans - origin[:, None, None]


def _fit(
    network: FlowNetwork, contexts: Callable[[Tensor], Tensor], offsets: Tensor, landmarks: Tensor, steps: int
) -> FlowNetwork:
    """`contexts` gives those of a batch of frame numbers."""
    chunks, device = offsets / network.action_scale, offsets.device
    optimiser = torch.optim.AdamW(network.parameters(), _LEARNING_RATE, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, _LEARNING_RATE, total_steps=steps, pct_start=0.1
    )
    progress = trange(steps, desc="policy", unit="step", mininterval=1)
    for step in progress:
        batch = torch.randint(len(chunks), (_BATCH,), device=device)
        clean = chunks[batch, step % chunks.shape[1]]
        context = contexts(batch)
        condition = network.condition(context)
        time, wanted = torch.rand(_DENOISED, 1, 1, device=device).sqrt(), clean[:_DENOISED]
        noisy = wanted.lerp(torch.randn_like(wanted), time)
        estimate, _ = network.denoise(Condition(*(part[:_DENOISED] for part in condition)), noisy, time)
        loss = (
            _distance(estimate, wanted)
            + _distance(condition.draft, clean)
            + _distance(network.landmarks(context), landmarks[batch] / _LANDMARK_UNIT)
        )
        optimiser.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimiser.step()
        schedule.step()
        if step % 100 == 0:
            progress.set_postfix(loss=f"{loss.item():.4f}", refresh=False)
    return network.cpu()


def _distance(estimate: Tensor, target: Tensor) -> Tensor:
    """Mostly absolute, so that the last millimetres still count beside the errors made from far away."""
    return smooth_l1_loss(estimate, target, beta=0.05)
