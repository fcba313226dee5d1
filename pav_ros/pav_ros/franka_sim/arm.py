"""The arm as the Franka drivers offer it: trajectory controller, robot state, reflexes and recovery.

After a reflex the forks report it, keep their controller running, and follow it again once recovered.
franka_ros2 drops the hardware instead. On Humble its controllers stay active and repeat the last state;
the controller manager switches none that commands the arm until the hardware is back, and the driver passes
on no command until one has been started.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
from builtin_interfaces.msg import Time
from lifecycle_msgs.msg import State
from rclpy.action import ActionServer
from rclpy.action.server import ServerGoalHandle
from rclpy.node import Node
from trajectory_msgs.msg import JointTrajectory

from pav_ros.common.profiles import SIMULATOR, STATE_BROADCASTER, Mode, Profile, interface
from pav_ros.stand_in.trajectory_controller import RejectedTrajectory, TrajectoryController

if TYPE_CHECKING:
    from pav_core.plugins.franka.simulator.franka import FrankaEnv

_JOINT_BROADCASTER = "joint_state_broadcaster"
OTHER_CONTROLLER = "gravity_compensation_example_controller"
"""Loaded and inactive, as a stand-in for any other that claims the arm's joints."""
_LIMIT_SLACK = 0.01
"""rad by which the simulator's soft joint limits give."""


class Arm:
    def __init__(self, node: Node, env: "FrankaEnv", profile: Profile) -> None:
        self._log = node.get_logger()
        self._env = env
        self._profile = profile
        self._controller = TrajectoryController(profile.file.joints, env.joints())
        self._controllers = {profile.controller, OTHER_CONTROLLER, _JOINT_BROADCASTER, STATE_BROADCASTER}
        self._state = profile.state_type()
        self._state.header.frame_id = SIMULATOR
        self._state_publisher = node.create_publisher(profile.state_type, profile.state_topic, 1)
        self.reset()
        for kind, name, callback in (
            ("ListControllers", "list_controllers", self._on_list),
            ("SwitchController", "switch_controller", self._on_switch),
            ("SetHardwareComponentState", "set_hardware_component_state", self._on_hardware_state),
        ):
            service = interface(f"controller_manager_msgs/srv/{kind}")
            node.create_service(service, profile.name("controller_manager", name), callback)
        self._reference_publisher = None
        if profile.official:
            self._recovery = interface("franka_msgs/action/ErrorRecovery")
            ActionServer(node, self._recovery, profile.recovery_names[0], self._on_recovery_goal)
        else:
            service = interface("franka_msgs/srv/ErrorRecovery")
            node.create_service(service, profile.recovery_names[0], self._on_recovery_request)
            kind = interface("control_msgs/msg/JointTrajectoryControllerState")
            self._reference_publisher = node.create_publisher(kind, profile.controller_state_topic, 1)

    @property
    def controlled(self) -> bool:
        return not self._error and self._hardware_active and self._is_commanded

    def reset(self) -> None:
        """As after a fresh start of the driver."""
        self._error = False
        self._hardware_active = self._is_commanded = True
        self._active = self._controllers - {OTHER_CONTROLLER}
        self._controller.hold(self._env.joints())
        self.reported_joints = self._env.joints(), self._env.joint_velocities()

    def receive(self, trajectory: JointTrajectory, now: float) -> None:
        try:
            self._controller.receive(trajectory, now, self._env.joints(), self._env.joint_velocities())
        except RejectedTrajectory as reason:
            self._log.error(f"The controller rejects a trajectory: {reason}", throttle_duration_sec=1.0)

    def advance(self, start: float, seconds: float) -> None:
        position, velocity, _ = self._controller.sample(start + seconds / 2)
        if self.controlled and not np.isfinite([position, velocity]).all():
            self.reflex("a command that is not finite")
        if not self.controlled:
            position, velocity = self._env.joints(), np.zeros_like(velocity)
        self._env.drive(position, velocity, seconds)
        robot, joints = self._env.robot, self._env.joints()
        if (np.abs(self._env.joint_velocities()) > robot.velocity).any():
            self.reflex("a joint velocity limit")
        elif ((joints < robot.lower - _LIMIT_SLACK) | (joints > robot.upper + _LIMIT_SLACK)).any():
            self.reflex("a joint position limit")

    def reflex(self, cause: str) -> None:
        if not self._error:
            self._log.error(f"Reflex stop: {cause}")
            self._env.displace(self._env.joints())
            self._error = True
            self._hardware_active = self._is_commanded = not self._profile.official

    def report(self, stamp: Time, now: float) -> None:
        """Publish the robot state, and refresh `reported_joints` where the driver would."""
        if self._hardware_active:
            self._state.time = now
            is_driven = self.controlled or OTHER_CONTROLLER in self._active
            self._state.robot_mode = int(
                Mode.REFLEX if self._error else Mode.MOVE if is_driven else Mode.IDLE
            )
            if _JOINT_BROADCASTER in self._active:
                self.reported_joints = self._env.joints(), self._env.joint_velocities()
            if self._profile.official:
                self._state.measured_joint_state.position = self._env.joints().tolist()
            else:
                self._state.q = self._env.joints()
        if (publisher := self._reference_publisher) and publisher.get_subscription_count():
            state = publisher.msg_type(joint_names=self._profile.file.joints)
            state.header.stamp, state.reference.positions = stamp, self._controller.sample(now)[0].tolist()
            publisher.publish(state)
        if STATE_BROADCASTER in self._active:
            self._state.header.stamp = stamp
            self._state_publisher.publish(self._state)

    def _on_recovery_request(self, request: Any, response: Any) -> Any:
        response.success, response.error = self._error, "" if self._error else "No errors"
        self._error = False
        return response

    def _on_recovery_goal(self, goal: ServerGoalHandle) -> Any:
        self._error = False
        goal.succeed()
        return self._recovery.Result()

    def _on_hardware_state(self, request: Any, response: Any) -> Any:
        activate = request.target_state.id == State.PRIMARY_STATE_ACTIVE
        response.ok = request.name == self._profile.hardware_component and not (activate and self._error)
        if response.ok:
            self._is_commanded &= activate and self._hardware_active
            self._hardware_active = activate
        return response

    def _on_list(self, request: Any, response: Any) -> Any:
        for name in sorted(self._controllers):
            is_active = name in self._active
            claims = is_active and name in (self._profile.controller, OTHER_CONTROLLER)
            response.controller.append(
                interface("controller_manager_msgs/msg/ControllerState")(
                    name=name,
                    state="active" if is_active else "inactive",
                    claimed_interfaces=[f"{joint}/effort" for joint in self._profile.file.joints if claims],
                )
            )
        return response

    def _on_switch(self, request: Any, response: Any) -> Any:
        asked = set(request.deactivate_controllers), set(request.activate_controllers)
        stop = asked[0] & self._active
        start = asked[1] & (self._controllers - (self._active - stop))
        controller = self._profile.controller
        response.ok = (
            (request.strictness != request.STRICT or (stop, start) == asked)
            and (self._hardware_active or not (start or controller in stop))
            and not {controller, OTHER_CONTROLLER} <= (self._active - stop) | start
        )
        if response.ok:
            self._active = (self._active - stop) | start
            self._is_commanded = controller in start or (self._is_commanded and controller not in stop)
            if controller in start:
                self._controller.hold(self._env.joints())
        return response
