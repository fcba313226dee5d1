"""A robot is a file and a URDF. A wrong one is refused in a line that lists what is there."""

import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from live_world import INFO
from mujoco_urdf import reference_poses
from small_arms import URDFS, robot_file, small_robot

from pav_core.arm.robot.description import load_robot
from pav_core.arm.robot.draft import Controller, draft
from pav_core.arm.robot.recorded import describe, recorded_box, recorded_robot
from pav_core.arm.robot.robot_file import SHIPPED_ROBOTS
from pav_core.arm.robot.urdf import read_urdf
from pav_core.records.errors import PavError

SIX, FIVE = small_robot("ur5e"), small_robot("so101")
SAMPLES = Path(__file__).with_name("samples")


def poses_of(robot, count=20):
    return np.random.default_rng(0).uniform(-1.5, 1.5, (count, robot.joints))


def edited(tmp_path, *changes):
    text = URDFS["ur5e"].read_text()
    for old, new in changes:
        assert old in text
        text = text.replace(old, new, 1)
    (tmp_path / "arm.urdf").write_text(text)
    return tmp_path / "arm.urdf"


@pytest.mark.parametrize("name", SHIPPED_ROBOTS)
def test_forward_kinematics_agree_with_mujoco(name):
    robot = small_robot(name)
    joints = poses_of(robot)
    expected = reference_poses(URDFS.get(name) or Path(robot.file.urdf), robot, joints)
    assert robot.chain.pose(joints) == pytest.approx(expected, abs=1e-9)
    assert robot.chain.position(joints) == pytest.approx(expected[:, :3, 3], abs=1e-9)
    assert robot.chain.points(joints)[:, -1] == pytest.approx(expected[:, :3, 3], abs=1e-9)


@pytest.mark.parametrize("base", ["world", "base", "base_link"])
def test_any_axes_order_of_joints_and_fixed_base_will_do(tmp_path, base):
    urdf = edited(
        tmp_path,
        ('"0 0 -1"', '"0.36 -0.48 0.8"'),
        ('<origin xyz="0.4 0 0" rpy="0 0 0"/>', '<origin xyz="0.4 0.1 -0.2" rpy="0.3 -1.1 2"/>'),
        ('<origin xyz="0 0.1 0" rpy="0 0 0"/><axis xyz="0 1 0"/>', ""),
    )
    names = sorted(SIX.joint_names)
    robot = load_robot(str(robot_file(tmp_path, "ur5e", urdf="arm.urdf", joints=names, base=base)))
    joints = poses_of(robot)
    assert robot.chain.pose(joints) == pytest.approx(reference_poses(urdf, robot, joints), abs=1e-9)
    assert robot.chain.position(joints) == pytest.approx(robot.chain.pose(joints)[:, :3, 3])
    assert (robot.upper[0], robot.upper[-1]) == (3, np.inf)
    solved, reached = robot.chain.solve(robot.chain.pose(joints[:1] + 0.1), joints[0])
    assert reached.all()
    assert solved == pytest.approx(joints[:1] + 0.1, abs=1e-3)


def test_the_frankas_keep_their_published_geometry_to_the_last_bit():
    joints, (x, y, z) = poses_of(panda := small_robot("panda"), 1000), (0, 0, 0.107 + 0.1034)
    table = [
        (0, 0.333, 0),
        (0, 0, -1),
        (0, 0.316, 1),
        (0.0825, 0, 1),
        (-0.0825, 0.384, -1),
        (0, 0, 1),
        (0.088, 0, 1),
    ]
    for angle, (a, d, quarters) in zip(joints.T[::-1], table[::-1], strict=True):
        x, y, z = np.cos(angle) * x - np.sin(angle) * y + a, np.sin(angle) * x + np.cos(angle) * y, z + d
        cos, sin = np.cos(quarters * np.pi / 2), np.sin(quarters * np.pi / 2)
        y, z = cos * y - sin * z, sin * y + cos * z
    for robot in (panda, small_robot("fr3")):
        assert np.array_equal(robot.chain.position(joints), np.column_stack([x, y, z]))
        assert np.array_equal(robot.home, np.array([0, -1, 0, -3, 0, 2, 1]) * np.pi / 4)


