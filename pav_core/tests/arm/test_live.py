"""The episode loop in real time: chunk boundaries, waits, the gripper and faults."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
from live_world import INFO, TICK, Horizon, IdealEnv, Scripted, World, rising
from small_arms import small_robot

from pav_core.arm.live.request import Request
from pav_core.arm.motion.homing import HOMING_SPEED, Homing
from pav_core.arm.motion.margins import without_margins
from pav_core.arm.motion.safety import Safety, SafetyLimits
from pav_core.arm.robot.choice import RobotChoice
from pav_core.arm.robot.franka import HOME, PANDA
from pav_core.evaluation.lockstep import run_episode
from pav_core.plugins.franka.tasks import TASKS
from pav_core.records.episode import Boundary, Decision, ExecutedStep
from pav_core.records.errors import ErrorCode, PavError, UnsafeMotion

START = np.append(HOME, 0)
BUTTON = TASKS["press_button"]


def targets(world):
    return np.array([step.target for step in world.of(ExecutedStep)])


def commanded(world):
    """The controller's position at each tick, from the first message to the last stop."""
    return np.array([world.reference(t) for t in range(world.sent[0][0], world.sent[-1][1].end + TICK, TICK)])


@pytest.mark.parametrize("horizon", [5, 20, 50])
def test_a_new_chunk_neither_pulls_a_trailing_arm_back_nor_leaps(horizon):
    start = np.append(-2.6, HOME[1:])
    world = World(start=start, lag=2, delays=[0.2]).begin(horizon=horizon, max_steps=10 * horizon).run()
    for path in (targets(world), commanded(world)):
        strides = np.diff(path[:, 0])
        assert strides.min() >= -0.002
        assert strides.max() <= 0.02
    assert len(world.of(Decision)) == 10
    assert world.reference(world.now)[0] - start[0] > 10 * 0.01 * (horizon - 4.5)


def test_a_slow_first_reply_skips_no_action():
    world = World(delays=[2, 0.1]).begin(max_steps=30).run()
    assert world.sent[0][1].trajectory.positions[0] == pytest.approx(HOME)
    assert targets(world)[:10, 0] == pytest.approx(0.01 * np.arange(10))
    for decision in world.of(Decision):
        assert targets(world)[decision.step + 3 : decision.step + 10] == pytest.approx(decision.actions[3:10])


@pytest.mark.parametrize("delay", [0.03, 0.3, 4])
def test_the_arm_holds_for_a_reply_and_never_catches_up(delay):
    world = World(delays=[delay]).begin(horizon=5, max_steps=100).run()
    waits = np.array([step.waited_ticks for step in world.of(ExecutedStep)]).reshape(20, 5)
    assert (waits[:, 1:] == 0).all()
    assert (delay * 15 <= waits[:, 0]).all()
    assert (waits[:, 0] <= delay * 15 + 2).all()
    assert set(np.diff([sent for sent, _ in world.sent])) == {TICK}
    assert np.abs(np.diff(commanded(world)[:, 0])).max() <= 0.0101


def test_live_and_lock_step_command_and_record_the_same():
    def script():
        starts = iter(np.arange(10) * 0.36)
        return lambda state: rising(np.append(next(starts), START[1:]), 0.03)

    record = run_episode(
        IdealEnv(), Scripted(script()), Horizon(12), replace(INFO, max_steps=40), images=True
    )
    world = World().begin(script(), horizon=12, max_steps=40).run()
    assert np.array_equal(targets(world), [step.target for step in record.steps])
    assert [s.waited_ticks for s in world.of(ExecutedStep)] == [s.waited_ticks for s in record.steps]
    assert [b.step for b in world.of(Boundary)] == list(record.boundaries)
    assert list(record.boundaries) == [0, 5, 10, 12, 17, 22, 24, 29, 34, 36, 40]


