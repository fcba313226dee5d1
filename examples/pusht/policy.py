"""A PushT policy: `--policy python:examples/pusht/policy.py:act`."""

from functools import cache
from pathlib import Path

import numpy as np

from examples.flow import FlowPolicy

WEIGHTS = Path(__file__).with_name("weights.safetensors")
GOAL, GOAL_ANGLE = np.array([256.0, 256.0]), np.pi / 4


def act(observation: np.ndarray, seed: int | None = None) -> np.ndarray:
    """The task's observation (7,) -> the pusher's next targets (32, 2), in pixels."""
    return act_with_context(observation, seed)["actions"]


def act_with_context(observation: np.ndarray, seed: int | None = None) -> dict[str, np.ndarray]:
    """The same actions, with the network's features of the observation (256,) as the context."""
    offsets, features = _network()(network_inputs(observation), seed)
    targets = observation[:2] + offsets @ block_axes(observation).T
    return {"actions": targets.clip(0, 512).astype(np.float32), "context": features}


def block_axes(observation: np.ndarray) -> np.ndarray:
    """(2, 2): `vector @ axes` is the vector in the block's frame."""
    cos, sin = np.cos(observation[4]), np.sin(observation[4])
    return np.array([[cos, -sin], [sin, cos]])


def network_inputs(observation: np.ndarray) -> np.ndarray:
    """(8,): the pusher, its last move and the goal's pose, all seen from the block."""
    pusher, block, angle, move = observation[:2], observation[2:4], observation[4], observation[5:]
    vectors = np.array([pusher - block, move, GOAL - block]) @ block_axes(observation)
    return np.append(vectors, [np.sin(GOAL_ANGLE - angle), np.cos(GOAL_ANGLE - angle)])


@cache
def _network() -> FlowPolicy:
    return FlowPolicy(WEIGHTS)