@pytest.mark.parametrize(("sideways", "is_reached"), [(0.05, True), (0.4, False)])
def test_five_joints_reach_the_point_and_take_the_nearest_orientation(sideways, is_reached):
    pose, cos, sin = FIVE.chain.pose(FIVE.home + 0.1), np.cos(sideways), np.sin(sideways)
    pose[:3, :3] = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]) @ pose[:3, :3]
    solved, reached = FIVE.chain.solve(pose[None], FIVE.home)
    assert reached[0] == is_reached
    assert FIVE.chain.position(solved[0]) == pytest.approx(pose[:3, 3], abs=1e-3)


def test_the_tighter_of_two_limits_holds(tmp_path):
    soft = '<safety_controller k_velocity="1" soft_lower_limit="-2" soft_upper_limit="9"/><limit lower="-6"'
    urdf = edited(tmp_path, ('<limit lower="-6"', soft))
    robot = load_robot(str(robot_file(tmp_path, "ur5e", velocity=[1, 9, 9, 9, 9, 2])), urdf)
    assert (robot.lower[0], robot.upper[0]) == (-2, 6)
    assert robot.velocity.tolist() == [1, 3, 3, 3, 3, 2]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"joints": [*SIX.joint_names[:5], "wrist3"]}, "no joint 'wrist3'. Choose from shoulder_pan_joint, "),
        (
            {"joints": SIX.joint_names[:5], "home": [0] * 5},
            "to robotiq_85_base_link are .*wrist_3_joint, and not",
        ),
        ({"joints": SIX.joint_names[:5] + SIX.joint_names[:1]}, "shoulder_pan_joint is named twice"),
        ({"fingertips": "tcp"}, "no link 'tcp'. Choose from world, base_link, .*tool0"),
        ({"fingertips": "knuckle"}, "robotiq_85_left_knuckle_joint, and not"),
        ({"base": "knuckle"}, "no chain leads outwards from knuckle"),
        ({"acceleration": None}, "acceleration: Field required"),
        ({"acceleration": [1, 2]}, "acceleration has 2 values for 6 joints: shoulder_pan_joint"),
        ({"acceleration": "1,5"}, "acceleration.0: Input should be a valid number"),
        ({"jerk": 0}, "jerk.0: Input should be greater than 0"),
        ({"jerk": True}, "jerk"),
        ({"home": [0, -90, 90, -90, -90, 0]}, "puts shoulder_lift_joint at -90, outside -6 to 6 rad"),
        ({"hand": None}, "hand: Field required"),
        ({"hand": "suction"}, "'franka', 'gripper_action', 'trajectory' or 'none'"),
        ({"hand": {"kind": "trajectory", "joint": "a"}}, "needs closed, controller, open"),
        ({"hand": SIX.hand.model_dump(exclude_unset=True) | {"closed": 255}}, "moves from 0 to 0.8"),
        ({"urdf": "nowhere.urdf"}, "Cannot read the URDF .*nowhere.urdf"),
        ({"urdf": None}, "takes its URDF from its driver"),
    ],
)
def test_a_wrong_file_is_refused(tmp_path, changes, words):
    with pytest.raises(PavError, match=words):
        load_robot(str(robot_file(tmp_path, "ur5e", **changes)))


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('lower="-3" upper="3" ', "", "no position limits for elbow_joint"),
        ('<limit velocity="3" effort="50"/>', "", "no velocity limit for wrist_3_joint"),
        ('upper="3" velocity="3"', 'upper="3" velocity="0"', "no velocity limit for elbow_joint"),
        ('upper="3" velocity="3"', 'upper="3"', "joint elbow_joint: .*velocity"),
        ('"elbow_joint" type="revolute"', '"elbow_joint" type="prismatic"', "elbow_joint is prismatic"),
        ('"0 0 -1"', '"0 0 0"', "the axis of wrist_2_joint is 0 0 0"),
        ('xyz="0.4 0 0"', 'xyz="0,4 0 0"', "joint wrist_1_joint"),
        ('xyz="0.4 0 0"', 'xyz="nan 0 0"', "joint wrist_1_joint: xyz.0"),
        ('<child link="base"/>', '<child link="wrist_1"/>', "have the child wrist_1"),
        ('"six">', '"six" xmlns:xacro="http://wiki.ros.org/xacro"><xacro:include/>', "xacro FILE"),
        ("</robot>", "", "is no XML"),
    ],
)
def test_a_wrong_urdf_is_refused(tmp_path, old, new, words):
    with pytest.raises(PavError, match=words):
        load_robot("ur5e", edited(tmp_path, (old, new)))


