"""The executor's live driver on the simulated Franka, with the timing of ROS but on a made-up clock.

Trajectories pass through the stand-in controller, the arm has the drivers' gains, and pictures and joints are
as old as franka_sim's. There is no DDS and no real time, so the computer's load cannot change the result.
"""

from concurrent.futures import Future
from types import SimpleNamespace

import numpy as np

from pav_core.arm.live.driver import LiveDriver
from pav_core.arm.motion.safety import Safety
from pav_core.arm.motion.stream import Stamped
from pav_core.arm.robot.sensors import AgeLimits, Sensors
from pav_core.control.selectors.base import Selector
from pav_core.plugins.franka.simulator.franka import FrankaEnv
from pav_core.policies.base import Policy
from pav_core.records.episode import CONTROL_RATE, EpisodeInfo
from pav_ros.executor.outputs import trajectory_message
from pav_ros.stand_in.trajectory_controller import TrajectoryController

_TICK = round(1e9 / CONTROL_RATE)
_SERVO_PERIOD = _TICK // 4 + 1
_HAND_DELIVERY = 3_000_000
"""ns from the executor through the bridge to the hand."""


class MadeUpClock:
    """Times are in ns."""

    def __init__(self, task: str) -> None:
        self._env = FrankaEnv(task)
        self._env.use_driver_gains()

    def run(self, info: EpisodeInfo, policy: Policy, selector: Selector) -> str:
        """The episode's outcome."""
        env, self._now = self._env, 10**12
        env.reset(info.seed)
        self._controller = TrajectoryController(env.robot.joint_names, env.joints())
        self._sensors = Sensors(env.robot, AgeLimits(), refuse_frozen=False)
        self._see()
        self._measure()
        self._live = live = LiveDriver(
            info,
            policy,
            selector,
            Safety(env.robot),
            sensors=self._sensors,
            arm=self,
            report=lambda event: None,
            submit=_at_once,
            now=self._now,
        )
        # The simulator's clock and the executor's start at unrelated times.
        phase = int(np.random.default_rng([info.seed, 3]).integers(_TICK))
        while not (verdict := env.verdict()) and not live.is_over(self._now):
            tick = self._now
            live.tick(tick)
            for offset in sorted([phase, (phase + _TICK // 2) % _TICK]):
                self._pass_until(tick + offset)
                self._measure()
                if offset == phase:
                    self._see(is_used=live.asks_next)
            self._pass_until(tick + _TICK)
        return verdict[0] if verdict else "failure"

    def move(self, stamped: Stamped) -> None:
        env = self._env
        message = trajectory_message(stamped, env.robot.joint_names)
        self._controller.receive(message, self._now / 1e9, env.joints(), env.joint_velocities())

    def grip(self, closed: float) -> None:
        self._env.move_gripper(2 * self._env.robot.hand.position(closed))

    def _pass_until(self, end: int) -> None:
        while self._now < end:
            grip = self._live.next_grip(self._now)
            until = min(self._now + _SERVO_PERIOD, end, end if grip is None else grip + _HAND_DELIVERY)
            position, velocity, _ = self._controller.sample((self._now + until) / 2e9)
            self._env.drive(position, velocity, (until - self._now) / 1e9)
            self._now = until
            self._live.send_grips(until - _HAND_DELIVERY)

    def _measure(self) -> None:
        env, robot = self._env, self._env.robot
        positions = [*env.joints(), env.gripper_width() / 2]
        self._sensors.measure([*robot.joint_names, robot.hand.joint], positions, self._now, self._now)

    def _see(self, *, is_used: bool = True) -> None:
        """Only the pictures that the policy will get are rendered anew."""
        if is_used:
            self._frames = {
                name: SimpleNamespace(
                    data=pixels.tobytes(),
                    encoding="rgb8",
                    height=len(pixels),
                    width=pixels.shape[1],
                    step=pixels[0].size,
                )
                for name, pixels in self._env.render().items()
            }
        for name, frame in self._frames.items():
            self._sensors.see(name, frame, self._now, self._now)


def _at_once(call):
    future = Future()
    future.set_result(call())
    return future
