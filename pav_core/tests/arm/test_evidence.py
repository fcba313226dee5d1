"""Fresh data that is false is noticed, and data that merely stands still is not."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from live_world import TICK

from pav_core.arm.robot.evidence import POSE_TOLERANCE, Agreement, Response
from pav_core.arm.robot.franka import HOME, PANDA
from pav_core.arm.robot.sensors import AgeLimits, Sensors
from pav_core.records.errors import ErrorCode


class Camera:
    """The wrist camera, a frame a tick."""

    def __init__(self, **options):
        self.sensors, self.now, self.joints = Sensors(PANDA, AgeLimits(), **options), 10**12, HOME.copy()
        self.picture = 0

    def show(self, ticks, *, moving, changing):
        """The tick of the first fault, or None."""
        for tick in range(ticks):
            self.now += TICK
            self.joints[0] += 0.005 * moving
            self.picture += changing
            names = [*PANDA.joint_names, PANDA.finger_joint]
            self.sensors.measure(names, [*self.joints, 0.04], self.now, self.now)
            frame = SimpleNamespace(data=self.picture.to_bytes(8, "big"), format="jpeg")
            self.sensors.see("wrist", frame, self.now, self.now)
            if fault := next(self.sensors.faults(self.now, ["wrist"]), None):
                assert (fault.code, fault.cause[:30]) == (
                    ErrorCode.CAMERA_FROZEN,
                    "The wrist camera has repeated ",
                )
                return tick
        return None


def test_a_noisy_camera_that_freezes_is_named_each_time():
    camera = Camera()
    for _ in range(2):
        assert camera.show(10, moving=False, changing=True) is None
        assert camera.show(5, moving=True, changing=True) is None
        assert camera.show(30, moving=True, changing=False) == 7
        camera.show(5, moving=False, changing=False)


def test_one_that_froze_between_episodes_is_named_once_the_arm_moves():
    camera = Camera()
    camera.show(5, moving=False, changing=True)
    assert camera.show(100, moving=False, changing=False) is None
    assert camera.show(30, moving=True, changing=False) <= 4


def test_a_hiccup_does_not_make_a_later_freeze_legal():
    camera = Camera()
    for ticks, changing in ((5, True), (5, False), (5, True)):
        assert camera.show(ticks, moving=True, changing=changing) is None
    assert camera.show(30, moving=True, changing=False) == 7


def test_a_picture_that_never_changed_or_only_with_the_scene_is_legal():
    camera = Camera()
    for changing in (False, True):
        camera.show(1, moving=False, changing=changing)
        assert camera.show(100, moving=True, changing=False) is None


def test_an_arm_may_leave_the_view_of_a_rendered_camera():
    camera = Camera()
    camera.show(5, moving=False, changing=False)
    camera.show(30, moving=True, changing=True)
    camera.show(4, moving=False, changing=True)  # A cube falls.
    assert camera.show(100, moving=True, changing=False) is None


def test_recorded_pictures_need_not_be_judged():
    camera = Camera(refuse_frozen=False)
    camera.show(10, moving=True, changing=True)
    assert camera.show(30, moving=True, changing=False) is None


@settings(derandomize=True, max_examples=20, deadline=None)
@given(seed=st.integers(0, 2**32), lag=st.floats(-0.04, 0.15))
def test_a_copy_that_leads_or_trails_a_fast_arm_agrees_and_an_offset_at_rest_does_not(seed, lag):
    phases = np.random.default_rng(seed).uniform(0, 6, 7)
    agreement = Agreement(POSE_TOLERANCE, 4)

    def joints(time):
        return 0.4 * np.sin(5 * np.clip(time, 0.2, 2) + phases)

    for time in np.arange(0, 2.5, 0.05):
        agreement.compare(joints(time), [joints(time - lag)])
        assert agreement.difference is None
    for _ in range(4):
        agreement.compare(joints(2), [joints(2), joints(2) + 0.02 * np.eye(7)[3]])
    assert agreement.difference == (3, joints(2)[3], pytest.approx(joints(2)[3] + 0.02))


def unanswered_at(measured):
    """The first tick with a fault, while each chunk of five steps of 0.005 rad starts from the pose."""
    response = Response(0.015)
    for tick in range(120):
        if response.unanswered(measured(tick), tick * TICK):
            return tick
        response.command(HOME + 0.005 * (tick % 5), tick * TICK)
    return None


def test_joints_that_ignore_the_commands_are_noticed_and_a_blocked_arm_that_gives_is_not():
    noise = np.random.default_rng(0).normal(0, 1e-5, (120, 7))
    assert unanswered_at(lambda tick: HOME) <= 12
    assert unanswered_at(lambda tick: HOME + noise[tick]) <= 12
    assert unanswered_at(lambda tick: HOME + 0.0002 * ((tick - 2) % 5)) is None


def test_a_pause_is_no_fault():
    response = Response(0.015)
    for tick in range(100):
        assert not response.unanswered(HOME, tick * TICK)
        response.command(HOME + 0.01, tick * TICK)
