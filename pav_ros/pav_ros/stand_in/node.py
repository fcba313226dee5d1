"""Plays the driver and the cameras of the arm in a robot file, in real time and without physics."""

import time
from array import array
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field
from rclpy.node import Node
from sensor_msgs.msg import Image, JointState
from std_msgs.msg import Float64, Header, String
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory

from pav_core.records.errors import PavError
from pav_ros.common.cameras import CameraSettings
from pav_ros.common.mailbox import Mailbox
from pav_ros.common.parameters import read_parameters
from pav_ros.common.profiles import STAND_IN, DriverSettings, find_profile
from pav_ros.common.robot_description import URDF_QOS
from pav_ros.common.running import full_topic_name, nanoseconds, other_publishers, run_node
from pav_ros.stand_in.driver import Driver

_RATE = 50
_TICKS_A_FRAME = 3
_HEIGHT, _WIDTH = 48, 64
_DISCOVERY_TIME = 1.0


class StandInSettings(CameraSettings, DriverSettings):
    """Plays the ros2_control driver of `robot`, with an ideal arm, so that you can rehearse without one.

    It needs the URDF as a file. `~/speed_scaling` (Float64, per cent) plays a UR's speed slider, and the
    services `~/stop` and `~/resume` a protective stop. A Franka is played by `franka_sim`.
    """

    robot: str = Field("ur5e", description="A robot file's path, or ur5e or so101")
    gripper_action: Literal["GripperCommand", "ParallelGripperCommand"] = Field(
        "ParallelGripperCommand", description="What a hand of kind gripper_action takes"
    )
    pictures: bool = Field(
        True, description="Publish noise on the cameras' topics; false leaves them to yours"
    )


class StandIn(Node):
    def __init__(self) -> None:
        super().__init__(STAND_IN)
        if self.get_parameter("use_sim_time").value:
            raise PavError("stand_in runs on the system's clock", "Leave use_sim_time off")
        settings = read_parameters(self, StandInSettings)
        profile = find_profile(settings)
        if profile.is_franka:
            raise PavError("stand_in plays no Franka driver", "Start franka_sim with the same parameters")
        if not (robot := settings.load_robot()):
            raise PavError(f"The robot file of {profile.file.name} names no URDF", "Add -p urdf:=FILE")
        self._joints = self.create_publisher(JointState, profile.joint_topic, 10)
        time.sleep(_DISCOVERY_TIME)
        self._keep_off_real_arms()
        urdf = String(data=Path(profile.file.urdf).read_text(encoding="utf-8-sig", errors="replace"))
        self.create_publisher(String, profile.urdf_topic, URDF_QOS).publish(urdf)
        self._driver = driver = Driver(self, profile, robot, settings.gripper_action)
        self._trajectories = Mailbox(self, JointTrajectory, profile.trajectory_topic, 100)
        topics = set(settings.camera_topics().values()) if settings.pictures else set()
        self._cameras = [self.create_publisher(Image, full_topic_name(self, topic), 2) for topic in topics]
        self.create_subscription(Float64, "~/speed_scaling", self._on_speed_scaling, 1)
        for name, act in (("stop", lambda: driver.stop("asked for")), ("resume", driver.resume)):
            self.create_service(
                Trigger, f"~/{name}", lambda *_, act=act: act() or Trigger.Response(success=True)
            )
        self._time, self._ticks, self._rng = time.time(), 0, np.random.default_rng(0)
        self.create_timer(1 / _RATE, self._tick)
        self.get_logger().info(f"Playing the driver of {robot.name}")

    def _keep_off_real_arms(self) -> None:
        """A rehearsal's goals would move the real arm."""
        if others := other_publishers(self, self._joints):
            raise PavError(
                f"{', '.join(others)} publishes {self._joints.topic_name}, and may be a real arm's driver",
                "Rehearse under another ROS_DOMAIN_ID",
            )

    def _on_speed_scaling(self, per_cent: Float64) -> None:
        self._tick()
        self._driver.speed_scaling = float(np.clip(np.nan_to_num(per_cent.data / 100), 0, 1))
        self._tick()

    def _advance(self, until: float) -> None:
        if until > self._time:
            self._driver.advance(self._time, until - self._time)
            self._time = until

    def _tick(self) -> None:
        """A trajectory takes effect at the time it was sent, so a late tick moves the arm just the same."""
        self._keep_off_real_arms()
        trajectories = list(self._trajectories.take())
        header = Header(stamp=self.get_clock().now().to_msg())
        for trajectory, sent in trajectories:
            self._advance(sent)
            self._driver.receive(trajectory, self._time)
        self._advance(nanoseconds(header.stamp) * 1e-9)
        self._driver.report(header.stamp, self._time)
        names, positions = zip(*sorted(self._driver.positions().items()), strict=True)
        self._joints.publish(JointState(header=header, name=names, position=positions))
        self._ticks += 1
        for camera in self._cameras if self._ticks % _TICKS_A_FRAME == 0 else ():
            data = array("B", self._rng.integers(112, 144, 3 * _HEIGHT * _WIDTH, np.uint8).tobytes())
            camera.publish(
                Image(
                    header=header, height=_HEIGHT, width=_WIDTH, encoding="rgb8", step=3 * _WIDTH, data=data
                )
            )


def main() -> int:
    return run_node(StandIn)