def test_a_stalled_driver_skips_no_action_and_sends_no_burst():
    world = World().begin(horizon=50, max_steps=30).run(10)
    world.wait(3 * TICK)
    world.live.tick(world.now)
    world.run()
    assert targets(world)[:, 0] == pytest.approx(0.01 * np.arange(30))
    assert [step.waited_ticks for step in world.of(ExecutedStep) if step.waited_ticks] == [1, 3]
    assert np.diff([sent for sent, _ in world.sent]).min() == TICK


@pytest.mark.parametrize("scale", [0.1, 0.3, 0.75])
def test_a_speed_scale_slows_the_same_actions_and_not_the_stop(scale):
    safety = Safety(PANDA, speed_scale=scale)
    world = World().begin(lambda state: rising(state, 0.03), 20, safety, max_steps=20).run()
    assert len(world.sent) == np.ceil(20 / scale)
    assert np.diff(commanded(world)[:, 0]).max() == pytest.approx(0.03 * scale)
    assert world.reference(world.now)[0] == pytest.approx(0.57)
    assert [boundary.step for boundary in world.of(Boundary)] == [0, 5, 10, 15, 20]
    assert max(stamped.end - sent for sent, stamped in world.sent) < 0.4e9


@pytest.mark.parametrize("rate", [10, 30, 50])
def test_other_control_rates_keep_the_speed_and_the_stop(rate):
    world = World().begin(
        lambda state: rising(state, 1.2 / rate, rate), rate, max_steps=rate, control_rate=rate
    )
    world.run()
    assert len(world.sent) == rate
    assert max(np.abs(stamped.trajectory.velocities).max() for _, stamped in world.sent) >= 1.19
    assert max(stamped.end - sent for sent, stamped in world.sent) < 0.5e9


def test_a_dry_run_plans_every_chunk_from_the_arm_that_never_moved():
    world = World()
    world.move = lambda stamped: None
    world.begin(horizon=50, safety=Safety(PANDA, dry_run=True), max_steps=100).run()
    assert targets(world)[:, 0] == pytest.approx(np.tile(0.01 * np.arange(50), 2))


def test_a_wobbling_gripper_value_changes_nothing():
    wishes = np.concatenate([np.tile([0.48, 0.52], 25), np.repeat([0, 1, 0], 15)])
    chunk = np.column_stack([np.tile(HOME, (95, 1)), wishes])
    world = World().begin(lambda _: chunk, horizon=95, max_steps=95).run()
    assert world.grips == [0] * 65 + [1] * 15 + [0] * 15


@pytest.mark.parametrize("rate", [15, 50])
def test_the_hand_acts_at_the_same_point_of_the_path_as_in_lock_step(rate):
    chunk = rising(START, 0.1 / rate, 20)
    chunk[10:, 7] = 1
    env, world, in_lock_step, live = IdealEnv(), World(), [], []
    env.follow = lambda trajectory, closed: closed and in_lock_step.append(trajectory.positions[0])
    run_episode(env, Scripted(lambda _: chunk), Horizon(20), replace(INFO, max_steps=20, control_rate=rate))
    world.grip = lambda closed: closed and live.append(world.reference(world.now))
    world.begin(lambda _: chunk, 20, max_steps=20, control_rate=rate).run()
    assert live[0] == pytest.approx(in_lock_step[0], abs=1e-7)


def test_an_arm_that_does_not_follow_stops_the_episode():
    world = World(lag=1000).begin(horizon=50)
    with pytest.raises(UnsafeMotion, match=r"panda_joint1 is 0.3\d rad from its command"):
        world.run()


def test_old_joint_states_of_a_fast_arm_are_no_tracking_error():
    world = World().begin(lambda state: rising(state, 0.12, 20), 20).run(8)
    world.sensors.measure = lambda *_: None
    with pytest.raises(PavError, match=r"panda_joint1 is 2\.0\d s old"):
        world.run()


def test_a_quiet_camera_stops_the_episode_in_mid_chunk():
    world = World().begin(horizon=50).run(5)
    world.cameras.remove("wrist")
    with pytest.raises(PavError, match=r"wrist camera is 2.0\d s old"):
        world.run()


