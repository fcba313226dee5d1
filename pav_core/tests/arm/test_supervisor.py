"""What makes a goal wait, and who gives way to whom."""

from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
from live_world import TICK, World, rising

from pav_core.arm.live.peers import Bridge, Operator, check_first_executor
from pav_core.arm.live.supervisor import Supervisor
from pav_core.arm.motion.safety import Safety, SafetyLimits
from pav_core.arm.robot.franka import HOME, PANDA
from pav_core.records.episode import ExecutedStep
from pav_core.records.errors import ErrorCode, PavError


def heard(silence=0.0, **fields):
    return SimpleNamespace(message=SimpleNamespace(**fields) if fields else None, silence=silence, expect=id)


def supervise(world, status=None, heartbeats=None):
    return Supervisor(
        Safety(PANDA),
        world.sensors,
        lambda: world.sent[-1][1] if world.sent else None,
        bridge=Bridge(status or heard(), world.sensors.limits),
        operator=Operator(heartbeats, 0.175),
        check_master=lambda: None,
        now=world.now,
    )


def test_the_arm_brakes_for_a_quiet_camera_and_goes_on_where_it_was():
    world = World().begin(horizon=50, max_steps=20).run(5)
    supervisor, sent = supervise(world), len(world.sent)
    world.cameras.remove("side")
    for _ in range(7):
        world.live.tick(world.now, wait=supervisor.must_wait(world.now, ["side"]))
        world.wait()
    assert len(world.sent) == sent + 3
    assert world.sent[-1][1].end < world.now + TICK
    world.cameras.append("side")
    world.sense()
    steps = world.run().of(ExecutedStep)
    assert [step.target[0] for step in steps] == pytest.approx(0.01 * np.arange(20))
    assert [step.waited_ticks for step in steps if step.waited_ticks] == [1, 4]


@pytest.mark.parametrize(
    ("silence", "state_age", "waits"), [(0.1, 0, False), (0.2, 0, True), (0.05, 0.15, True)]
)
def test_the_arm_brakes_for_a_late_status_or_robot_state(silence, state_age, waits):
    world = World()
    assert supervise(world, heard(silence, state_age=state_age)).must_wait(world.now) == waits


def run_supervised(world, supervisor, ticks):
    for _ in range(ticks):
        supervisor.check(world.now)
        world.live.tick(world.now, wait=supervisor.must_wait(world.now))
        world.wait()


def test_old_angles_under_new_stamps_during_and_just_after_a_pause_are_no_tracking_error():
    safety = Safety(PANDA, SafetyLimits(max_tracking_error=0.2))
    world = World(start=HOME - 2 * np.eye(7)[0]).begin(lambda state: rising(state, 0.12, 35), 35, safety)
    status, true = heard(ready=True, state_age=0), world.reference
    supervisor = supervise(world, status)
    run_supervised(world, supervisor, 10)
    last = true(world.now)
    world.reference = lambda time: last
    for age in [*np.arange(7) / 15, 0]:
        status.message.state_age = age
        run_supervised(world, supervisor, 1)
    paused_at, world.reference = world.live.loop.step, true
    world.sense()
    run_supervised(world, supervisor, 10)
    assert world.live.loop.step > paused_at + 5


def shift_stamps(world, seconds):
    measure = world.sensors.measure
    world.sensors.measure = lambda names, joints, stamp, now: measure(
        names, joints, stamp + round(seconds * 1e9), now
    )
    world.wait()


@pytest.mark.parametrize(
    ("offset", "words"), [(-0.05, "50 ms behind"), (0.03, "30 ms ahead of"), (-0.03, "")]
)
def test_no_goal_starts_on_a_driver_whose_clock_would_make_the_command_jump(offset, words):
    world = World()
    supervisor = supervise(world)
    shift_stamps(world, offset)
    with pytest.raises(PavError, match=words) if words else nullcontext():
        supervisor.check_start(world.now, ())


def test_a_clock_that_steps_during_a_goal_brakes_the_arm_and_then_aborts():
    world = World().begin(horizon=50)
    supervisor = supervise(world)
    shift_stamps(world, -0.1)
    with pytest.raises(PavError, match="100 ms behind") as raised:
        run_supervised(world, supervisor, 40)
    assert raised.value.code == ErrorCode.CLOCK_FAULT
    assert world.now - world.sent[-1][0] > 1.4e9


def test_a_silent_tool_brakes_and_then_aborts_and_a_goal_without_heartbeats_runs_on():
    world, heartbeats = World(), heard(0.3, tool="trials")
    supervisor = supervise(world, heartbeats=heartbeats)
    supervisor.check(world.now)
    assert supervisor.must_wait(world.now)
    heartbeats.silence = 2.1
    with pytest.raises(PavError, match="trials, which sent the goal") as raised:
        supervisor.check(world.now)
    assert raised.value.code == ErrorCode.OPERATOR_LOST
    assert not supervise(world, heartbeats=heard(100)).must_wait(world.now)


def test_a_start_pose_is_confirmed_even_while_the_bridge_still_says_ready():
    world = World()
    supervise(world, heard(ready=True, state_age=0, joints=HOME + 0.005)).check_start(world.now, ())
    with pytest.raises(
        PavError, match=r"measures panda_joint1 at 0\.015 rad, but the joint states say 0\.000"
    ):
        supervise(world, heard(ready=True, state_age=0, joints=HOME + 0.015)).check_start(world.now, ())


@pytest.mark.parametrize(("state", "started"), [(0, 1), (0, 9), (1, 1), (1, 5)])
def test_of_two_executors_exactly_one_gives_way_and_never_a_ready_one_to_a_loading_one(state, started):
    common = {"simulated": False, "command_topic": "/arm"}
    ready = SimpleNamespace(state=1, started=5, process="process 1", **common)
    other = SimpleNamespace(state=state, started=started, process="process 2", **common)
    winner, loser = (other, ready) if (state, started) == (1, 1) else (ready, other)
    check_first_executor(winner, loser)
    with pytest.raises(PavError, match=f"{winner.process}, commanding /arm"):
        check_first_executor(loser, winner)
