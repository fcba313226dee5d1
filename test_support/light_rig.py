"""Any arm's driver and three noisy cameras, without physics, whose data can be made to end or to lie.

The controllers, the robot state, recovery and the hand are those of franka_sim and stand_in.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from harness import Process, Processes, Ros, killable, wait_for
from plain_robot import STATED
from rclpy.node import Node
from sensor_msgs.msg import Image, JointState
from small_arms import URDFS
from trajectory_msgs.msg import JointTrajectory

from pav_core.arm.robot.description import Robot
from pav_core.records.observation import CAMERAS
from pav_msgs.msg import RobotStatus
from pav_ros.common.mailbox import Mailbox
from pav_ros.common.profiles import DriverSettings, Profile, find_profile
from pav_ros.franka_sim.arm import Arm
from pav_ros.franka_sim.hand import Hand
from pav_ros.stand_in.driver import Driver

RATE = 30
_ENCODER_NOISE = 1e-5


class IdealArm:
    """In the place of the simulator: joints that are where the controller wants them."""

    def __init__(self, robot: Robot) -> None:
        self.robot = robot
        self._joints, self._velocities = robot.home, np.zeros(7)
        self._width = self._wanted_width = 2 * robot.hand.open
        self.hand_is_stuck = False

    def joints(self) -> np.ndarray:
        return self._joints

    def joint_velocities(self) -> np.ndarray:
        return self._velocities

    def gripper_width(self) -> float:
        return self._width

    def displace(self, joints: np.ndarray) -> None:
        self._joints, self._velocities = joints, np.zeros(7)

    def move_gripper(self, width: float, speed: float = 0.1) -> None:
        self._wanted_width = width

    def drive(self, position: np.ndarray, velocity: np.ndarray, seconds: float) -> None:
        self._joints, self._velocities = position + velocity * seconds / 2, velocity
        if not self.hand_is_stuck:
            self._width += float(np.clip(self._wanted_width - self._width, -0.1 * seconds, 0.1 * seconds))


class LightFranka(Arm):
    """franka_sim's driver around an ideal arm, with the methods of stand_in's."""

    def __init__(self, node: Node, profile: Profile, robot: Robot) -> None:
        self.env = IdealArm(robot)
        super().__init__(node, self.env, profile)
        self._hand = Hand(node, self.env, profile, 0.0)
        self.fingers = node.create_publisher(JointState, profile.name(profile.gripper, "joint_states"), 1)

    @property
    def joints(self) -> np.ndarray:
        return self.env.joints()

    def positions(self) -> dict[str, float]:
        robot = self.env.robot
        return dict(
            zip(
                [*robot.joint_names, robot.hand.joint],
                [*self.joints, self.env.gripper_width() / 2],
                strict=True,
            )
        )

    def advance(self, start: float, seconds: float) -> None:
        step = min(seconds, 1 / RATE)
        super().advance(start + seconds - step, step)
        self._hand.update(seconds)


class LightDriver:
    def __init__(self, ros: Ros, **names: object) -> None:
        """`names` are the launch's. The shipped ur5e and so101 get the small URDFs."""
        node = self._node = ros.node
        self.names = {"robot": "fr3", "controller": node.get_name()} | names
        if urdf := URDFS.get(self.names["robot"]):
            self.names.setdefault("urdf", str(urdf))
        settings = DriverSettings(**self.names)
        self.profile = profile = find_profile(settings)
        self.robot = settings.load_robot()
        self.arm = (LightFranka if profile.is_franka else Driver)(node, profile, self.robot)
        self.env = self.arm.env if profile.is_franka else None
        self.tamper: dict[str, Callable[[Any], Any]] = {}
        """By camera, `joints`, `state` or `commands`: what becomes of each message. None drops it."""
        self.commands: list[tuple[float, JointTrajectory, np.ndarray]] = []
        """When each was sent, and the arm's true pose then."""
        self._trajectories = Mailbox(node, JointTrajectory, profile.trajectory_topic, 100)
        self._joints = node.create_publisher(JointState, profile.joint_topic, 10)
        self._cameras = {
            name: node.create_publisher(Image, f"/camera/{name}/image_raw", 1) for name in CAMERAS
        }
        self._rng = np.random.default_rng(0)
        self._time, self._ticks = time.time(), 0
        node.create_timer(1 / RATE, self._tick)

    def start_bridge(self, processes: Processes, **parameters: object) -> Process:
        return processes.node(self.profile.bridge, **self.names | parameters)

    def start_executor(self, processes: Processes, **parameters: object) -> Process:
        remapping = ("-r", f"/pav/joint_targets:={self.profile.trajectory_topic}")
        names = self.names | {"needs_bridge": True}
        return processes.node("executor", *remapping, **STATED | names | parameters)

    def pass_time(self, seconds: float) -> None:
        until = self._ticks + seconds * RATE
        wait_for(lambda: self._ticks >= until, "the driver")

    def _tampered(self, name: str, message: Any) -> Any:
        return self.tamper.get(name, lambda message: message)(message)

    def _advance(self, until: float) -> None:
        if (seconds := until - self._time) > 0:
            self.arm.advance(self._time, seconds)
            self._time = until

    def _tick(self) -> None:
        stamp = self._node.get_clock().now().to_msg()
        for trajectory, sent in self._trajectories.take():
            self._advance(sent)
            self.commands.append((sent, trajectory, self.arm.joints))
            if self._tampered("commands", trajectory):
                self.arm.receive(trajectory, self._time)
        self._advance(stamp.sec + stamp.nanosec * 1e-9)
        if self._tampered("state", True):
            self.arm.report(stamp, self._time)
        positions, count = self.arm.positions(), self.robot.joints
        measured = np.array(list(positions.values()))
        measured[:count] += self._rng.normal(0, _ENCODER_NOISE, count)
        joints = JointState(name=list(positions), position=measured.tolist())
        joints.header.stamp = stamp
        if joints := self._tampered("joints", joints):
            self._joints.publish(joints)
        self._ticks += 1
        if self._ticks % 2:
            return
        if self.profile.is_franka:
            self.arm.fingers.publish(JointState(name=[self.robot.hand.joint], position=[measured[-1]]))
        for name, publisher in self._cameras.items():
            frame = Image(height=6, width=8, encoding="rgb8", step=24)
            frame.header.stamp = stamp
            frame.data.frombytes(self._rng.integers(120, 124, 6 * 24, np.uint8).tobytes())
            if frame := self._tampered(name, frame):
                publisher.publish(frame)


