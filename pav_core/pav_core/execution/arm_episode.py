"""The episode loop on an arm that takes joint targets."""

from dataclasses import dataclass

import numpy as np

from pav_core.execution.loop import EpisodeLoop
from pav_core.execution.prefetch import SYNCHRONOUS, Prefetch
from pav_core.horizon.base import Selector
from pav_core.motion.prefix import Prefix, joined
from pav_core.motion.safety import Safety
from pav_core.motion.spline import Motion, Trajectory, without_backtrack
from pav_core.policies.base import Policy
from pav_core.records.arrays import Floats
from pav_core.records.episode import Decision, EpisodeInfo, ExecutedStep
from pav_core.robot.franka import ARM_JOINTS

# The gap between the two keeps a command that wobbles around 0.5 from opening and closing the gripper.
CLOSE_ABOVE = 0.6
OPEN_BELOW = 0.4
_CLOSED_AT_START = 0.1


@dataclass(frozen=True)
class Command:
    trajectory: Trajectory
    gripper: float
    """0 open or 1 closed."""
    executed: ExecutedStep | None
    """None while the arm waits for a chunk, or is slowed and between two actions."""


class Episode(EpisodeLoop):
    """The loop on a Franka arm: within its limits, and at rest whenever there is no action."""

    _prefix: Prefix | None

    def __init__(
        self,
        info: EpisodeInfo,
        policy: Policy,
        selector: Selector,
        safety: Safety,
        state: Floats,
        prefetch: Prefetch = SYNCHRONOUS,
    ) -> None:
        """Start at rest at the measured `state`, (8,)."""
        super().__init__(info, policy, selector, SYNCHRONOUS if safety.dry_run else prefetch)
        self._safety = safety
        self._motion = self._motion_from(state)
        self._start = state[:ARM_JOINTS]
        self._gripper = float(state[ARM_JOINTS] > _CLOSED_AT_START)
        self._gripped_at = -1
        self._waited_ticks = 0

    def tick(self, state: Floats, age: float = 0.0) -> Command:
        """The command for the next period, given the `state`, (8,), measured `age` s before its start."""
        self._safety.check_tracking(state[:ARM_JOINTS], self._motion.position(age))
        if not self._prefix:
            return self.hold()
        trajectory = self._motion.follow(self._prefix.targets)
        # Each joint is limited on its own, so the path can differ from the chunk that was checked.
        self._safety.limits.workspace.check(trajectory.positions, self._start)
        if (action := self._prefix.advance()) is None:
            return Command(trajectory, self._gripper, None)
        if not OPEN_BELOW <= action[ARM_JOINTS] <= CLOSE_ABOVE:
            wish = float(action[ARM_JOINTS] > CLOSE_ABOVE)
            if wish != self._gripper:
                self._gripper, self._gripped_at = wish, self.step
        target = np.append(self._motion.target, self._gripper)
        executed = ExecutedStep(self.step, target, state, self._waited_ticks)
        self._waited_ticks = 0
        self.step += 1
        return Command(trajectory, self._gripper, executed)

    def hold(self) -> Command:
        """A tick with no action. A driver that misses a tick calls this for it: the arm has braked."""
        self._waited_ticks += 1
        return Command(self._motion.brake(), self._gripper, None)

    def _check_chunk(self, actions: Floats, state: Floats) -> None:
        self._safety.check_chunk(actions, state)

    def _lay_out(self, decision: Decision, steps: int) -> Prefix | None:
        if self._safety.dry_run:
            self._motion = self._motion_from(decision.state)
        actions, commanded = decision.actions, self._motion.target
        if passed := self.step - decision.step:
            gap = np.abs(commanded - actions[passed - 1, :ARM_JOINTS]).max()
            if gap > self._safety.limits.max_start_distance:  # The policy has changed its mind: look again.
                return None
            just_gripped = self._gripper if self._gripped_at >= decision.step else None
            actions = joined(actions, passed, commanded, just_gripped)
            joints = actions[:, :ARM_JOINTS]
        else:
            joints = without_backtrack(actions[:, :ARM_JOINTS], decision.state[:ARM_JOINTS], commanded)
        chunk = np.column_stack([self._safety.inside_limits(joints), actions[:, ARM_JOINTS]])
        return Prefix(chunk[: steps - passed], commanded, self._safety.speed_scale)

    def _motion_from(self, state: Floats) -> Motion:
        safety = self._safety
        return Motion(safety.robot, state[:ARM_JOINTS], 1 / self.info.control_rate, safety.speed_scale)
