"""What other arms bring: continuous joints, other hands, and a driver that scales its own speed."""

from itertools import pairwise

import numpy as np
import pytest
from live_world import FRAME, TICK, World, rising
from small_arms import robot_file, small_robot

from pav_core.arm.motion.hand_column import HandColumn
from pav_core.arm.motion.homing import Homing
from pav_core.arm.motion.safety import Safety, SafetyLimits
from pav_core.arm.robot.choice import RobotChoice
from pav_core.arm.robot.controller_clock import ControllerClock
from pav_core.arm.robot.description import load_robot
from pav_core.arm.robot.sensors import AgeLimits, Sensors
from pav_core.records.episode import ExecutedStep
from pav_core.records.errors import PavError, UnsafeMotion

SIX, FIVE = small_robot("ur5e"), small_robot("so101")


def wrapped(angles):
    return (angles + np.pi) % (2 * np.pi) - np.pi


class WrappingWorld(World):
    def reference(self, time):
        return wrapped(super().reference(time))


class ScaledWorld(World):
    """As in the real controller, a message starts at the present time and then plays at the slider's rate."""

    def __init__(self, slider):
        self.played, self.playing, self.jumps, self.slider = 0, None, [], slider
        super().__init__(SIX, SIX.home)
        self.sensors.clock = ControllerClock("scaling")
        self.sensors.clock.tell(slider(0), self.now)
        self.began = self.now

    def reference(self, time=None):
        if not self.playing:
            return self.start
        positions, knot = self.playing.trajectory.positions, (self.played - self.playing.start) / TICK
        return np.array([np.interp(knot, range(len(positions)), joint) for joint in positions.T])

    def move(self, stamped):
        before = self.reference()
        self.playing = stamped._replace(start=stamped.start + self.sensors.clock.lag(self.now))
        self.played = self.now
        self.jumps.append(np.abs(self.reference() - before).max())

    def wait(self, duration=TICK):
        self.played += round(self.slider((self.now - self.began) / 1e9) / 100 * duration)
        super().wait(duration)
        self.sensors.clock.tell(self.slider((self.now - self.began) / 1e9), self.now)


@pytest.mark.parametrize(
    ("slider", "least_ticks"),
    [(lambda _: 100, 40), (lambda _: 97, 41), (lambda _: 10, 400), (lambda s: 25 if 1 < s < 3 else 100, 60)],
)
def test_a_slowed_arm_takes_the_same_path_without_a_jump_or_a_fault(slider, least_ticks):
    world = ScaledWorld(slider)
    safety = Safety(SIX, SafetyLimits(max_tracking_error=0.08))
    world.begin(lambda state: rising(state, 0.04), 50, safety, max_steps=40).run()
    assert least_ticks <= (world.now - world.began) / TICK < 1.4 * least_ticks
    assert max(world.jumps) < 1e-6
    assert world.reference() - SIX.home == pytest.approx([39 * 0.04, 0, 0, 0, 0, 0], abs=1e-6)
    assert [step.waited_ticks for step in world.of(ExecutedStep)[1:]] == [0] * 39


@pytest.mark.parametrize(
    ("per_cent", "age", "words"), [(0, 0, "paused"), (np.nan, 0, "paused"), (50, 1, "does not come")]
)
def test_a_paused_or_silent_driver_is_named(per_cent, age, words):
    clock = ControllerClock("/scaling")
    clock.tell(per_cent, 0)
    with pytest.raises(PavError, match=words):
        clock.check(age * 10**9, 0.5)


def test_a_continuous_joint_turns_on_where_its_angle_wraps_round():
    def turning(state):
        chunk = np.tile(state, (50, 1))
        chunk[:, 5] = wrapped(state[5] + 0.03 * np.arange(1, 51))
        return chunk

    world = WrappingWorld(SIX, np.append(SIX.home[:5], 2.9)).begin(turning, 10, max_steps=30).run()
    ends = [stamped.trajectory.positions[-1, 5] for _, stamped in world.sent]
    assert ends[-1] > 3.5
    assert all(-1e-9 <= after - before < 0.1 for before, after in pairwise(ends))
    assert all(abs(step.target[5] - step.measured[5]) < 0.2 for step in world.of(ExecutedStep))


