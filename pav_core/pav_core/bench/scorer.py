"""One decision at the paper's size, on one thread."""

from collections.abc import Callable

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from pav_core.bench.figure import Figure, interleaved_seconds
from pav_core.records.arrays import Floats
from pav_core.records.devices import find_device
from pav_core.verifier.paper.network import Verifier
from pav_core.verifier.paper.scorer import Scorer
from pav_core.verifier.paper.training import torch_threads

_BLOCKS = 10


def measure(device: str = "cpu", rounds: int = 100) -> list[Figure]:
    place = find_device(device)
    network = Verifier().to(place).eval().requires_grad_(False)
    rng = np.random.default_rng(0)
    context = rng.standard_normal(network.context_dim, np.float32)
    chunk = rng.standard_normal((_BLOCKS * network.stride, network.action_dim), np.float32)
    scorer = Scorer(network, device=device)

    def eager() -> Floats:
        q: Floats = (
            network(torch.from_numpy(context).to(place), torch.from_numpy(chunk).to(place)).cpu().numpy()
        )
        return q

    jobs: list[Callable[[], object]] = [lambda: scorer(context, chunk), eager]
    if place.type == "cpu":
        jobs.append(_bare_products(network))
    with threadpool_limits(1), torch_threads(1), torch.inference_mode():
        fast, plain, *floor = (1000 * seconds for seconds in interleaved_seconds(jobs, rounds, repeats=10))
    name = f"Scorer on {device}"
    if not floor:
        return [Figure(name, fast, "eager torch", plain, "ms", "under 0.5 ms", fast < 0.5)]
    return [
        Figure(name, fast, "eager torch", plain, "ms", "at least 2x as fast", plain >= 2 * fast),
        Figure(
            name, fast, "bare matrix-vector products", floor[0], "ms", "within 1.3x", fast <= 1.3 * floor[0]
        ),
    ]


def _bare_products(network: Verifier) -> Callable[[], object]:
    """Each weight matrix times a vector, as often as a decision needs it, and nothing else."""
    predictor = network.predictor
    each_block = [predictor.action_encoder, predictor.transition, predictor.update, network.local_verifier]
    modules = [predictor.projector, *each_block * _BLOCKS]
    matrices = [weight.numpy() for module in modules for weight in module.parameters() if weight.ndim == 2]
    products = [(matrix, np.ones(matrix.shape[1], np.float32)) for matrix in matrices]
    return lambda: [matrix @ vector for matrix, vector in products]
