"""Training at the paper's size on one thread: speed, memory and scaling. Needs 2.1 GB of temporary space."""

import copy
import re
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from time import perf_counter

import numpy as np

from pav_core.bench.figure import Figure, interleaved_seconds
from pav_core.bench.plain_verifier import PlainObjective
from pav_core.bench.synthetic import synthetic_episodes
from pav_core.records.devices import find_device
from pav_core.rollouts.rollout_set import RolloutSet
from pav_core.verifier.recipes.paper_objective import PaperObjective
from pav_core.verifier.recipes.registry import make_recipe
from pav_core.verifier.training import make_optimiser, torch_threads, train, train_epoch

_CONTEXT_DIM = 6176
_STEPS = 200


def measure(device: str = "cpu") -> list[Figure]:
    return [*epoch_speed(device), *scaling(device)]


def epoch_speed(
    device: str = "cpu", episodes: int = 32, context_dim: int = _CONTEXT_DIM, rounds: int = 5
) -> list[Figure]:
    """Both loops start from the same weights and see the same batches, so their losses must agree."""
    place, recipe = find_device(device), make_recipe("paper")
    settings = recipe.settings
    rollouts = RolloutSet(synthetic_episodes(episodes, context_dim=context_dim, action_dim=7, steps=_STEPS))
    network = recipe.build_network(context_dim, rollouts.action_dim, rollouts.stride).to(place)
    objectives = [kind(copy.deepcopy(network), settings) for kind in (PaperObjective, PlainObjective)]
    optimisers = {objective: make_optimiser(objective, settings) for objective in objectives}
    groups = np.arange(episodes).reshape(-1, settings.batch_episodes)

    def epoch(objective: PaperObjective) -> float:
        batches = (rollouts.batch(group).to(place) for group in groups)
        return sum(train_epoch(objective, optimisers[objective], batches, settings).values())

    with torch_threads(1):
        loss, plain_loss = map(epoch, objectives)
        fast, plain = interleaved_seconds([partial(epoch, objective) for objective in objectives], rounds)
    baseline, equal = "loop over episodes", abs(loss - plain_loss) < 1e-4
    return [
        Figure(
            f"Epoch of {episodes} episodes",
            fast,
            baseline,
            plain,
            "s",
            "at least 3x as fast",
            plain >= 3 * fast,
        ),
        Figure("Sum of that epoch's losses", loss, baseline, plain_loss, "", "equal to 1e-4", equal),
    ]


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
    rollouts = RolloutSet(synthetic_episodes(episodes, context_dim=context_dim, action_dim=7, steps=_STEPS))
    with tempfile.TemporaryDirectory() as out:
        train(rollouts, make_recipe("paper", {"epochs": 1}), Path(out), device=device)
    (peak_kib,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return perf_counter() - started, int(peak_kib) * 1024 / 1e9