def test_a_joint_with_limits_takes_no_whole_turn_for_none():
    chunk = np.tile(np.append(SIX.home, 0), (5, 1))
    chunk[2:, 1] += 2 * np.pi
    with pytest.raises(UnsafeMotion, match=r"shoulder_lift_joint\), 6.28 rad from"):
        Safety(SIX).check_chunk(chunk, chunk[0])


@pytest.mark.parametrize("robot", [SIX, FIVE])
def test_homing_opens_any_hand_and_keeps_any_arm_inside_its_box(robot):
    world = World(robot, robot.home + 0.1)
    world.finger = robot.hand.closed
    world.sense()
    homing = Homing(robot.home, Safety(robot), world.sensors, world, world.now)
    while not homing.is_over:
        world.wait()
        homing.tick(world.now)
    assert world.sensors.state(world.now) == pytest.approx(np.append(robot.home, 0), abs=1e-6)
    lower = robot.home + 0.3 * np.eye(robot.joints)[1]
    table = SafetyLimits(workspace={"table_height": robot.chain.position(robot.home)[2] - 0.03})
    with pytest.raises(UnsafeMotion, match="table_height"):
        Homing(lower, Safety(robot, table), world.sensors, world, world.now)


def test_a_policy_for_another_arm_gets_the_columns_of_this_one():
    with pytest.raises(UnsafeMotion, match=r"\(50, 8\).*shoulder_pan_joint, .*wrist_roll_joint, gripper"):
        Safety(FIVE).check_chunk(np.zeros((50, 8)), np.zeros(6))


def test_an_arm_needs_no_hand_and_a_camera_may_have_a_joints_name(tmp_path):
    sensors = Sensors(load_robot(str(robot_file(tmp_path, "so101", hand="none"))), AgeLimits())
    sensors.measure(FIVE.joint_names, FIVE.home, 1, 1)
    sensors.see(camera := FIVE.joint_names[0], FRAME, 1, 1)
    observation = sensors.observe(1, "go", [camera])
    assert observation.state.tolist() == [*FIVE.home, 0]
    assert not observation.arm.has_hand


def test_the_joints_of_another_shipped_arm_are_recognised():
    sensors = Sensors(small_robot("fr3"), AgeLimits())
    sensors.measure(SIX.joint_names, SIX.home, 1, 1)
    with pytest.raises(PavError, match=r"name shoulder_pan_joint, .* set robot:=ur5e\.$"):
        sensors.state(1)


def test_a_hand_in_the_arms_controller_moves_smoothly_and_keeps_its_grip():
    world, hand = World(FIVE, FIVE.home).begin(max_steps=5).run(), FIVE.hand
    (now, first), (later, second) = world.sent[:2]
    column = HandColumn(hand)
    column.begin(1.5)
    assert (column.extend(first, 1.5, now).trajectory.positions[:, -1] == 1.5).all()
    assert column.wish(1.0)
    closing = column.extend(second, 0.4, later)
    period, positions, velocities, _ = closing.trajectory
    assert np.array_equal(positions[: len(second.trajectory.positions), :-1], second.trajectory.positions)
    assert (positions[: (later - closing.start) // TICK + 2, -1] == 1.5).all()
    assert positions[-1, -1] == pytest.approx(hand.closed)
    assert not velocities[-1].any()
    assert velocities[:, -1].sum() * period == pytest.approx(hand.closed - 1.5, rel=0.01)
    assert not column.wish(1.0)
    for measured, held in ((0.4, hand.closed), (0.7, 0.7)):  # The second has been moved by something else.
        column.begin(measured)
        assert column.extend(first, 0.4, now).trajectory.positions[0, -1] == held


def test_settings_change_the_file_only_where_they_apply(tmp_path):
    hand = FIVE.hand.model_dump(exclude_unset=True) | {
        "kind": "trajectory",
        "controller": FIVE.file.controller,
    }
    file = RobotChoice(robot=robot_file(tmp_path, "so101", hand=hand), controller="/other").robot_file()
    assert (file.controller, file.controller_joints[-1]) == ("other", "gripper_joint")
    padded = RobotChoice(robot="FR3", joint_prefix="left_fr3_", gripper_width=0.072).load_robot()
    assert (padded.base, padded.hand.joint, padded.hand.open) == (
        "left_fr3_link0",
        "left_fr3_finger_joint1",
        0.036,
    )
    for name, value in {"joint_prefix": "left", "gripper_width": 0.07}.items():
        with pytest.raises(ValueError, match=name):
            RobotChoice(robot="ur5e", **{name: value})
