"""A controller, sensors and a slow policy on a made-up clock, for the live loop. Times are in ns."""

from concurrent.futures import Future
from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from pav_core.arm.live.driver import LiveDriver
from pav_core.arm.motion.safety import Safety
from pav_core.arm.robot.franka import HOME, PANDA
from pav_core.arm.robot.sensors import AgeLimits, Sensors
from pav_core.control.prefetch import SYNCHRONOUS
from pav_core.control.selectors.base import Selector
from pav_core.policies.base import Policy, PolicyInfo
from pav_core.records.episode import EpisodeInfo
from pav_core.records.errors import PavError
from pav_core.records.observation import CAMERAS
from pav_core.records.proposal import NO_NEEDS, Choice, Proposal

TICK = round(1e9 / 15)
FRAME = SimpleNamespace(data=bytes(3 * 8 * 8), encoding="rgb8", width=8, height=8, step=24)
INFO = EpisodeInfo("e", "place_cube", "go", "fixed", 200, 0, "0", "")


def rising(state, step=0.01, length=50):
    """Joint 1 rises from the observed position."""
    chunk = np.tile(state, (length, 1))
    chunk[:, 0] += step * np.arange(length)
    return chunk


class Scripted(Policy):
    info = PolicyInfo("scripted", "")

    def __init__(self, script=rising):
        self.script = script

    def propose(self, observation, *, seed=None, needs=NO_NEEDS):
        return Proposal(self.script(observation.state))

    def encode(self, observation):
        return observation.state


class Horizon(Selector):
    def __init__(self, horizon):
        self.horizon = horizon

    def select(self, proposal, state):
        return Choice(min(self.horizon, len(proposal.actions)))


class IdealEnv:
    """For lock-step: an arm that is exactly where it is told to be."""

    robot, joints = PANDA, HOME

    def reset(self, seed): ...

    def verdict(self): ...

    def state(self):
        return np.append(self.joints, 0)

    def render(self):
        return dict.fromkeys(CAMERAS)

    def follow(self, trajectory, gripper):
        self.joints = trajectory.positions[1]


class World:
    def __init__(self, robot=PANDA, start=HOME, lag=0, delays=(0.01,)):
        """The arm trails its reference by `lag` ticks. Replies take `delays` (s), the last one for ever."""
        self.now = 1000 * 10**9
        self.robot, self.start, self.lag, self.delays = robot, start, lag, list(delays)
        self.sensors = Sensors(robot, AgeLimits())
        self.cameras, self.live = list(CAMERAS), None
        self.finger, self.hand_obeys = robot.hand.open, True
        self.sent, self.grips, self.events, self._replies = [], [], [], []
        self.sense()

    def move(self, stamped):
        self.sent.append((self.now, stamped))

    def grip(self, closed):
        self.grips.append(closed)
        if self.hand_obeys:
            self.finger = self.robot.hand.position(closed)

    def reference(self, time):
        """The controller's position, linear between the knots."""
        stamped = next((stamped for sent, stamped in reversed(self.sent) if sent <= time), None)
        if stamped is None:
            return self.start
        positions = stamped.trajectory.positions
        knot = (time - stamped.start) / 1e9 / stamped.trajectory.period
        return np.array([np.interp(knot, range(len(positions)), joint) for joint in positions.T])

    def sense(self):
        names = [*self.robot.joint_names, self.robot.hand.joint]
        joints = self.reference(self.now - self.lag * TICK)
        self.sensors.measure(names, [*joints, self.finger], self.now, self.now)
        for camera in self.cameras:
            self.sensors.see(camera, FRAME, self.now, self.now)

    def wait(self, duration=TICK):
        until = self.now + duration
        while self.live and (due := self.live.next_grip(self.now)) is not None and due <= until:
            self.now = max(self.now, due)
            self.live.send_grips(self.now)
        self.now = until
        self.sense()
        if self._replies and self._replies[0][0] <= self.now:
            _, future, query = self._replies.pop(0)
            try:
                future.set_result(query())
            except PavError as error:
                future.set_exception(error)

    def begin(self, script=rising, horizon=10, safety=None, *, selector=None, prefetch=SYNCHRONOUS, **info):
        self.live = LiveDriver(
            replace(INFO, **info),
            Scripted(script),
            selector or Horizon(horizon),
            safety or Safety(self.robot),
            sensors=self.sensors,
            arm=self,
            report=self.events.append,
            submit=self._submit,
            now=self.now,
            prefetch=prefetch,
        )
        return self

    def run(self, ticks=10_000):
        for _ in range(ticks):
            if self.live.is_over(self.now):
                self.live.keep_last_look(self.now)
                break
            self.live.tick(self.now)
            self.wait(round(1e9 / self.live.loop.info.control_rate))
        return self

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    def _submit(self, query):
        delay = self.delays.pop(0) if len(self.delays) > 1 else self.delays[0]
        self._replies.append((self.now + round(delay * 1e9), Future(), query))
        return self._replies[-1][1]
