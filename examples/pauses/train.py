"""Remakes the two policies: `PYTHONPATH=.venv/metaworld python -m examples.pauses.train`.

The demonstrator is the scripted expert of Yu et al., "Meta-World" (2019), MIT licence, with a habit of people
who teleoperate: it stops before it reaches down, and again before it carries the object.
No observation shows how long it has waited.
"""

import itertools
import math
import warnings
from collections.abc import Iterator

import numpy as np
from metaworld.policies import ENV_POLICY_MAP

from examples.flow_training import chunks_of, train
from examples.metaworld.policy import network_inputs
from examples.metaworld.train import CHUNK, DEMONSTRATIONS, NOISE
from examples.pauses.policy import PausingPolicy
from examples.pauses.task import STEP_LIMIT, TASKS, CarryTask

MEDIAN_PAUSE, PAUSE_SPREAD = 20, 0.4
"""Steps, and the deviation of their logarithm: nine pauses in ten last between half and twice the median."""
SPEEDING_UP = 4
"""Steps from the end of a pause to full speed."""


def stops_reached(observation: np.ndarray) -> tuple[bool, bool]:
    """Whether the hand has come over the object, and whether it has lifted the object."""
    hand, thing = observation[:3], observation[4:7]
    return math.dist(hand[:2], thing[:2]) < 0.06, thing[2] > 0.06


def demonstrations(name: str) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The network's inputs (T, 19) and chunks (T, CHUNK, 4) of each episode that succeeds, from seed 0 on."""
    task, expert = CarryTask(name), ENV_POLICY_MAP[f"{name}-v3"]()
    for seed in range(5 * DEMONSTRATIONS):
        rng, (observation, _) = np.random.default_rng(seed), task.reset(seed=seed)
        inputs, actions, stops_made, resume_at = [], [], 0, -SPEEDING_UP
        for step in range(STEP_LIMIT):
            if step >= resume_at:  # In a pause the gripper stays as it was.
                wish = expert.get_action(observation).clip(-1, 1)
                if stops_made < 2 and stops_reached(observation)[stops_made]:
                    stops_made += 1
                    resume_at = step + round(MEDIAN_PAUSE * rng.lognormal(0, PAUSE_SPREAD))
            action = (wish + rng.normal(0, NOISE, 4)).clip(-1, 1)
            action[:3] *= np.clip((step - resume_at) / SPEEDING_UP, 0, 1)
            inputs.append(network_inputs(observation))
            actions.append(action.astype(np.float32))
            observation, _, success, _, _ = task.step(actions[-1])
            if success:
                yield np.array(inputs), chunks_of(np.array(actions), CHUNK)
                break


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Constant")  # The experts warn when they ask for more than full speed.
    for name in TASKS.values():
        inputs, chunks = zip(*itertools.islice(demonstrations(name), DEMONSTRATIONS), strict=True)
        out = PausingPolicy(name).weights
        train(np.vstack(inputs), np.vstack(chunks), out, width=128, blocks=2, updates=3000)
