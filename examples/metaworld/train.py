"""Remakes the three policies: `PYTHONPATH=.venv/metaworld python -m examples.metaworld.train`.

The demonstrations are the scripted experts of Yu et al., "Meta-World" (2019), MIT licence, plus noise.
"""

import itertools
import warnings
from collections.abc import Iterator

import numpy as np
from metaworld.policies import ENV_POLICY_MAP

from examples.flow_training import chunks_of, train
from examples.metaworld.policy import TaskPolicy, network_inputs
from examples.metaworld.task import STEP_LIMIT, TASKS, MetaWorld

CHUNK = 32
DEMONSTRATIONS = 20
NOISE = 0.2


def demonstrations(name: str) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The network's inputs (T, 19) and chunks (T, CHUNK, 4) of each episode that succeeds, from seed 0 on."""
    task, expert = MetaWorld(name), ENV_POLICY_MAP[f"{name}-v3"]()
    for seed in itertools.count():
        observation, _ = task.reset(seed=seed)
        inputs, actions = [], []
        for noise in np.random.default_rng(seed).normal(0, NOISE, (STEP_LIMIT, 4)):
            inputs.append(network_inputs(observation))
            actions.append(
                (expert.get_action(observation).clip(-1, 1) + noise).clip(-1, 1).astype(np.float32)
            )
            observation, _, success, _, _ = task.step(actions[-1])
            if success:
                yield np.array(inputs), chunks_of(np.array(actions), CHUNK)
                break


if __name__ == "__main__":
    warnings.filterwarnings(
        "ignore", "Constant"
    )  # The experts warn whenever they ask for more than full speed.
    for name in TASKS.values():
        inputs, chunks = zip(*itertools.islice(demonstrations(name), DEMONSTRATIONS), strict=True)
        train(
            np.vstack(inputs), np.vstack(chunks), TaskPolicy(name).weights, width=128, blocks=2, updates=3000
        )
