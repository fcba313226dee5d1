"""The whole chunk of any LeRobot policy, read from the queue that its `select_action` fills.

`select_action` is the one call that every type of policy answers in the same way: it keeps the history of
observations, plans when its queue is empty, and returns the queue's first action.
"""

from collections import deque
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from pav_core.records.errors import PavError

_QUEUE_NAMES = ("_queues", "_action_queue")


class PolicyQueue:
    """Raises the policy's `n_action_steps` to all that it plans, so that any prefix can be executed."""

    def __init__(self, policy: Any, postprocessor: Any) -> None:
        self._policy = policy
        config = policy.config
        if getattr(config, "temporal_ensemble_coeff", None) is not None:
            raise PavError(
                "The policy uses temporal ensembling, which leaves no horizon to choose",
                "Set temporal_ensemble_coeff to null, with --policy.temporal_ensemble_coeff=null for "
                "lerobot-rollout or else in the checkpoint's config.json",
            )
        policy.reset()
        # Where `n_action_steps` cannot be set, the policy's memory assumes that each chunk is executed whole.
        if not self._queues() or isinstance(getattr(type(config), "n_action_steps", None), property):
            raise PavError(
                f"A policy of type {config.type} gives no chunk of actions that can be cut short",
                "Use a chunking policy, such as ACT, Diffusion, SmolVLA or pi0.5",
            )
        self.own_horizon = self._capacity()
        """The number of actions that LeRobot's own loop executes of each chunk."""
        # G0.5's postprocessor counts the steps of a chunk, to pick each step's statistics.
        self._counting_steps = [step for step in postprocessor.steps if hasattr(step, "n_action_steps")]
        if planned := _planned_steps(config):
            for part in (config, *self._counting_steps):
                part.n_action_steps = planned
            policy.reset()
        self.chunk_length = self._capacity()

    def drop(self) -> None:
        """Make the next `select_action` plan. Unlike `drop_queued_actions`, it never clears the history."""
        for queue in self._queues():
            queue.clear()
        for step in self._counting_steps:
            step.reset()

    def chunk(self, first: Tensor) -> Tensor:
        """(1, H, A), normalised, just after the `select_action` that planned it and returned `first`."""
        return torch.stack(
            [action.reshape(first.shape) for queue in ([first], *self._queues()) for action in queue], 1
        )

    def plan(self, batch: dict[str, Any]) -> Tensor:
        """(1, H, A), normalised."""
        self.drop()
        output = self._policy.select_action(dict(batch))
        return self.chunk(output["action"] if isinstance(output, Mapping) else output)

    def remember(self, batch: dict[str, Any]) -> None:
        """Add an observation to the policy's history. A placeholder in the queue keeps it from planning."""
        for queue in self._queues():
            queue.append(torch.zeros(1, *self._policy.config.action_feature.shape))
        self._policy.select_action(dict(batch))

    def _queues(self) -> list[deque[Tensor]]:
        """`reset` replaces them, so they are looked up each time."""
        names = getattr(self._policy, "_action_queue_attrs", _QUEUE_NAMES)
        found = [getattr(self._policy, name, None) for name in names]
        queues = [one.get("action") if isinstance(one, dict) else one for one in found]
        return [queue for queue in queues if isinstance(queue, deque)]

    def _capacity(self) -> int:
        return int(self._queues()[0].maxlen or self._policy.config.n_action_steps)


def _planned_steps(config: Any) -> int | None:
    """The largest `n_action_steps` that the policy allows; None for a type that has no such setting."""
    if not hasattr(config, "n_action_steps"):
        return None
    if hasattr(config, "drop_n_last_frames") and hasattr(config, "horizon"):
        return int(config.horizon - config.n_obs_steps + 1)  # Diffusion's plan starts in the past.
    names = ("inference_action_horizon", "action_horizon", "chunk_size")
    return next(filter(None, (getattr(config, name, None) for name in names)), None)
