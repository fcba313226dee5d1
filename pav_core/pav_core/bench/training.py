"""Training at the paper's size on one thread: speed, memory and scaling. Needs 2.1 GB of temporary space."""

import re
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from time import perf_counter

import numpy as np
import torch

from pav_core.bench.figure import Figure, interleaved_seconds
from pav_core.bench.synthetic import synthetic_episodes
from pav_core.records.devices import find_device
from pav_core.verifier.interface import TrainingRun
from pav_core.verifier.paper.losses import losses
from pav_core.verifier.paper.network import Verifier
from pav_core.verifier.paper.recipe import PaperModel
from pav_core.verifier.paper.rollout_set import RolloutSet
from pav_core.verifier.paper.settings import PaperSettings
from pav_core.verifier.paper.training import make_optimiser, torch_threads, train_epoch

_CONTEXT_DIM = 6176
_STEPS = 200


def measure(device: str = "cpu") -> list[Figure]:
    return [*epoch_speed(device), *scaling(device)]


def epoch_speed(
    device: str = "cpu", episodes: int = 32, context_dim: int = _CONTEXT_DIM, rounds: int = 5
) -> list[Figure]:
    """Against a loop that sends each episode of a batch through the network by itself."""
    place, settings = find_device(device), PaperSettings.model_validate({})
    rollouts = RolloutSet(synthetic_episodes(episodes, context_dim=context_dim, action_dim=7, steps=_STEPS))
    network = Verifier(context_dim, rollouts.action_dim, rollouts.stride).to(place)
    optimiser = make_optimiser(network, settings)
    groups = np.arange(episodes).reshape(-1, settings.batch_episodes)

    def batched() -> None:
        train_epoch(network, optimiser, (rollouts.batch(group).to(place) for group in groups), settings)

    def looped() -> float:
        for group in groups:
            each = [losses(network, rollouts.batch(one).to(place), settings) for one in group[:, None]]
            total = torch.stack([loss for terms in each for loss in terms.values()]).mean()
            optimiser.zero_grad()
            total.backward()  # type: ignore[no-untyped-call]
            optimiser.step()
        return total.item()  # This waits for a GPU.

    with torch_threads(1):
        fast, plain = interleaved_seconds([batched, looped], rounds)
    name = f"Epoch of {episodes} episodes"
    return [Figure(name, fast, "loop over episodes", plain, "s", "at least 3x as fast", plain >= 3 * fast)]


def scaling(device: str = "cpu", episodes: int = 2000, context_dim: int = _CONTEXT_DIM) -> list[Figure]:
    """From records to a saved verifier, with one epoch, in a new process so that the memory is its own."""
    few = episodes // 10
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        runs = pool.map(partial(_train, device, context_dim), [few // 4, few, episodes])
        _warm_up, (few_seconds, few_memory), (seconds, memory) = runs
    name, baseline = f"Training on {episodes} episodes", f"{few} episodes"
    return [
        Figure(name, seconds, baseline, few_seconds, "s", "at most 12x as long", seconds <= 12 * few_seconds),
        Figure(f"{name}, peak memory", memory, baseline, few_memory, "GB", "under 2 GB", memory < 2),
    ]


def _train(device: str, context_dim: int, episodes: int) -> tuple[float, float]:
    """Seconds, and this process's peak resident memory in GB."""
    started = perf_counter()
    records = synthetic_episodes(episodes, context_dim=context_dim, action_dim=7, steps=_STEPS)
    with tempfile.TemporaryDirectory() as out:
        run = TrainingRun(folder=Path(out), device=device)
        PaperModel.fit(records, PaperSettings.model_validate({"epochs": 1}), run).save(Path(out))
    (peak_kib,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return perf_counter() - started, int(peak_kib) * 1024 / 1e9
