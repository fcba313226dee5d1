"""Whether a goal may start, and whether it may go on. Times are in ns."""

from collections.abc import Callable, Sequence

from pav_core.arm.live.peers import Bridge, Operator
from pav_core.arm.motion.safety import Safety
from pav_core.arm.motion.stream import Stamped
from pav_core.arm.robot.evidence import Response
from pav_core.arm.robot.sensors import Sensors
from pav_core.records.episode import DRY_RUN, LABELLED, Outcome
from pav_core.records.errors import ErrorCode, PavError, UnsafeMotion

_LONGEST_STOP = 10**9
"""A last trajectory that seems to end later than this was stamped before the clock was set back."""

_AFTER_A_PAUSE = 150_000_000
"""The joint states may come through another node, and so resume a little after the driver's own state."""


class Supervisor:
    """Watches over one goal. The goal's commands do not pass through it."""

    def __init__(
        self,
        safety: Safety,
        sensors: Sensors,
        last_sent: Callable[[], Stamped | None],
        *,
        bridge: Bridge,
        operator: Operator,
        check_master: Callable[[], None],
        now: int,
        on_system_clock: bool = True,
    ) -> None:
        """`last_sent` gives the arm's newest trajectory, which at first is the last goal's.

        A simulated clock is shared by all nodes, so only the system's is compared with the driver's.
        """
        self._last_sent, self._known = last_sent, last_sent()
        self._clock, time = sensors.clock, sensors.clock.time(now)
        self.since = self._clock.when(
            min(max(time, self._known.end if self._known else 0), time + _LONGEST_STOP), now
        )
        """Readings from before this time may show the arm still moving, or the last scene."""
        self._safety = safety
        self._sensors = sensors
        self._bridge = bridge
        self._operator = operator
        self._check_master = check_master
        self._response = Response(safety.limits.max_unanswered_motion)
        self._time = time
        self._on_system_clock = on_system_clock
        self._clocks_agreed_at = now
        self._paused_until = 0

    def check_start(self, now: int, cameras: Sequence[str]) -> None:
        if now == 0:
            raise PavError(
                "use_sim_time is set and no /clock has come",
                "Start the simulator, or unset it",
                ErrorCode.CLOCK_FAULT,
            )
        for fault in self._sensors.faults(now, cameras, allow_pause=False):
            raise fault
        joints = self._sensors.state(now)[:-1]
        if not self._safety.dry_run:
            self._check_master()
            self._bridge.check_ready()
            self._clock.check(now, self._sensors.limits.max_joint_age)
            self._bridge.confirm(joints, self._safety.robot.joint_names)
            self._compare_clocks(now, patience=-1)
        if not self._sensors.all_since(self.since, cameras):
            raise PavError(
                "No new readings have come since the goal",
                "Check the drivers and the clock",
                ErrorCode.CLOCK_FAULT,
            )

    def check(self, now: int) -> None:
        """Call before each poll and tick of the running goal."""
        if (sent := self._last_sent()) and sent is not self._known:
            self._response.command(sent.trajectory.positions[-1], self._time)
        self._known, self._time = sent, self._clock.time(now)
        self._operator.check()
        if self._safety.dry_run:
            return
        self._check_master()
        self._bridge.check()
        self._clock.check(now, self._sensors.limits.max_pause)
        joints = self._sensors.state(now)[:-1]
        self._compare_clocks(now, self._sensors.limits.max_pause)
        measured_at = self._clock.time(self._sensors.arm_stamp)
        if self._bridge.is_overdue:  # A driver's last angles may be repeated under new stamps meanwhile.
            self._paused_until = now + _AFTER_A_PAUSE
            self._response = Response(self._safety.limits.max_unanswered_motion)
        elif asked := self._response.unanswered(joints, measured_at):
            raise UnsafeMotion(
                f"A motion of {asked:.3f} rad was commanded and none was measured",
                "Clear the robot's stop (on a Franka, with /pav/recover); otherwise check that the "
                "controller is active, that the joint states come from its driver, and the computer's load",
                ErrorCode.ARM_NOT_FOLLOWING,
            )

    def must_wait(self, now: int, cameras: Sequence[str] = ()) -> bool:
        """Whether something is overdue. Braking costs little, so it comes well before the abort."""
        is_unwatched = not self._safety.dry_run and (
            self._bridge.is_overdue
            or now < self._paused_until
            or now - self._clocks_agreed_at > self._sensors.limits.max_joint_age * 1e9
        )
        return is_unwatched or self._operator.is_overdue or self._sensors.is_overdue(now, cameras)

    def settle(self, outcome: Outcome, reason: str, steps: int) -> tuple[Outcome, str]:
        """What to record of an episode that ends so. Nothing may be learned from one that never moved."""
        if outcome != "aborted" and not steps:
            outcome, reason = "aborted", f"ended before the first step: {reason}"
        if self._safety.dry_run:
            return "unlabelled" if outcome in LABELLED else outcome, DRY_RUN + reason
        return outcome, reason

    def _compare_clocks(self, now: int, patience: float) -> None:
        """Raise once no joint state has been timely for `patience` s. A single late one shows only load."""
        delay, limit = self._sensors.arm_delay, self._safety.limits.max_clock_offset
        if not self._on_system_clock or -limit / 2 <= delay <= limit:
            self._clocks_agreed_at = now
        elif now - self._clocks_agreed_at > patience * 1e9:
            raise PavError(
                f"The joint states are stamped {abs(delay) * 1e3:.0f} ms "
                f"{'behind' if delay > 0 else 'ahead of'} this computer's clock, so the arm would jerk",
                "Run the driver on this computer, or synchronise the two with chrony over a cable",
                ErrorCode.CLOCK_FAULT,
            )