def test_a_clock_that_jumps_back_stops_the_episode():
    world = World().begin().run(5)
    world.wait(-(10**9))
    with pytest.raises(PavError, match="jumped back"):
        world.live.poll(world.now)


@pytest.mark.parametrize("seconds", [4, 10**9], ids=["suspended", "clock set"])
def test_the_arm_does_not_go_on_after_a_long_gap(seconds):
    world = World().begin(horizon=50).run(5)
    sent = len(world.sent)
    world.wait(seconds * 10**9)
    with pytest.raises(PavError, match="held up, or its clock jumped ahead"):
        world.live.tick(world.now)
    assert len(world.sent) == sent


def test_no_command_leaves_the_workspace_even_where_the_limits_bend_the_path():
    # Joints 1 and 3 cancel each other in the chunk, but joint 3 accelerates more slowly.
    start = np.array([0, 0, 0, -1.5, 0, 1.5, 0])
    chunk = np.tile(np.append(start, 0), (10, 1))
    chunk[:, [0, 2]] = 0.12 * np.arange(1, 11)[:, None] * [1, -1]
    safety = Safety(without_margins(PANDA), SafetyLimits(workspace={"y_max": 0.001}, max_tracking_error=1))
    safety.check_chunk(chunk, np.append(start, 0))
    world = World(start=start).begin(lambda _: chunk, safety=safety)
    with pytest.raises(UnsafeMotion, match="past y_max"):
        world.run()
    assert not world.sent


def home(world, safety=None):
    homing = Homing(HOME, safety or Safety(PANDA), world.sensors, world, world.now)
    while not homing.is_over:
        homing.tick(world.now)
        world.wait()


@pytest.mark.parametrize("finger", [0, 0.03], ids=["closed", "on a wide object"])
def test_homing_lets_go_first_and_then_moves_slowly_on_a_line(finger):
    offset = np.array([1, 0.5, -0.2, 0, 0, 0.3, -1.5])
    world = World(start=HOME + offset, lag=1)
    world.finger = finger
    world.sense()
    home(world)
    path = commanded(world) - HOME
    assert world.grips == [0]
    assert path[:15] == pytest.approx(np.tile(offset, (15, 1)))
    assert path == pytest.approx(path[:, :1] * offset)
    assert 0.9 * HOMING_SPEED < np.abs(np.diff(path, axis=0)).max() * 15 <= HOMING_SPEED
    assert path[-1] == pytest.approx(np.zeros(7))


def test_homing_tells_when_the_arm_did_not_arrive():
    with pytest.raises(UnsafeMotion, match=r"0\.20 rad short"):
        home(World(start=HOME + 0.2, lag=1000))


def test_homing_may_start_outside_the_workspace_but_not_leave_it():
    low = HOME + np.array([0, 0.8, 0, 0, 0, 0, 0])
    home(World(start=low), Safety(PANDA, SafetyLimits(workspace={"table_height": 0.4})))
    with pytest.raises(UnsafeMotion, match="z_max"):
        home(World(start=low), Safety(PANDA, SafetyLimits(workspace={"z_max": 0.4})))


def test_homing_stops_when_the_arm_itself_sags_out_of_the_workspace():
    world = World(start=HOME + 0.3 * np.eye(7)[0])
    world.reference = lambda time: world.start + 0.05 * np.eye(7)[1]
    with pytest.raises(UnsafeMotion, match="measured outside the workspace"):
        home(world, Safety(PANDA, SafetyLimits(workspace={"table_height": 0.48})))


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        (Request(), Request("pour", "pour the tea", "pav", 300)),
        (Request(" press_button "), Request(BUTTON.name, BUTTON.instruction, "pav", BUTTON.max_steps)),
        (Request("wipe", "wipe it", "random"), Request("wipe", "wipe it", "random", 600)),
    ],
)
def test_a_goal_takes_the_defaults_of_its_own_task(asked, expected):
    assert asked.completed(Request("pour", "pour the tea", "pav", 300)) == expected


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        (Request("place_cub"), "choose from place_cube"),
        (Request(max_steps=-1), "1 to 9000"),
        (Request(max_steps=9001), "1 to 9000"),
        (Request(instruction="x" * 1001), "at most 1000"),
    ],
)
def test_a_goal_past_the_limits_is_refused(asked, words):
    with pytest.raises(PavError, match=words):
        asked.completed(Request("place_cube"))


