"""A simulated Franka in real time, with its cameras, behind the interfaces of the real drivers."""

from array import array

import numpy as np
from builtin_interfaces.msg import Time
from pydantic import Field
from rclpy.node import Node
from rclpy.publisher import Publisher
from sensor_msgs.msg import Image, JointState
from std_msgs.msg import Header
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory

from pav_core.evaluation.envs.registry import open_env
from pav_core.records.arrays import Image as Pixels
from pav_core.records.episode import CONTROL_RATE
from pav_core.records.errors import PavError
from pav_core.records.observation import CAMERAS
from pav_msgs.msg import Verdict
from pav_msgs.srv import ResetScene
from pav_ros.common.mailbox import Mailbox
from pav_ros.common.parameters import read_parameters
from pav_ros.common.presence import Executors
from pav_ros.common.profiles import SIMULATOR, DriverSettings, find_profile
from pav_ros.common.running import nanoseconds, run_node
from pav_ros.franka_sim.arm import Arm
from pav_ros.franka_sim.hand import Hand

_JOINT_RATE = 2 * CONTROL_RATE
_SERVO_PERIOD = 1 / 60
_MAX_CATCH_UP = 2.0
"""s of physics after a stall; the rest is skipped."""
_PAUSE = 0.4
"""s: the longest pause that was seen in the real FR3 driver's state."""
_OVERVIEW_SIZE = (640, 480)


class SimSettings(DriverSettings):
    """Simulates the arm, its driver and its cameras. `robot` says which driver it plays."""

    task: str = Field("place_cube", description="The scene: a simulated task's name, such as stack_cubes")
    seed: int = Field(0, ge=0, lt=2**31, description="The first scene's seed")
    judge: bool = Field(True, description="Whether to tell success and failure on /pav/verdict")
    gripper_delay: float = Field(
        0.0, ge=0, le=10, description="s: how long the hand takes to start on a goal"
    )
    pause_every: float = Field(
        20.0,
        ge=0,
        le=3600,
        description="s: the driver's messages pause for 0.4 s this often, as a real one's do when another "
        "ROS process starts; 0 never. It applies when a real driver is played, not with robot:=sim",
    )


