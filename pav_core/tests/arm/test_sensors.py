"""Joints merge by name, and every input has an age."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from live_world import FRAME

from pav_core.arm.robot.choice import RobotChoice
from pav_core.arm.robot.franka import FR3, PANDA
from pav_core.arm.robot.sensors import AgeLimits, Sensors
from pav_core.records.errors import PavError
from pav_core.records.observation import CAMERAS

SECOND = 10**9
NOW = 1000 * SECOND
ARM = dict(zip(PANDA.joint_names, np.arange(7) / 10, strict=True))
FINGERS = {"panda_finger_joint1": 0.01, "panda_finger_joint2": 0.01}


def tell(sensors, joints=ARM | FINGERS, cameras=CAMERAS, stamp=NOW, now=None):
    sensors.measure(list(joints), list(joints.values()), stamp, now or stamp)
    for camera in cameras:
        sensors.see(camera, FRAME, stamp, now or stamp)


@pytest.fixture
def sensors():
    return Sensors(PANDA, AgeLimits())


@settings(derandomize=True, max_examples=30)
@given(st.permutations([*(ARM | FINGERS).items(), ("wheel", 9.0)]), st.integers(0, 10))
def test_any_order_and_any_split_between_publishers_give_the_same_state(joints, split):
    sensors = Sensors(PANDA, AgeLimits())
    tell(sensors, dict(joints[:split]))
    tell(sensors, dict(joints[split:]))
    assert sensors.state(NOW).tolist() == [*ARM.values(), 0.75]


def test_finger_messages_do_not_make_a_silent_arm_look_fresh(sensors):
    tell(sensors)
    tell(sensors, FINGERS, stamp=NOW + 3 * SECOND)
    with pytest.raises(PavError, match=r"panda_joint1 is 3\.00 s old \(max_pause is 2 s\)"):
        sensors.state(NOW + 3 * SECOND)


@pytest.mark.parametrize(
    ("joints", "words"),
    [
        (ARM, "No position has come for panda_finger_joint1"),
        (dict.fromkeys(FR3.joint_names, 0.0), "panda_joint1, panda_joint2.*set robot:=fr3"),
        (ARM | FINGERS | {"panda_joint5": np.nan}, "panda_joint5 is nan"),
    ],
)
def test_nothing_stands_in_for_a_missing_joint(sensors, joints, words):
    tell(sensors, joints)
    with pytest.raises(PavError, match=words):
        sensors.state(NOW)


@pytest.mark.parametrize("positions", [[], list(ARM.values())])
def test_joint_states_with_more_names_than_positions_are_described(sensors, positions):
    sensors.measure([*ARM, *FINGERS], positions, NOW, NOW)
    with pytest.raises(PavError, match=f"have 9 names and {len(positions)} positions.*load_gripper:=true"):
        sensors.state(NOW)


def test_a_pause_makes_the_arm_wait_and_so_do_the_late_messages_after_it(sensors):
    tell(sensors)
    assert not sensors.is_overdue(NOW + SECOND // 10, CAMERAS)
    for now, stamp, waits in ((0.2, 0, True), (0.8, 0.1, True), (0.9, 0.9, False)):
        now = NOW + round(now * SECOND)
        tell(sensors, stamp=NOW + round(stamp * SECOND), now=now)
        assert sensors.is_overdue(now, CAMERAS) == waits
        assert not list(sensors.faults(now))


def test_messages_that_stay_late_are_waited_for_no_longer_than_a_silence(sensors):
    tell(sensors)
    tell(sensors, stamp=NOW + 2 * SECOND, now=NOW + 3 * SECOND)
    with pytest.raises(PavError, match=r"stamped 1\.00 s behind"):
        sensors.state(NOW + 3 * SECOND)


def test_only_the_cameras_that_the_policy_uses_are_needed(sensors):
    tell(sensors, cameras=("front", "wrist"))
    assert list(sensors.observe(NOW, "go", ("front", "wrist")).images) == ["front", "wrist"]
    with pytest.raises(PavError, match="No frame has come from the side camera"):
        sensors.observe(NOW, "go")


def test_a_frozen_camera_is_stale_and_a_still_scene_is_not(sensors):
    later = NOW + 6 * SECOND // 10
    tell(sensors)
    tell(sensors, cameras=("front", "wrist"), stamp=later)
    sensors.see("side", FRAME, NOW, later)
    assert [fault.cause for fault in sensors.faults(later, allow_pause=False)] == [
        "The newest frame of the side camera is 0.60 s old (max_camera_age is 0.5 s)"
    ]


@pytest.mark.parametrize(("offset", "words"), [(500, "behind"), (-3, "ahead of")])
def test_stamps_from_another_clock_are_named_as_such(sensors, offset, words):
    tell(sensors, now=NOW + offset * SECOND)
    with pytest.raises(PavError, match=f"{words} this node's clock.*use_sim_time"):
        sensors.state(NOW + offset * SECOND)


def test_unstamped_messages_age_from_their_arrival(sensors):
    tell(sensors, stamp=0, now=NOW)
    assert not list(sensors.faults(NOW))
    assert "0.70 s old" in next(sensors.faults(NOW + 7 * SECOND // 10, allow_pause=False)).cause


@pytest.mark.parametrize(
    ("robot", "words"), [(FR3, "set joint_prefix:=fr3v2"), (PANDA, "robot:=fr3 joint_prefix:=fr3v2")]
)
def test_joints_under_another_prefix_are_listed_and_the_prefix_can_be_set(robot, words):
    joints = {name.replace("panda", "fr3v2"): position for name, position in (FINGERS | ARM).items()}
    sensors, renamed = (
        Sensors(robot, AgeLimits()),
        Sensors(RobotChoice(robot="fr3", joint_prefix="fr3v2_").load_robot(), AgeLimits()),
    )
    for one in (sensors, renamed):
        tell(one, joints)
    with pytest.raises(PavError, match=f"name fr3v2_finger_joint1, .*fr3v2_joint7.*{words}"):
        sensors.state(NOW)
    assert renamed.state(NOW).tolist() == [*ARM.values(), 0.75]


def test_a_malformed_frame_brakes_the_arm_at_once_and_is_named_if_it_lasts(sensors):
    cut_short = SimpleNamespace(**vars(FRAME) | {"data": FRAME.data[:-1]})
    tell(sensors)
    for now in (NOW + SECOND // 5, NOW + 3 * SECOND):
        tell(sensors, cameras=CAMERAS[1:], stamp=now)
        sensors.see(CAMERAS[0], cut_short, now, now)
        assert sensors.is_overdue(now, CAMERAS)
        assert len(list(sensors.faults(now))) == (now > NOW + 2 * SECOND)
    with pytest.raises(PavError, match=f"The {CAMERAS[0]} camera: .* bytes in rows of"):
        sensors.state(now, CAMERAS)
    tell(sensors, stamp=now + 1)
    assert not sensors.is_overdue(now + 1, CAMERAS)
