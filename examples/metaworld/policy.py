"""One small policy for each Meta-World task: `--policy python:examples/metaworld/policy.py:pick_place`.

`pick_place.with_context` gives the same actions with a context.
"""

from functools import cached_property
from pathlib import Path

import numpy as np

from examples.flow import FlowPolicy


class TaskPolicy:
    def __init__(self, task: str) -> None:
        self.weights = Path(__file__).with_name(f"{task}.safetensors")

    def __call__(self, observation: np.ndarray, seed: int | None = None) -> np.ndarray:
        """Meta-World's observation (39,) -> its next actions (32, 4)."""
        return self.with_context(observation, seed)["actions"]

    def with_context(self, observation: np.ndarray, seed: int | None = None) -> dict[str, np.ndarray]:
        """The same actions, with the network's features of the observation (128,) as the context."""
        actions, features = self._network(network_inputs(observation), seed)
        return {"actions": actions.clip(-1, 1), "context": features}

    @cached_property
    def _network(self) -> FlowPolicy:
        return FlowPolicy(self.weights)


def network_inputs(observation: np.ndarray) -> np.ndarray:
    """(19,): the hand, its opening, the object, the goal, their offsets and the hand's last move."""
    hand, thing, goal = observation[:3], observation[4:7], observation[36:]
    return np.concatenate([observation[:7], goal, thing - hand, goal - thing, hand - observation[18:21]])


pick_place = TaskPolicy("pick-place")
peg_insert_side = TaskPolicy("peg-insert-side")
shelf_place = TaskPolicy("shelf-place")