def test_a_urdf_that_stands_for_gigabytes_is_refused_at_once(tmp_path):
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
    (tmp_path / "a").write_text(f'<!DOCTYPE robot [<!ENTITY e0 "0123456789">{entities}]><robot>&e9;</robot>')
    started = time.process_time()
    with pytest.raises(PavError, match="is no XML"):
        read_urdf(tmp_path / "a")
    assert time.process_time() - started < 5


def test_a_file_as_typed_on_windows_gives_the_same_robot(tmp_path, capfd):
    text = SHIPPED_ROBOTS["ur5e"].read_text().replace("kind: gripper_action", "Kind: Gripper-Action")
    (tmp_path / "UR 5e.yaml").write_bytes(
        (text + "URDF: arm.urdf\n").replace("\n", "\r\n").encode("utf-8-sig")
    )
    urdf = edited(tmp_path, ("</robot>", "<ros2_control/></robot>"), ("<axis", '<dynamics D="1"/><axis'))
    urdf.write_bytes(urdf.read_text().replace("\n", "\r\n").encode("utf-16"))
    robot = load_robot(str(tmp_path / "UR 5e.yaml"))
    assert describe(robot) == describe(SIX).replace('"ur5e"', '"UR_5e"')
    assert not capfd.readouterr().err


def test_an_unknown_robot_gets_the_shipped_ones():
    with pytest.raises(PavError, match="choose from fr3, panda, so101, ur5e"):
        load_robot("ur5")


@pytest.mark.parametrize("name", SHIPPED_ROBOTS)
def test_a_bag_gives_its_robot_back(name):
    robot, box = small_robot(name), np.array([[0, -1, 0.1], [1, 1, 2]])
    info = replace(INFO, robot=name, robot_description=describe(robot, box))
    assert np.array_equal(recorded_robot(info).chain.pose(robot.home), robot.chain.pose(robot.home))
    assert np.array_equal(recorded_robot(info).upper, robot.upper)
    assert np.array_equal(recorded_box(info), box)


def test_stored_descriptions_still_open():
    stored = replace(INFO, robot_description=(SAMPLES / "robot_description-1.json").read_text())
    for robot in (recorded_robot(stored), load_robot(str(SAMPLES / "robot-1.yaml"), URDFS["so101"])):
        assert robot.chain.position(np.zeros(5)) == pytest.approx([0.39, 0, 0.23])
    assert recorded_robot(replace(INFO, robot="fr3")).joint_names[0] == "fr3_joint1"
    for unknown in ({"robot": ""}, {"robot": "ur5e"}, {"robot_description": "{"}):
        assert recorded_robot(replace(INFO, **unknown)) is None


def test_a_draft_moves_nothing_until_it_is_filled_in(tmp_path):
    names = ["gripper_joint", *sorted(FIVE.joint_names)]
    arm = Controller("all", "joint_trajectory_controller/JointTrajectoryController", names)
    text = draft(read_urdf(URDFS["so101"]), [arm], dict.fromkeys(names, 0.25), "")
    assert "one of gripper_link, gripper_frame_link" in text
    (path := tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(
        PavError, match=r"no value for fingertips, hand\.open, hand\.closed, acceleration, jerk"
    ):
        load_robot(str(path), URDFS["so101"])
    for key, value in {
        "fingertips": "gripper_link",
        "open": 1,
        "closed": 0,
        "acceleration": 5,
        "jerk": 9,
    }.items():
        text = text.replace(f"{key}:  #", f"{key}: {value}  #")
    path.write_text(text)
    robot = load_robot(str(path), URDFS["so101"])
    assert (robot.name, robot.joint_names, robot.home[0]) == ("mine", FIVE.joint_names, 0.25)
    assert (robot.hand.kind, robot.hand.controller, robot.hand.joint) == (
        "trajectory",
        "all",
        "gripper_joint",
    )
