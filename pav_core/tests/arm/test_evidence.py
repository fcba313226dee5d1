"""Fresh data that is false is noticed, and data that merely stands still is not."""

from contextlib import closing
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from camera_frames import noisy_frames
from hypothesis import given, settings
from hypothesis import strategies as st
from live_world import TICK

from pav_core.arm.robot.evidence import POSE_TOLERANCE, Agreement, Liveliness, Response
from pav_core.arm.robot.franka import HOME, PANDA
from pav_core.arm.robot.sensors import AgeLimits, Sensors
from pav_core.evaluation.envs.registry import open_env
from pav_core.records.errors import ErrorCode


class Camera:
    """The wrist camera, a frame a tick."""

    def __init__(self, **options):
        self.sensors, self.now, self.joints = Sensors(PANDA, AgeLimits(), **options), 10**12, HOME.copy()
        self.picture, self.rng = np.zeros(48 * 64 * 3, np.uint8), np.random.default_rng(0)

    def show(self, ticks, *, moving, changing):
        """The tick of the first fault, or None. `changing` is the share of the bytes that a frame alters."""
        for tick in range(ticks):
            self.now += TICK
            self.joints[0] += 0.005 * moving
            self.picture += self.rng.random(self.picture.size) < changing
            names = [*PANDA.joint_names, PANDA.finger_joint]
            self.sensors.measure(names, [*self.joints, 0.04], self.now, self.now)
            frame = SimpleNamespace(data=self.picture.tobytes(), format="jpeg")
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


@pytest.mark.parametrize("rested", [0, 5])
def test_the_few_pixels_that_flip_while_a_rendered_arm_settles_are_no_noise(rested):
    camera = Camera()
    camera.show(rested, moving=False, changing=False)
    camera.show(10, moving=True, changing=0.1)
    camera.show(15, moving=False, changing=0.002)
    camera.show(10, moving=True, changing=0.1)
    camera.show(1, moving=True, changing=0.002)  # The last of the arm leaves the view.
    assert camera.show(100, moving=True, changing=False) is None


def test_a_rendered_camera_stays_known_when_the_arm_leaves_its_view_at_once():
    camera = Camera()
    camera.show(5, moving=False, changing=False)
    camera.show(10, moving=True, changing=0.1)
    camera.show(15, moving=False, changing=0.002)
    camera.now += 15 * TICK  # The reader is held up, and meanwhile the scene is set anew.
    camera.show(1, moving=False, changing=0.1)
    camera.show(10, moving=True, changing=0.1)
    assert camera.show(100, moving=True, changing=False) is None


def test_the_simulated_arm_may_go_home_out_of_the_side_cameras_view():
    liveliness, pictures = Liveliness(), []
    with closing(open_env("place_cube", PANDA)) as env:
        env.reset(0)
        for tick, reach in enumerate(np.linspace(1, 0, 25)):
            env.displace(HOME + reach * np.array([0, 0.3, 0, 0, 0, 0, 0]))
            pictures.append(env.render()["side"].tobytes())
            liveliness.see(pictures[-1], env.joints(), tick * TICK)
    assert (len(set(pictures[:5])), len(set(pictures[-10:]))) == (5, 1)
    assert not liveliness.frozen_for


@pytest.mark.parametrize("share", [0.03, 0.3, 1])
def test_faint_noise_is_known_again_after_a_stall_at_rest(share):
    camera = Camera()
    camera.show(5, moving=False, changing=False)
    camera.show(10, moving=False, changing=share)
    assert camera.show(30, moving=True, changing=False) == 7


@pytest.mark.parametrize("encoding", [".bmp", ".jpg", ".png"])
def test_a_photograph_with_a_quiet_sensors_noise_is_named_when_it_freezes(encoding):
    still = [np.roll(frame, -7 * n, axis=1) for n, frame in enumerate(noisy_frames(0.3, count=5))]
    frames = [cv2.imencode(encoding, frame)[1].tobytes() for frame in still]
    liveliness = Liveliness()
    for tick in range(15):
        liveliness.see(frames[min(tick, 4)], HOME + 0.005 * max(tick - 4, 0), tick * TICK)
    assert liveliness.frozen_for == pytest.approx(10 * TICK / 1e9)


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
