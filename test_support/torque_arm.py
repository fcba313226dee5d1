"""Random chunks through PAV's checks and pacing, on the simulated Franka under its drivers' gains."""

from typing import NamedTuple

import numpy as np

from pav_core.arm.actuator import ArmActuator
from pav_core.arm.motion.safety import Safety, SafetyLimits
from pav_core.arm.robot.franka import HOME
from pav_core.plugins.franka.simulator.franka import FrankaEnv
from pav_core.records.episode import CONTROL_RATE, STRIDE, Decision
from pav_core.records.errors import UnsafeMotion
from pav_core.records.proposal import Choice

KINDS = ("dash", "descent", "swing", "walk", "skim", "to a limit")
_LENGTH = 50
_SERVO_STEPS = 16
"""A tick. Each is one step of the physics, and is measured."""
_LOWEST_TABLE = 0.2
"""m. PAV's limit lies in the air above the simulated table, so that nothing stops a dip but PAV."""


class Measured(NamedTuple):
    speed: float
    """The highest share of a speed limit, the FR3's lower ones near the ends of its range included."""
    clearance: float
    """m: the least height of the fingertips above table_height."""
    room: float
    """rad: the least distance from a joint limit."""
    steps: int
    stop: str
    """Why PAV ended the motion, if it did."""


class TorqueArm:
    def __init__(self, robot):
        self.robot = robot
        self._env = FrankaEnv("press_button", robot)
        self._env.use_driver_gains()

    def run(self, chunk, start, table, horizon=_LENGTH, pause_at=-1):
        """Execute `chunk`, (H, 7), in prefixes of `horizon`. At tick `pause_at` the arm brakes and waits."""
        env, samples, step, tick, stop = self._env, [], 0, 0, ""
        env.reset(0)
        env.displace(start)
        safety = Safety(self.robot, SafetyLimits(workspace={"table_height": table}))
        actuator = ArmActuator(safety, env.state(), CONTROL_RATE, STRIDE)
        actions = np.pad(chunk, ((0, 0), (0, 1)))

        def rest(ticks):
            for _ in range(ticks):
                samples.extend(self._follow(actuator.hold().trajectory))

        try:
            while step < len(actions):
                # Like a policy's, the next chunk starts near the measured arm.
                if np.abs(actions[step, :-1] - env.joints()).max() > safety.limits.max_start_distance:
                    rest(4)
                end = min(actuator.safe_steps(actions[step:], env.state()), horizon)
                actuator.start(Decision(step, env.state(), actions[step:], Choice(end)), 0, end, (0, 0))
                while actuator.ticks_left:
                    rest(5 * (tick == pause_at))
                    command, executed = actuator.tick(step, env.state(), 0)
                    samples.extend(self._follow(command.trajectory))
                    step, tick = step + bool(executed), tick + 1
                rest(1)
        except UnsafeMotion as fault:
            stop = fault.cause
        rest(12)
        joints, velocities = np.swapaxes(samples, 0, 1)
        return Measured(
            speed=float((np.abs(velocities) / self._speed_limits(joints, velocities)).max()),
            clearance=float(self.robot.chain.position(joints)[:, 2].min() - table),
            room=float(np.minimum(joints - self.robot.lower, self.robot.upper - joints).min()),
            steps=step,
            stop=stop,
        )

    def run_random(self, seed):
        """The kind of chunk that `seed` draws, and what was measured."""
        rng, kind = np.random.default_rng(seed), KINDS[seed % len(KINDS)]
        chunk, start, table = self._draw(kind, rng)
        horizon, pause_at = rng.choice([5, 15, _LENGTH]), rng.integers(60)
        return kind, self.run(chunk, start, table, int(horizon), pause_at)

    def _draw(self, kind, rng):
        """A chunk that stays above the simulated table, with a limit just under its lowest point."""
        robot, steps = self.robot, np.arange(1, _LENGTH + 1)[:, None]
        while True:
            start = HOME + rng.uniform([-1, -0.3, -1, -0.3, -1.5, -0.5, -1.5], [1, 1.5, 1, 1.6, 1.5, 1.5, 1])
            stride = rng.uniform(-1, 1, 7) * rng.choice([0.03, 0.1, 0.2, 0.3]) * (rng.random(7) < 0.7)
            if kind == "swing":  # Around the arm's own frequency of 2 to 3 Hz, and slower.
                period = rng.uniform(4, 25)
                chunk = start + stride * period / (2 * np.pi) * np.sin(2 * np.pi * steps / period)
            elif kind == "walk":
                chunk = start + np.cumsum(stride * rng.uniform(-1, 1, (_LENGTH, 7)), axis=0)
            elif kind == "skim":
                poses = np.tile(robot.chain.pose(start), (_LENGTH, 1, 1))
                poses[:, :2, 3] += np.minimum(steps, rng.integers(3, 12)) * rng.uniform(-0.03, 0.03, 2)
                chunk = robot.chain.solve(poses, start)[0]
            else:
                if kind == "descent":
                    stride[1] = rng.uniform(0.02, 0.2)
                elif kind == "to a limit":
                    joint = rng.integers(7)
                    stride[joint] = rng.choice([-1, 1]) * rng.uniform(0.08, 0.25)
                    end = (robot.upper if stride[joint] > 0 else robot.lower)[joint]
                    start[joint] = end - stride[joint] * rng.integers(3, 8)
                chunk = start + np.minimum(steps, rng.integers(8, 16)) * stride
            chunk = np.clip(chunk, robot.lower, robot.upper)
            heights = robot.chain.position(np.vstack([start, chunk]))[:, 2]
            # Half of the limits graze the path. The others leave it its speed, or cut through it.
            table = heights.min() - rng.choice([0.0011, 0.003, 0.01, 0.03, 0.3, -0.03])
            is_inside = ((robot.lower + 0.05 < start) & (start < robot.upper - 0.05)).all()
            if is_inside and heights.min() > _LOWEST_TABLE and table < heights[0] - 0.001:
                return chunk, start, float(table)

    def _follow(self, trajectory):
        """The measured joints and velocities at each physics step of one tick."""
        period, (position, *_), (velocity, *_), (acceleration, after, *_) = trajectory
        jerk, t = (
            (after - acceleration) / period,
            np.arange(1, _SERVO_STEPS + 1)[:, None] * period / _SERVO_STEPS,
        )
        positions = position + t * (velocity + t * (acceleration / 2 + t * jerk / 6))
        for reference in zip(positions, velocity + t * (acceleration + t * jerk / 2), strict=True):
            self._env.drive(*reference, period / _SERVO_STEPS)
            yield self._env.joints(), self._env.joint_velocities()

    def _speed_limits(self, joints, velocities):
        if not (taper := self.robot.taper):
            return self.robot.velocity
        distance = np.where(velocities > 0, taper.ends[1] - joints, joints - taper.ends[0])
        return np.clip(
            np.sqrt(taper.gain * np.maximum(distance, 0)) - taper.offset, 1e-3, self.robot.velocity
        )
