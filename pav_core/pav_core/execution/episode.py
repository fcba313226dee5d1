"""The episode loop: query, select, execute. It has no clock and does no I/O of its own.

A driver calls `tick` once a control period. When `wants_query` is true at the start of a tick and none is
under way, it takes an observation and runs `query` (on another thread if it likes). It hands the result to
`begin` once `needs_query` is true. Ticks with no action left bring the arm to rest and count as no step.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sized
from dataclasses import dataclass

import numpy as np

from pav_core.arrays import Floats
from pav_core.errors import PavError
from pav_core.execution.motion import Motion, Trajectory, without_backtrack
from pav_core.execution.observation import Observation
from pav_core.execution.prefetch import SYNCHRONOUS, Prefetch, joined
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

    def __init__(
        self, info: EpisodeInfo, policy: Policy, selector: Selector, prefetch: Prefetch = SYNCHRONOUS
    ) -> None:
        self.info = info
        self.step = 0
        self.queries = 0
        self._policy = policy
        self._selector = selector
        self._prefetch = prefetch
        self._early_ticks = 0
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
    def wants_query(self) -> bool:
        """As `needs_query`, and with prefetch some ticks before."""
        if not self._prefix:
            return self.needs_query
        return len(self._prefix) <= self._early_ticks and self.step > self._query_step

    @property
    def at_boundary(self) -> bool:
        """Whether training wants to see the scene as it is now, before the next tick."""
        return not self._prefix or (self.step - self._query_step) % self.info.stride == 0

    def query(
        self, observation: Observation, clock: Callable[[], float], step: int | None = None
    ) -> Decision:
        """Ask the policy, check its chunk and choose a horizon. `clock` gives seconds, for the timings.

        `step` is that of the observation, for a query during which the episode goes on.
        """
        step, needs = self.step if step is None else step, self._selector.needs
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
        """Execute the chosen prefix from the next tick on, less the actions whose time has passed."""
        passed, left = self.step - decision.step, self.info.max_steps - decision.step
        early = self._prefetch.ticks_after(decision.choice, self.info.control_rate)
        # A prefix that the next query is to overlap must last as long as that query.
        end = min(max(decision.choice.horizon, passed + early), len(decision.actions), left)
        self._prefix = self._lay_out(decision, end) if end > passed else None
        self._early_ticks = early if end < left else 0
        self._query_step = decision.step
        self.queries += 1

    @abstractmethod
    def _check_chunk(self, actions: Floats, state: Floats) -> None:
        """Raise UnsafeMotion for a chunk that must not be executed."""

    @abstractmethod
    def _lay_out(self, decision: Decision, steps: int) -> Sized | None:
        """The chunk's first `steps` actions, less those whose time has passed, ready to execute."""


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