def repeating(field: str) -> Callable[[Any], Any]:
    """For `tamper`: every message gets this field of the first."""
    first: list[Any] = []

    def repeat(message: Any) -> Any:
        first[:] = first or [getattr(message, field)]
        setattr(message, field, first[0])
        return message

    return repeat


def with_positions(change: Callable[[np.ndarray], Any]) -> Callable[[JointState], JointState]:
    """For `tamper`: other values for the arm's joints and the finger."""

    def rewrite(message: JointState) -> JointState:
        message.position = list(map(float, change(np.array(message.position))))
        return message

    return rewrite


def default_angles(robot: Robot) -> Callable[[JointState], JointState]:
    """What joint_state_publisher says without a source: 0 or, where that is out of range, the middle."""
    ends = zip(robot.lower, robot.upper, strict=True)
    angles = [0 if lower < 0 < upper else (lower + upper) / 2 for lower, upper in ends]
    return with_positions(lambda true: [*angles, true[-1]])


def start_tool(processes: Processes) -> Process:
    """An operator's tool with a long goal, which may get `kill -9`."""
    with killable():
        return processes.module("pav_ros.send", "goal:=episode", "max_steps:=2000")


def wait_until_ready(statuses: list[RobotStatus]) -> None:
    seen = len(statuses)
    wait_for(lambda: len(statuses) > seen and statuses[-1].ready, "the bridge to be ready")