def test_a_reply_past_the_age_limit_is_dropped_and_the_new_look_is_recorded():
    world = World(delays=[9, 0.1, 9, 0.1]).begin(max_steps=20).run(5)
    world.finger, world.hand_obeys = 0.039, False
    decisions = world.run().of(Decision)
    assert [decision.step for decision in decisions] == [0, 10]
    assert [step.waited_ticks > 9 * 15 for step in world.of(ExecutedStep)[::10]] == [True, True]
    assert [boundary.step for boundary in world.of(Boundary)] == [0, 5, 10, 15, 20]
    assert decisions[0].state[7] == world.of(Boundary)[0].state[7] == pytest.approx(0.025)


def test_a_policy_that_is_always_too_late_never_moves_the_arm():
    world = World(delays=[5.1]).begin()
    with pytest.raises(
        PavError, match=r"3 replies in a row .* 5\.1 s .*max_observation_age is 5 s"
    ) as raised:
        world.run()
    assert (raised.value.code, world.sent) == (ErrorCode.POLICY_SLOW, [])


def test_a_query_s_boundary_is_sent_only_after_its_reply():
    world = World(delays=[0.3]).begin(max_steps=5).run(3)
    assert not world.events
    assert [type(event) for event in world.run().events[:3]] == [Decision, ExecutedStep, Boundary]


def test_a_policy_made_for_another_rate_is_refused(monkeypatch):
    monkeypatch.setattr(Scripted, "info", replace(Scripted.info, action_rate=50))
    World().begin(control_rate=50)
    with pytest.raises(PavError, match="action_rate of 50 Hz, and control_rate is 15 Hz"):
        World().begin()


def test_homing_waits_for_a_slow_hand_and_gives_up_on_one_that_does_not_open():
    for opens in (True, False):
        world = World(start=HOME + 0.1)
        world.finger, world.hand_obeys = 0.02, False
        world.sense()
        homing = Homing(HOME, Safety(PANDA), world.sensors, world, world.now)
        with (
            nullcontext()
            if opens
            else pytest.raises(UnsafeMotion, match=r"did not open in 5 s: it is 0\.040 m")
        ):
            for tick in range(100):
                world.finger = 0.04 if opens and tick >= 45 else 0.02
                if world.finger < 0.04:
                    assert world.reference(world.now) == pytest.approx(HOME + 0.1)
                if not homing.is_over:
                    homing.tick(world.now)
                world.wait()
        assert homing.is_over == opens


def test_a_hand_with_finger_pads_homes_once_its_stroke_is_set():
    def padded(robot):
        world = World(robot, HOME + 0.1)
        world.finger, world.hand_obeys = 0.036, False
        world.sense()
        return world

    with pytest.raises(UnsafeMotion, match=r"launch with gripper_width:=0\.072"):
        home(padded(PANDA))
    robot = RobotChoice(gripper_width=0.072).load_robot()
    home(world := padded(robot), Safety(robot))
    assert world.reference(world.now) == pytest.approx(HOME)


def test_an_arm_of_another_size_runs_by_its_description():
    robot = small_robot("so101")
    world = World(robot, np.zeros(5))
    world.begin(horizon=10, safety=Safety(robot, SafetyLimits(workspace={"x_min": 0})), max_steps=10).run()
    assert world.reference(world.now) == pytest.approx([0.09, 0, 0, 0, 0])
    assert world.of(Decision)[0].state == pytest.approx([0, 0, 0, 0, 0, 0])
