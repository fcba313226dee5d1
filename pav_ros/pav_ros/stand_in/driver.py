"""An ideal arm behind what ros2_control offers: a trajectory controller, its state, and the manager's list.

The arm is exactly where its controller wants it. Times are in s.
"""

from typing import Any

import numpy as np
from builtin_interfaces.msg import Time
from rclpy.node import Node
from std_msgs.msg import Float64
from trajectory_msgs.msg import JointTrajectory

from pav_core.arm.robot.description import Robot
from pav_core.records.arrays import Floats
from pav_ros.common.profiles import Profile, interface
from pav_ros.stand_in.hands import ActionHand, HandJoint, TrajectoryHand
from pav_ros.stand_in.trajectory_controller import RejectedTrajectory, TrajectoryController

_LIMIT_SLACK = 1e-6


class Driver:
    def __init__(
        self, node: Node, profile: Profile, robot: Robot, action: str = "ParallelGripperCommand"
    ) -> None:
        """`action` is the one that a hand of kind gripper_action takes."""
        self.speed_scaling = 1.0
        """As a UR's slider sets it: the controller's time passes at this rate between two messages."""
        self._log, self._profile, self._robot = node.get_logger(), profile, robot
        self.hand = _make_hand(node, profile, action)
        self.joints, self._velocities = robot.home, np.zeros(robot.joints)
        self._controller = TrajectoryController(profile.file.controller_joints, self._controlled()[0])
        self._is_active, self._played = True, 0.0
        self._state_type = interface("control_msgs/msg/JointTrajectoryControllerState")
        self._states = node.create_publisher(self._state_type, profile.controller_state_topic, 1)
        self._scalings = (
            node.create_publisher(Float64, profile.scaling_topic, 10) if profile.scaling_topic else None
        )
        listing = interface("controller_manager_msgs/srv/ListControllers")
        node.create_service(listing, profile.name("controller_manager/list_controllers"), self._on_list)

    def positions(self) -> dict[str, float]:
        """What the joint states say. A continuous joint wraps round at ±π, as on some real arms."""
        angles = self._robot.nearest(self.joints, np.zeros(len(self.joints)))
        positions = dict(zip(self._robot.joint_names, angles.tolist(), strict=True))
        return positions | ({self._robot.hand.joint: self.hand.position} if self.hand else {})

    def receive(self, trajectory: JointTrajectory, now: float) -> None:
        try:
            if self._is_active:
                self._controller.receive(trajectory, now, *self._controlled())
                self._played = now
        except RejectedTrajectory as reason:
            self._log.error(f"The controller rejects a trajectory: {reason}", throttle_duration_sec=1.0)

    def advance(self, start: float, seconds: float) -> None:
        self._played += self.speed_scaling * seconds
        robot, (reference, speeds, _) = self._robot, self._controller.sample(self._played)
        joints, velocities = reference[: robot.joints], self.speed_scaling * speeds[: robot.joints]
        is_inside = (robot.lower - _LIMIT_SLACK <= joints) & (joints <= robot.upper + _LIMIT_SLACK)
        if not (is_inside & (np.abs(velocities) <= robot.velocity)).all():
            self.stop("a joint's limit of position or velocity")
        if self._is_active:
            self.joints, self._velocities = joints, velocities
        if self.hand:
            if self._profile.file.hand_is_in_controller:
                self.hand.target = float(reference[-1])
            self.hand.advance(start + seconds, seconds)

    def stop(self, cause: str) -> None:
        """A protective stop, or a fault of the hardware: the manager deactivates the controller."""
        if self._is_active:
            self._log.error(f"Protective stop: {cause}")
        self._is_active, self._velocities = False, np.zeros(len(self.joints))
        self._controller.hold(self._controlled()[0])

    def resume(self) -> None:
        self._is_active = True

    def report(self, stamp: Time, now: float) -> None:
        if self._scalings:
            self._scalings.publish(Float64(data=100.0 * self.speed_scaling * self._is_active))
        if self._is_active:
            state = self._state_type(joint_names=self._profile.file.controller_joints)
            state.header.stamp = stamp
            state.reference.positions = self._controller.sample(self._played)[0].tolist()
            state.feedback.positions = [self.positions()[name] for name in state.joint_names]
            if hasattr(state, "speed_scaling_factor"):
                state.speed_scaling_factor = self.speed_scaling
            self._states.publish(state)

    def _controlled(self) -> tuple[Floats, Floats]:
        """The positions and velocities of the controller's joints."""
        hand = [self.hand.position] if self.hand and self._profile.file.hand_is_in_controller else []
        return np.append(self.joints, hand), np.append(self._velocities, np.zeros(len(hand)))

    def _on_list(self, request: Any, response: Any) -> Any:
        file, state_type = self._profile.file, interface("controller_manager_msgs/msg/ControllerState")
        kind = (
            "ur_controllers/ScaledJointTrajectoryController"
            if self._scalings
            else TrajectoryHand.controller_type
        )
        controllers = [(file.controller, kind, file.controller_joints, self._is_active)]
        if self.hand and self.hand.controller_type:
            controllers.append((file.hand.controller, self.hand.controller_type, [file.hand.joint], True))
        response.controller = [
            state_type(
                name=name,
                type=kind,
                state="active" if is_active else "inactive",
                claimed_interfaces=[f"{joint}/position" for joint in joints if is_active],
            )
            for name, kind, joints, is_active in controllers
        ]
        return response


def _make_hand(node: Node, profile: Profile, action: str) -> HandJoint | None:
    if profile.file.hand.kind == "none":
        return None
    if profile.file.hand_is_in_controller:
        return HandJoint(profile)
    if profile.file.hand.kind == "trajectory":
        return TrajectoryHand(node, profile)
    return ActionHand(node, profile, action)
