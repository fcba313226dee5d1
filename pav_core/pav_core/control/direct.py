"""The episode loop for actions that go out as the policy gave them: to a benchmark, or a user's own loop."""

from collections import deque

import numpy as np

from pav_core.control.loop import EpisodeLoop
from pav_core.control.selectors.base import Selector
from pav_core.policies.base import Policy
from pav_core.records.arrays import Floats
from pav_core.records.episode import Decision, EpisodeInfo, ExecutedStep
from pav_core.records.errors import UnsafeMotion
from pav_core.records.limits import MAX_CHUNK_LENGTH


class DirectEpisode(EpisodeLoop):
    _prefix: deque[Floats] | None

    def __init__(self, info: EpisodeInfo, policy: Policy, selector: Selector, action_size: int) -> None:
        super().__init__(info, policy, selector)
        self.action_size = action_size

    def take(self, state: Floats) -> ExecutedStep:
        """The prefix's next action, which from now on counts as executed from `state`."""
        assert self._prefix
        self.step += 1
        return ExecutedStep(self.step - 1, self._prefix.popleft(), state)

    def _check_chunk(self, actions: Floats, state: Floats) -> None:
        check_chunk(actions, self.action_size)

    def _lay_out(self, decision: Decision, steps: int) -> deque[Floats]:
        return deque(decision.actions[:steps])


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
