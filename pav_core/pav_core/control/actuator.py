"""What executes a prefix for the episode loop, and the plain kind, which changes no action."""

from abc import ABC, abstractmethod
from collections import deque
from typing import Generic, TypeVar

import numpy as np

from pav_core.records.arrays import Floats
from pav_core.records.episode import Decision, ExecutedStep
from pav_core.records.errors import UnsafeMotion
from pav_core.records.limits import MAX_CHUNK_LENGTH

CommandT = TypeVar("CommandT")
"""What a driver sends to its robot in one control period."""


class Actuator(ABC, Generic[CommandT]):
    """Turns a prefix into one command for each tick. An action may take several ticks."""

    @property
    @abstractmethod
    def ticks_left(self) -> int:
        """Until the running prefix is used up; 0 without one."""

    @property
    def is_between_actions(self) -> bool:
        """Whether an action is partly executed."""
        return False

    @abstractmethod
    def safe_steps(self, actions: Floats, state: Floats) -> int:
        """How many of a chunk's first actions, from 1 to H, may be executed from the measured `state`.

        Raises `UnsafeMotion` if none may. It can be called on another thread than the other methods.
        """

    @abstractmethod
    def start(self, decision: Decision, first: int, end: int, lingering: tuple[int, int]) -> None:
        """Execute `decision.actions[first:end]`. With prefetch, the time for the earlier ones has passed.

        `lingering` is (n, t): the last n actions are to take at least t ticks.
        """

    @abstractmethod
    def stop(self) -> None:
        """Drop the rest of the prefix."""

    @abstractmethod
    def tick(self, step: int, state: Floats, age: float) -> tuple[CommandT, ExecutedStep | None]:
        """The next command, with the record of action number `step` if this command completes it."""


class ActionQueue(Actuator[Floats]):
    """Hands out one action a tick, as the policy gave it: to a benchmark, or to a user's own loop."""

    def __init__(self, action_size: int) -> None:
        self._action_size = action_size
        self._actions: deque[Floats] = deque()

    @property
    def ticks_left(self) -> int:
        return len(self._actions)

    def safe_steps(self, actions: Floats, state: Floats) -> int:
        check_chunk(actions, self._action_size)
        return len(actions)

    def start(self, decision: Decision, first: int, end: int, lingering: tuple[int, int]) -> None:
        self._actions = deque(decision.actions[first:end])

    def stop(self) -> None:
        self._actions.clear()

    def tick(self, step: int, state: Floats, age: float) -> tuple[Floats, ExecutedStep]:
        action = self._actions.popleft()
        return action, ExecutedStep(step, action, state)


def check_chunk(actions: Floats, action_size: int) -> None:
    if actions.shape[1:] != (action_size,) or not 0 < len(actions) <= MAX_CHUNK_LENGTH:
        raise UnsafeMotion(
            f"The policy's chunk has shape {actions.shape}, not (1 to {MAX_CHUNK_LENGTH}, {action_size})",
            "Use a policy that was made for this task, with one action in each row",
        )
    if not np.isfinite(actions).all():
        step, column = np.argwhere(~np.isfinite(actions))[0]
        raise UnsafeMotion(
            f"The policy's chunk holds {actions[step, column]} at step {step}, column {column}",
            "Check the policy's weights and normalisation statistics",
        )
