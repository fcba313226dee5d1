"""The episode loop on a benchmark, whose simulator takes the policy's actions as they are."""

from abc import ABC, abstractmethod
from collections import deque

import numpy as np

from pav_core.arrays import Floats, Image
from pav_core.errors import UnsafeMotion
from pav_core.execution.episode import EpisodeLoop
from pav_core.execution.safety import MAX_CHUNK_LENGTH
from pav_core.horizon.base import Selector
from pav_core.policies.base import Policy
from pav_core.rollouts.record import Decision, EpisodeInfo, ExecutedStep, Outcome


class NativeEnvironment(ABC):
    """One task of a benchmark. Its state and actions are in the benchmark's own units."""

    robot_name: str
    action_size: int
    control_rate: float
    """Hz."""
    max_steps: int

    @abstractmethod
    def instruction(self, seed: int) -> str:
        """For the scene that `reset(seed)` gives."""

    @abstractmethod
    def reset(self, seed: int) -> None: ...

    @abstractmethod
    def state(self) -> Floats: ...

    @abstractmethod
    def render(self) -> dict[str, Image]:
        """Under PAV's camera names; RGB (224, 224, 3)."""

    @abstractmethod
    def act(self, action: Floats) -> None:
        """Advance by one action, (action_size,)."""

    @abstractmethod
    def succeeded(self) -> bool: ...

    @abstractmethod
    def close(self) -> None: ...

    def verdict(self) -> tuple[Outcome, str] | None:
        return ("success", "the benchmark's goal is met") if self.succeeded() else None


class NativeEpisode(EpisodeLoop):
    _prefix: deque[Floats] | None

    def __init__(self, info: EpisodeInfo, policy: Policy, selector: Selector, env: NativeEnvironment) -> None:
        super().__init__(info, policy, selector)
        self._env = env

    def act(self) -> ExecutedStep | None:
        """Execute the next action. Without one nothing happens: a benchmark waits for the policy."""
        if not self._prefix:
            return None
        executed = ExecutedStep(self.step, self._prefix.popleft(), self._env.state())
        self._env.act(executed.target)
        self.step += 1
        return executed

    def _check_chunk(self, actions: Floats, state: Floats) -> None:
        size = self._env.action_size
        if actions.shape[1:] != (size,) or not 0 < len(actions) <= MAX_CHUNK_LENGTH:
            raise UnsafeMotion(
                f"The policy's chunk has shape {actions.shape}, not (1 to {MAX_CHUNK_LENGTH}, {size})",
                "Serve a policy that was trained for this benchmark",
            )
        if not np.isfinite(actions).all():
            step, column = np.argwhere(~np.isfinite(actions))[0]
            raise UnsafeMotion(
                f"The policy's chunk holds {actions[step, column]} at step {step}, column {column}",
                "Check the policy's weights and normalisation statistics",
            )

    def _lay_out(self, decision: Decision, steps: int) -> deque[Floats]:
        return deque(decision.actions[:steps])
