"""Episodes of a toy world with known dynamics, at any size, for benchmarks and tests."""

from collections.abc import Iterator

import numpy as np

from pav_core.records.episode import Boundary, Decision, EpisodeInfo, EpisodeRecord
from pav_core.records.proposal import Choice

FINGERPRINT = "toy-world"
HAZARD = 0.5


def synthetic_episodes(
    count: int,
    *,
    context_dim: int = 16,
    action_dim: int = 8,
    chunk_length: int = 50,
    steps: int = 100,
    first_seed: int = 0,
) -> Iterator[EpisodeRecord]:
    """Random walks, cut at random horizons. The state follows the actions exactly, and the context is a
    fixed function of the state. An episode fails if the first joint is above `HAZARD` after any block.
    """
    stride = EpisodeInfo.stride
    camera = np.random.default_rng(0).normal(size=(action_dim, context_dim)).astype(np.float32) / action_dim
    for seed in range(first_seed, first_seed + count):
        rng = np.random.default_rng([seed, 1])
        info = EpisodeInfo(
            f"toy-{seed}", f"walk_{seed % 2}", "walk", "random", steps, seed, str(seed), FINGERPRINT
        )
        record = EpisodeRecord(info)
        states = {0: np.zeros(action_dim, np.float32)}
        while (step := max(states)) < steps:
            drift = np.linspace(0, rng.normal(size=action_dim), chunk_length + 1)[1:]
            chunk = (states[step] + drift + rng.normal(0, 0.02, drift.shape)).astype(np.float32)
            horizon = stride * int(rng.integers(1, chunk_length // stride + 1))
            record.decisions.append(Decision(step, states[step], chunk, Choice(horizon)))
            length = min(horizon, steps - step)
            states |= {step + done: chunk[done - 1] for done in (*range(stride, length, stride), length)}
        for step, state in states.items():
            record.boundaries[step] = Boundary(step, state, context=np.tanh(state @ camera))
        record.outcome = "failure" if max(state[0] for state in states.values()) > HAZARD else "success"
        yield record
