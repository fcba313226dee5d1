"""Executes prefixes on an arm that takes joint targets. States and actions are J joints, then the gripper."""

from dataclasses import dataclass

import numpy as np

from pav_core.arm.motion.hand import CLOSE_ABOVE, OPEN_BELOW
from pav_core.arm.motion.prefix import Prefix, joined
from pav_core.arm.motion.safety import Safety
from pav_core.arm.motion.spline import Motion, Trajectory, without_backtrack
from pav_core.control.actuator import Actuator
from pav_core.policies.base import PolicyInfo
from pav_core.records.arrays import Floats
from pav_core.records.episode import Decision, ExecutedStep
from pav_core.records.errors import ErrorCode, PavError

_CLOSED_AT_START = 0.1
PLACE_TOLERANCE = 0.0045
"""m between the fingertips' reference and the place at which the chunk opens or closes the hand."""
_TURN_TOLERANCE = 0.05
"""rad, for a joint that turns the hand without moving that point."""


@dataclass(frozen=True)
class Command:
    trajectory: Trajectory
    gripper: float
    """0 open or 1 closed."""


def check_action_rate(policy: PolicyInfo, control_rate: float) -> None:
    """Refuse to play a policy's actions faster or slower than they were meant."""
    if policy.action_rate and not np.isclose(policy.action_rate, control_rate):
        raise PavError(
            f"The policy's profile has an action_rate of {policy.action_rate:g} Hz, "
            f"and control_rate is {control_rate:g} Hz",
            "Set both to the rate that the policy was trained at; speed_scale slows the arm",
            ErrorCode.INVALID_GOAL,
        )


class ArmActuator(Actuator[Command]):
    """Keeps the arm within its limits, and at rest whenever there is no action."""

    def __init__(self, safety: Safety, state: Floats, control_rate: float, stride: int) -> None:
        """Start at rest at the measured `state`. A chunk with under `stride` safe actions is refused."""
        self._safety = safety
        self._stride = stride
        self._period = 1 / control_rate
        self._prefix: Prefix | None = None
        self._motion = self._motion_from(state)
        self._start = state[:-1]
        self._gripper = float(state[-1] > _CLOSED_AT_START)
        self._gripped_at = -1
        self._waited_ticks = 0
        self._slowed_ticks = 0
        """Spent on the action that is under way."""

    @property
    def ticks_left(self) -> int:
        return len(self._prefix or ())

    @property
    def is_between_actions(self) -> bool:
        return self._slowed_ticks > 0

    def safe_steps(self, actions: Floats, state: Floats) -> int:
        return self._safety.check_chunk(actions, state, self._stride)

    def start(self, decision: Decision, first: int, end: int, lingering: tuple[int, int]) -> None:
        self._slowed_ticks = 0
        if self._safety.dry_run:
            self._motion = self._motion_from(decision.state)
        commanded = self._motion.target
        observed = self._safety.robot.nearest(decision.state[:-1], commanded)
        actions = self._safety.unwound(decision.actions, observed)
        if first:
            gap = np.abs(commanded - actions[first - 1, :-1]).max()
            if gap > self._safety.limits.max_start_distance:  # The policy has changed its mind: look again.
                return
            just_gripped = self._gripper if self._gripped_at >= decision.step else None
            actions = joined(actions, first, commanded, just_gripped)
            joints = actions[:, :-1]
        else:
            joints = without_backtrack(actions[:, :-1], observed, commanded)
        chunk = np.column_stack([self._safety.inside_limits(joints), actions[:, -1]])
        self._prefix = Prefix(
            chunk[: end - first],
            commanded,
            self._safety.speed_scale,
            self._motion.pace,
            lingering,
            lambda path: self._safety.least_seconds(path) / self._period,
        )

    def stop(self) -> None:
        self._prefix = None

    def tick(self, step: int, state: Floats, age: float) -> tuple[Command, ExecutedStep | None]:
        """No action is completed while the arm waits for a chunk, or is slowed and between two actions."""
        self._safety.check_tracking(state[:-1], self._motion.position(age))
        self._safety.check_measured_workspace(state[:-1], self._start)
        if not (prefix := self._prefix):
            return self.hold(), None
        # Where the hand is to act, the arm first comes to that very place.
        ticks, place = self._ticks_before_the_hand_acts(prefix), prefix.actions[0, :-1]
        sets_up = not (step or self._slowed_ticks)  # The first action only readies the hand.
        waits = ticks == 0 and not sets_up and not self._has_arrived(place)
        trajectory = self._motion.follow(prefix.targets[: ticks + 1] if ticks else place[None])
        # Each joint is limited on its own, so the path can differ from the chunk that was checked.
        self._safety.check_workspace(trajectory.positions, self._start)
        if waits or prefix.advance() is None:
            self._slowed_ticks += 1
            return Command(trajectory, self._gripper), None
        if ticks == 0:
            self._gripper, self._gripped_at = 1 - self._gripper, step
        target = np.append(self._safety.robot.nearest(self._motion.target, state[:-1]), self._gripper)
        executed = ExecutedStep(step, target, state, self._waited_ticks, self._slowed_ticks)
        self._waited_ticks = self._slowed_ticks = 0
        return Command(trajectory, self._gripper), executed

    def hold(self) -> Command:
        """A tick with no action. A driver that misses a tick calls this for it: the arm has braked."""
        self._waited_ticks += 1
        return Command(self._motion.brake(), self._gripper)

    def _ticks_before_the_hand_acts(self, prefix: Prefix) -> int:
        wishes = prefix.actions[:, -1]
        changes = wishes < OPEN_BELOW if self._gripper else wishes > CLOSE_ABOVE
        return prefix.ticks_before(int(changes.argmax())) if changes.any() else len(prefix)

    def _has_arrived(self, place: Floats) -> bool:
        now, before = self._motion.position(), self._motion.position(self._period)
        tips = self._safety.robot.chain.position(np.stack([now, before, place]))
        # The hand starts to act as the tick begins. Only a steady approach may still be further off then.
        allowed = PLACE_TOLERANCE * np.array([1, 1 if self._slowed_ticks else 2])
        is_near = (np.linalg.norm(tips[:2] - tips[2], axis=1) <= allowed).all()
        # Close to a limit, where an FR3 may hardly move, the reference stops a little short.
        return bool(self._motion.is_stuck or (is_near and np.abs(now - place).max() <= _TURN_TOLERANCE))

    def _motion_from(self, state: Floats) -> Motion:
        safety = self._safety
        return Motion(safety.robot, state[:-1], self._period, safety.speed_scale)
