"""Trains the network that `flow.FlowPolicy` runs."""

from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import save
from torch import nn
from tqdm import trange

BATCH = 128


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.inner = nn.Linear(width, width)
        self.outer = nn.Linear(width, width)

    def forward(self, hidden: torch.Tensor) -> torch.Tensor:
        normalised = nn.functional.rms_norm(hidden, hidden.shape[-1:], eps=1e-6)
        return hidden + self.outer(self.inner(normalised).relu())


class FlowNetwork(nn.Module):
    def __init__(self, inputs: int, outputs: int, width: int, blocks: int) -> None:
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU())
        self.condition = nn.Linear(width, width)
        self.time = nn.Linear(1, width)
        self.chunk = nn.Linear(outputs, width)
        self.blocks = nn.Sequential(*(Block(width) for _ in range(blocks)))
        self.head = nn.Linear(width, outputs)

    def forward(self, inputs: torch.Tensor, noisy: torch.Tensor, time: torch.Tensor) -> torch.Tensor:
        """The clean chunk (B, H * A) behind one that is noise at `time` (B, 1) = 0, and clean at 1."""
        condition = self.condition(self.encoder(inputs)) + self.time(time)
        return self.head(self.blocks(self.chunk(noisy) + condition))


def chunks_of(actions: np.ndarray, length: int) -> np.ndarray:
    """An episode's actions (T, A) -> the chunk at each step (T, length, A). The last action repeats."""
    steps = np.arange(len(actions))[:, None] + np.arange(length)
    return actions[np.minimum(steps, len(actions) - 1)]


def train(
    inputs: np.ndarray, chunks: np.ndarray, out: Path, *, width: int, blocks: int, updates: int
) -> None:
    """Fits chunks (N, H, A) to inputs (N, D), and writes the weights in half precision."""
    torch.manual_seed(0)
    torch.set_num_threads(1)
    # The floor keeps an input that never varies from being blown up.
    scales = {
        "input_mean": inputs.mean(0),
        "input_scale": inputs.std(0).clip(min=1e-2),
        "chunk_mean": chunks.mean(0),
        "chunk_scale": chunks.std(0).clip(min=1e-2),
    }
    all_inputs = torch.tensor((inputs - scales["input_mean"]) / scales["input_scale"]).float()
    all_chunks = torch.tensor((chunks - scales["chunk_mean"]) / scales["chunk_scale"]).float().flatten(1)

    network = FlowNetwork(all_inputs.shape[1], all_chunks.shape[1], width, blocks)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.01, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 2e-3, total_steps=updates, pct_start=0.05)
    for _ in trange(updates, disable=None):
        batch = torch.randint(len(all_inputs), (BATCH,))
        clean, time = all_chunks[batch], torch.rand(BATCH, 1)
        noisy = torch.lerp(torch.randn_like(clean), clean, time)
        loss = nn.functional.mse_loss(network(all_inputs[batch], noisy, time), clean)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()

    weights = {name: value.half().numpy() for name, value in network.state_dict().items()}
    out.write_bytes(save(weights | {name: value.astype(np.float32) for name, value in scales.items()}))
