"""Under the drivers' torque control, the arm itself keeps the limits, and not only its command."""

import numpy as np
import pytest
from torque_arm import KINDS, TorqueArm

from pav_core.arm.motion.margins import without_margins
from pav_core.arm.robot.franka import FR3, HOME, PANDA

WITHOUT_MARGINS = without_margins(PANDA)


def ramp(start, joint, speed, steps):
    chunk = np.tile(start, (steps, 1))
    chunk[:, joint] += np.arange(1, steps + 1) * speed / 15
    return chunk


def test_a_chunk_at_the_speed_limit_would_overshoot_it_and_is_slowed():
    start = HOME - np.eye(7)[6]
    chunk = ramp(start, 6, 2.5, 14)
    assert TorqueArm(WITHOUT_MARGINS).run(chunk, start, -1).speed > 1
    assert TorqueArm(PANDA).run(chunk, start, -1).speed < 0.9


@pytest.mark.parametrize("speed", [0.3, 0.5, 1])
def test_a_descent_to_the_table_would_dip_below_it_and_is_slowed(speed):
    start = HOME + np.array([0, 0.3, 0, 0.5, 0, 0, 0])
    chunk = ramp(start, 1, speed, 10)
    table = PANDA.chain.position(chunk[-1])[2] - 0.0011
    assert TorqueArm(WITHOUT_MARGINS).run(chunk, start, table).clearance < -0.003
    measured = TorqueArm(PANDA).run(chunk, start, table)
    assert (measured.steps, measured.stop) == (10, "")
    assert 0 < measured.clearance < 0.002


@pytest.mark.parametrize("robot", [PANDA, FR3], ids=lambda robot: robot.name)
def test_each_kind_of_random_chunk_keeps_the_limits(robot):
    arm = TorqueArm(robot)
    for seed in range(len(KINDS)):
        kind, measured = arm.run_random(seed)
        assert measured.speed < 1, kind
        assert min(measured.clearance, measured.room) > 0, kind


@pytest.mark.parametrize(("robot", "seed"), [(PANDA, 87), (FR3, 87), (FR3, 405), (FR3, 534), (FR3, 777)])
def test_chunks_that_shake_the_arm_or_brake_at_a_joints_end_keep_the_limits(robot, seed):
    _, measured = TorqueArm(robot).run_random(seed)
    assert measured.speed < 1
    assert min(measured.clearance, measured.room) > 0
