"""The messages of any chunk, interpolated at 1 kHz as the controller does it, keep the arm's limits."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from live_world import World

from pav_core.arm.motion.safety import Safety
from pav_core.arm.motion.stream import DELIVERY, LEAD, Stamped
from pav_core.arm.robot.franka import FR3, HOME, PANDA
from pav_ros.executor.outputs import trajectory_message
from pav_ros.stand_in.trajectory_controller import TrajectoryController

MS = 10**6
# libfranka's computeUpperLimitsJointVelocity and computeLowerLimitsJointVelocity.
FR3_OFFSET = np.array([0.3, 0.2, 0.2, 0.3, 0.35, 0.35, 0.35])
FR3_GAIN = np.array([12.0, 5.17, 7.0, 8.0, 34.0, 11.0, 34.0])
FR3_UPPER = np.array([2.7501, 1.7918, 2.9065, -0.1458, 2.8101, 4.5205, 3.0196])
FR3_LOWER = np.array([-2.7501, -1.7918, -2.9065, -3.0481, -2.8101, 0.54092, -3.0196])


class Unchecked(Safety):
    """The limits must hold even for chunks that the checks would refuse."""

    def check_chunk(self, actions, state, block):
        return len(actions)

    def least_seconds(self, path):
        return np.zeros(len(path) - 1)

    def check_tracking(self, measured, commanded): ...


def wild_chunk(rng, robot, state):
    """Each joint does one of: leap past a limit, zigzag between both, ramp, or walk at random."""
    steps = np.arange(30)[:, None]
    ways = [
        np.tile(rng.choice([-9, 9], 7), (30, 1)),
        9.0 * (-1) ** (steps // rng.integers(1, 8, 7)),
        state[:7] + steps * rng.uniform(-0.3, 0.3, 7),
        state[:7] + np.cumsum(rng.normal(0, 0.1, (30, 7)), axis=0),
    ]
    return np.column_stack([np.choose(rng.integers(0, 4, 7), ways), np.zeros(30)])


def sent_messages(rng, robot, rate, scale, lateness):
    """The start pose, and when each message went out; ticks come late by a draw from `lateness` (ms)."""
    share = rng.choice([0, 0.02, 0.1, 0.5, 0.9, 0.98, 1], 7)
    world = World(robot, robot.lower + share * (robot.upper - robot.lower), delays=rng.uniform(0, 0.2, 9))
    safety = Unchecked(robot, speed_scale=scale)
    world.begin(lambda state: wild_chunk(rng, robot, state), rng.integers(1, 30), safety, control_rate=rate)
    for due in range(world.now, world.now + 1500 * MS, round(1e9 / rate)):
        world.wait(max(due + round(rng.choice(lateness) * MS) - world.now, 0))
        world.live.tick(world.now)
    return world.start, world.sent


def followed(robot, start, arrivals: list[tuple[int, Stamped]]):
    """(ms, 3, 7): the controller's position, velocity and acceleration, until it has come to rest."""
    controller, samples = TrajectoryController(robot.joint_names, start), []
    waiting = list(arrivals)
    for now in range(arrivals[0][0] - 5 * MS, arrivals[-1][1].end + 50 * MS, MS):
        while waiting and waiting[0][0] <= now:
            message = trajectory_message(waiting.pop(0)[1], robot.joint_names)
            # A measured state that is far off shows if the controller ever starts from it.
            controller.receive(message, now / 1e9, start + 1, np.ones(7))
        samples.append(controller.sample(now / 1e9))
    return np.array(samples)


def assert_inside_limits(robot, position, velocity, acceleration):
    assert ((robot.lower - 1e-9 <= position) & (position <= robot.upper + 1e-9)).all()
    assert (np.abs(velocity) <= robot.velocity).all()
    assert (np.abs(acceleration) <= robot.acceleration).all()
    if robot is FR3:
        for sign, distance in ((1, FR3_UPPER - position), (-1, position - FR3_LOWER)):
            allowed = np.maximum(np.sqrt(FR3_GAIN * distance) - FR3_OFFSET, 0)
            assert (sign * velocity <= allowed[-len(velocity) :] + 1e-6).all()


@pytest.mark.parametrize("robot", [PANDA, FR3], ids=lambda robot: robot.name)
@settings(derandomize=True, max_examples=20, deadline=None)
@given(
    seed=st.integers(0, 2**32),
    rate=st.sampled_from([15, 15, 10, 50]),
    scale=st.sampled_from([1, 1, 0.4]),
    lateness=st.sampled_from([[0], [-5, 0, 5, 20], [0, 0, 0, 0, 34, 36, 70, 150]]),
    clock_error=st.sampled_from([0, -40]),
)
def test_the_command_keeps_every_limit(robot, seed, rate, scale, lateness, clock_error):
    rng = np.random.default_rng(seed)
    start, sent = sent_messages(rng, robot, rate, scale, lateness)
    arrivals = [(time + clock_error * MS + rng.integers(DELIVERY), stamped) for time, stamped in sent]
    position = followed(robot, start, arrivals)[:, 0]
    # Differences of the positions, as the robot takes them: these show any jump between two messages.
    velocity, acceleration, jerk = (np.diff(position, n, axis=0) * 1000**n for n in (1, 2, 3))
    assert_inside_limits(robot, position, velocity, acceleration)
    assert (np.abs(jerk) <= robot.jerk).all()
    assert np.abs(velocity).max() > 0.1
    assert np.abs(velocity[-40:]).max() < 1e-6


@pytest.mark.parametrize("robot", [PANDA, FR3], ids=lambda robot: robot.name)
@settings(derandomize=True, max_examples=5, deadline=None)
@given(seed=st.integers(0, 2**32))
def test_messages_20_ms_past_their_lead_keep_the_limits_but_for_a_small_step(robot, seed):
    rng = np.random.default_rng(seed)
    start, sent = sent_messages(rng, robot, 15, 1, [0])
    delays = rng.choice([0, LEAD + 20 * MS], len(sent))
    late = followed(
        robot, start, [(time + d, stamped) for (time, stamped), d in zip(sent, delays, strict=True)]
    )
    position, velocity, acceleration = late.swapaxes(0, 1)
    assert_inside_limits(robot, position, velocity, acceleration)
    assert np.abs(np.diff(position, axis=0) - velocity[:-1] / 1000).max() < 0.001


def test_a_simulated_clock_near_zero_never_gives_a_zero_or_negative_stamp():
    world = World()
    world.wait(MS - world.now)
    world.begin(max_steps=3).run()
    first = world.sent[0][1]
    for start in (first.start, MS, 0, -30 * MS):
        message = trajectory_message(first._replace(start=start), PANDA.joint_names)
        assert (message.header.stamp.sec, message.header.stamp.nanosec) > (0, 0)
        assert list(message.points[0].positions) == pytest.approx(HOME)
