"""The episode loop: query, select, execute. It has no clock and does no I/O of its own.

A driver calls `tick` once a control period. When `needs_query` is true at the start of a tick, it takes an
observation, runs `query` (on another thread if it likes) and hands the result to `begin`. Ticks in between
bring the arm to rest and count as no step.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sized
from dataclasses import dataclass

import numpy as np

from pav_core.arrays import Floats
from pav_core.errors import PavError
from pav_core.execution.motion import Motion, Trajectory, without_backtrack
from pav_core.execution.observation import Observation
from pav_core.execution.prefix import Prefix
from pav_core.execution.robots import ARM_JOINTS
from pav_core.execution.safety import Safety
from pav_core.horizon.base import Selector
from pav_core.policies.base import Policy
from pav_core.rollouts.record import Decision, EpisodeInfo, ExecutedStep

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


class EpisodeLoop(ABC):
    """Querying, selecting and counting, which are the same whatever executes the actions."""

    _prefix: Sized | None
    """What is left to execute."""

    def __init__(self, info: EpisodeInfo, policy: Policy, selector: Selector) -> None:
        self.info = info
        self.step = 0
        self.queries = 0
        self._policy = policy
        self._selector = selector
        self._prefix = None
        self._query_step = 0
        selector.reset(np.random.default_rng([info.seed, 1]))

    @property
    def out_of_steps(self) -> bool:
        return self.step >= self.info.max_steps

    @property
    def needs_query(self) -> bool:
        return not self._prefix and not self.out_of_steps

    @property
    def at_boundary(self) -> bool:
        """Whether training wants to see the scene as it is now, before the next tick."""
        return not self._prefix or (self.step - self._query_step) % self.info.stride == 0

    def query(self, observation: Observation, clock: Callable[[], float]) -> Decision:
        """Ask the policy, check its chunk and choose a horizon. `clock` gives seconds, for the timings."""
        step, needs = self.step, self._selector.needs
        # Noise by step rather than by query: two selectors that query at the same step get the same.
        seed = int(np.random.SeedSequence([self.info.seed, 2, step]).generate_state(1)[0])
        asked = clock()
        proposal = self._policy.propose(observation, seed=seed, needs=needs)
        answered = clock()
        self._check_chunk(proposal.actions, observation.state)
        for signal in sorted(needs.signals):
            if (values := getattr(proposal, signal)) is None:
                raise PavError(
                    f"The policy's reply has no {signal}, which selector {self.info.selector} needs",
                    "Serve the policy with `pav serve`, or choose another selector",
                )
            if not np.isfinite(values).all():
                raise PavError(f"The policy's {signal} is not finite", "Check the policy's weights")
        choice = self._selector.select(proposal, observation.state)
        return Decision(
            step=step,
            state=observation.state,
            actions=proposal.actions,
            choice=choice,
            context=proposal.context,
            extra_calls=needs.samples,
            policy_seconds=answered - asked,
            selector_seconds=clock() - answered,
        )

    def begin(self, decision: Decision) -> None:
        """Execute the chosen prefix from the next tick on."""
        self._prefix = self._lay_out(decision, min(decision.choice.horizon, self.info.max_steps - self.step))
        self._query_step = self.step
        self.queries += 1

    @abstractmethod
    def _check_chunk(self, actions: Floats, state: Floats) -> None:
        """Raise UnsafeMotion for a chunk that must not be executed."""

    @abstractmethod
    def _lay_out(self, decision: Decision, steps: int) -> Sized:
        """The chunk's first `steps` actions, ready to execute."""


class Episode(EpisodeLoop):
    """The loop on a Franka arm: within its limits, and at rest whenever there is no action."""

    _prefix: Prefix | None

    def __init__(
        self, info: EpisodeInfo, policy: Policy, selector: Selector, safety: Safety, state: Floats
    ) -> None:
        """Start at rest at the measured `state`, (8,)."""
        super().__init__(info, policy, selector)
        self._safety = safety
        self._motion = self._motion_from(state)
        self._start = state[:ARM_JOINTS]
        self._gripper = float(state[ARM_JOINTS] > _CLOSED_AT_START)
        self._waited_ticks = 0

    def tick(self, state: Floats) -> Command:
        """The command for the period that starts now, given the measured `state`, (8,)."""
        self._safety.check_tracking(state[:ARM_JOINTS], self._motion.position)
        if not self._prefix:
            return self.hold()
        trajectory = self._motion.follow(self._prefix.targets)
        # Each joint is limited on its own, so the path can differ from the chunk that was checked.
        self._safety.limits.workspace.check(trajectory.positions, self._start)
        if (action := self._prefix.advance()) is None:
            return Command(trajectory, self._gripper, None)
        if not OPEN_BELOW <= action[ARM_JOINTS] <= CLOSE_ABOVE:
            self._gripper = float(action[ARM_JOINTS] > CLOSE_ABOVE)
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

    def _lay_out(self, decision: Decision, steps: int) -> Prefix:
        if self._safety.dry_run:
            self._motion = self._motion_from(decision.state)
        joints = without_backtrack(
            decision.actions[:, :ARM_JOINTS], decision.state[:ARM_JOINTS], self._motion.target
        )
        chunk = np.column_stack([self._safety.inside_limits(joints), decision.actions[:, ARM_JOINTS]])
        return Prefix(chunk[:steps], self._motion.target, self._safety.speed_scale)

    def _motion_from(self, state: Floats) -> Motion:
        safety = self._safety
        return Motion(safety.robot, state[:ARM_JOINTS], 1 / self.info.control_rate, safety.speed_scale)