class FrankaSim(Node):
    """The physics runs only when something is to be published, catching up with the clock.

    Trajectories take effect at the time they were sent, so a late simulator moves the arm just the same.
    """

    def __init__(self) -> None:
        super().__init__(SIMULATOR)
        if self.get_parameter("use_sim_time").value:
            raise PavError("franka_sim runs on the system's clock", "Leave use_sim_time off")
        settings = read_parameters(self, SimSettings)
        profile = find_profile(settings)
        if not (profile.is_franka and (robot := settings.load_robot())):
            raise PavError(
                "franka_sim plays only a Franka whose URDF is a file", "For another arm, start stand_in"
            )
        self._executors, self._command_topic = Executors(self), profile.trajectory_topic
        self._env = open_env(settings.task, robot)
        self._env.use_driver_gains()
        self._env.render()  # Slow the first time, and it may fail.
        self._keep_off_other_arms()
        self._arm = Arm(self, self._env, profile)
        self._hand = Hand(self, self._env, profile, settings.gripper_delay)
        self._trajectories = Mailbox(self, JointTrajectory, profile.trajectory_topic, 100)
        self._finger_names = [robot.hand.joint, robot.hand.joint.removesuffix("1") + "2"]
        self._joints = self.create_publisher(JointState, profile.joint_topic, 10)
        self._fingers = self.create_publisher(JointState, profile.name(profile.gripper, "joint_states"), 1)
        self._cameras = {
            name: self.create_publisher(Image, f"/camera/{name}/image_raw", 2) for name in CAMERAS
        }
        self._overview = self.create_publisher(Image, "/camera/overview/image_raw", 2)
        self._verdicts = self.create_publisher(Verdict, "/pav/verdict", 10) if settings.judge else None
        self.create_service(ResetScene, "/pav/reset_scene", self._on_reset)
        self.create_service(Trigger, "~/reflex", self._on_reflex)
        self.create_subscription(JointState, "~/guide", self._on_guide, 1)
        self._reset(settings.seed)
        self._ticks = 0
        self._pause_every, self._started_at = 0 if profile.simulated else settings.pause_every, self._time
        self.create_timer(1 / _JOINT_RATE, self._tick)
        self.get_logger().info(f"Simulating {settings.task} from scene {settings.seed}")

    @property
    def _is_pausing(self) -> bool:
        every = self._pause_every
        return every > 0 and (self._time - self._started_at) % (every + _PAUSE) > every

    def _keep_off_other_arms(self) -> None:
        """Their executor would take these joints and pictures for its robot's."""
        for executor in self._executors.news():
            if executor.command_topic != self._command_topic:
                raise PavError(
                    f"An executor in this ROS domain ({executor.process}) commands {executor.command_topic}, "
                    "which may be a real arm",
                    "Give the simulator another ROS_DOMAIN_ID",
                )

    def _reset(self, seed: int) -> Time:
        self._hand.stop()
        self._env.reset(seed)
        self._arm.reset()
        list(self._trajectories.take())  # They were meant for the old scene.
        self._seed = seed
        stamp = self.get_clock().now().to_msg()
        self._time = nanoseconds(stamp) * 1e-9
        return stamp

    def _catch_up(self) -> Time:
        stamp = self.get_clock().now().to_msg()
        now = nanoseconds(stamp) * 1e-9
        self._time = min(max(self._time, now - _MAX_CATCH_UP), now)
        for trajectory, sent in self._trajectories.take():
            self._advance(min(sent, now))
            self._arm.receive(trajectory, self._time)
        self._advance(now)
        return stamp

    def _advance(self, until: float) -> None:
        while self._time < until:
            end = min(self._time + _SERVO_PERIOD, until)
            self._arm.advance(self._time, end - self._time)
            self._hand.update(end - self._time)
            self._time = end

    def _tick(self) -> None:
        self._keep_off_other_arms()
        header = Header(stamp=self._catch_up())
        if not self._is_pausing:
            self._arm.report(header.stamp, self._time)
        # As with joint_state_publisher, a pause repeats the last angles under new stamps.
        positions, velocities = self._arm.reported_joints
        fingers = [self._env.gripper_width() / 2] * 2
        self._joints.publish(
            JointState(
                header=header,
                name=self._env.robot.joint_names + self._finger_names,
                position=positions.tolist() + fingers,
                velocity=[*velocities.tolist(), 0.0, 0.0],
            )
        )
        self._ticks += 1
        if self._ticks % 2 == 0:
            self._fingers.publish(JointState(header=header, name=self._finger_names, position=fingers))
            self._publish_scene(header)
        if self._overview.get_subscription_count():
            _publish_image(self._overview, header, self._env.render_overview(*_OVERVIEW_SIZE))

    def _publish_scene(self, header: Header) -> None:
        if self._verdicts is not None:
            outcome, reason = self._env.verdict() or ("", "")
            self._verdicts.publish(
                Verdict(header=header, outcome=outcome, reason=reason, initial_state_id=str(self._seed))
            )
        if any(camera.get_subscription_count() for camera in self._cameras.values()):
            for name, pixels in self._env.render().items():
                _publish_image(self._cameras[name], header, pixels)

    def _on_reset(self, request: ResetScene.Request, response: ResetScene.Response) -> ResetScene.Response:
        response.stamp = self._reset(request.seed)
        return response

    def _on_reflex(self, request: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        self._catch_up()
        self._arm.reflex("asked for")
        response.success = True
        return response

    def _on_guide(self, pose: JointState) -> None:
        """Move the named joints of a stopped arm, as an operator's hand would."""
        robot, wanted = self._env.robot, dict(zip(pose.name, pose.position, strict=False))
        joints = np.array(
            [wanted.get(name, now) for name, now in zip(robot.joint_names, self._env.joints(), strict=True)]
        )
        if self._arm.controlled or not ((robot.lower <= joints) & (joints <= robot.upper)).all():
            self.get_logger().error("Only a stopped arm can be guided, and only within its joint limits")
        else:
            self._env.displace(joints)


def _publish_image(publisher: Publisher, header: Header, pixels: Pixels) -> None:
    height, width, _ = pixels.shape
    data = array("B", pixels.tobytes())  # rclpy checks any other sequence byte by byte.
    publisher.publish(
        Image(header=header, height=height, width=width, encoding="rgb8", step=3 * width, data=data)
    )


def main() -> int:
    return run_node(FrankaSim)
