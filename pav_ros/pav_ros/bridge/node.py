"""Between PAV and a ros2_control driver: the hand's goals, and whether the robot is ready.

The arm's targets do not pass through here, so nothing that the hand does can delay them.
"""

from action_msgs.msg import GoalStatus, GoalStatusArray
from pydantic import Field
from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.node import Node
from rclpy.qos import qos_profile_action_status_default
from std_msgs.msg import Float64
from std_srvs.srv import Trigger

from pav_core.arm.robot.sensors import MAX_PAUSE
from pav_core.records.errors import ErrorCode, PavError
from pav_msgs.msg import RobotStatus
from pav_ros.bridge.controllers import Controllers
from pav_ros.bridge.hands import DrivenHand, open_hand
from pav_ros.bridge.joints import ArmJoints
from pav_ros.bridge.watch import ControllerWatch, Watch
from pav_ros.common.parameters import read_parameters
from pav_ros.common.profiles import SIMULATOR, STAND_IN, DriverSettings, find_profile
from pav_ros.common.running import run_node

STATUS_PERIOD = 0.05


class BridgeSettings(DriverSettings):
    """Drives the hand, and reports whether the robot is ready. A Franka runs `franka_bridge` instead."""

    max_state_age: float = Field(
        MAX_PAUSE,
        ge=0.1,
        le=10,
        description="s: how long the robot's state may pause before that is a fault; the arm brakes sooner",
    )


class Bridge(Node):
    def __init__(self, name: str = "bridge", kind: type[BridgeSettings] = BridgeSettings) -> None:
        super().__init__(name)
        settings = read_parameters(self, kind)
        self._profile = profile = find_profile(settings)
        if profile.bridge != name:
            raise PavError(f"The robot {profile.file.name} needs the node {profile.bridge}", "Start that one")
        self._joints = ArmJoints(self, profile)
        self._controllers = Controllers(self, profile)
        self._watch, self._hand = self._connect(settings)
        self._has_listener = self._has_other_goal = False
        self._status = RobotStatus()
        self._status_publisher = self.create_publisher(RobotStatus, "/pav/robot_status", 10)
        if hand := self._hand:
            self.create_subscription(
                Float64, "/pav/gripper_target", lambda target: hand.command(target.data), 10
            )
        self._other_goals = profile.name(profile.controller, "follow_joint_trajectory")
        self.create_subscription(
            GoalStatusArray,
            f"{self._other_goals}/_action/status",
            self._on_other_goals,
            qos_profile_action_status_default,
        )
        # In its own group, so that the node goes on working while a recovery waits for the driver.
        self.create_service(
            Trigger, "/pav/recover", self._on_recover, callback_group=MutuallyExclusiveCallbackGroup()
        )
        self.create_timer(STATUS_PERIOD, self._tick)

    def _connect(self, settings: BridgeSettings) -> tuple[Watch, DrivenHand | None]:
        watch = ControllerWatch(self, self._profile, self._controllers, settings.max_state_age)
        return watch, open_hand(self, self._profile)

    def _control_fault(self) -> PavError | None:
        """Why the arm would not follow the trajectory controller."""
        return self._watch.fault()

    async def _recover(self) -> str:
        if fault := self._control_fault():
            raise PavError(f"PAV recovers only a Franka. {fault.cause}", fault.remedy)
        return "The arm is under control; there is nothing to recover from"

    def _on_other_goals(self, goals: GoalStatusArray) -> None:
        running = GoalStatus.STATUS_ACCEPTED, GoalStatus.STATUS_EXECUTING, GoalStatus.STATUS_CANCELING
        self._has_other_goal = any(goal.status in running for goal in goals.status_list)

    def _tick(self) -> None:
        self._watch.update()
        self._joints.update(self._watch.joints if self._watch.has_advanced else [])
        if self._hand:
            self._hand.update()
        self._controllers.update()
        listeners = self.get_subscriptions_info_by_topic(self._profile.trajectory_topic)
        self._has_listener = any(
            node.node_name in (self._profile.controller, SIMULATOR, STAND_IN) for node in listeners
        )
        status = self._status
        status.controller_found = self._has_listener and not self._controllers.fault()
        status.gripper_found = self._hand.found if self._hand else True
        status.mode = self._watch.mode_name
        fault = self._fault()
        if status.ready and fault:
            self.get_logger().error(str(fault))
        elif not status.ready and not fault:
            self.get_logger().info("The robot is ready")
        status.ready = fault is None
        status.cause, status.remedy = (fault.cause, fault.remedy) if fault else ("", "")
        status.error_code = int(_code_of(fault))
        status.state_age, status.joints = max(self._watch.age, self._joints.false_for), self._watch.joints
        status.header.stamp = self.get_clock().now().to_msg()
        self._status_publisher.publish(status)

    def _fault(self) -> PavError | None:
        if fault := self._control_fault():
            return fault
        if not self._has_listener:
            return PavError(
                f"No controller listens on {self._profile.trajectory_topic}",
                "Spawn the trajectory controller, or give its name as `controller`",
            )
        if not self._status.gripper_found:
            return self._profile.missing_hand()
        if self._has_other_goal:
            return PavError(
                f"The controller is executing a goal of {self._other_goals}, as MoveIt sends them",
                "Let it end, or cancel it, since the arm can have only one master",
                ErrorCode.OTHER_MASTER,
            )
        if fault := self._joints.fault():
            return fault
        return (self._controllers.hand_fault() or self._hand.fault()) if self._hand else None

    async def _on_recover(self, request: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        try:
            response.message = await self._recover()
            response.success = True
            self.get_logger().info(response.message)
        except PavError as error:
            response.message = str(error)
            self.get_logger().error(response.message)
        self._tick()
        return response


def _code_of(fault: PavError | None) -> ErrorCode:
    if fault is None:
        return ErrorCode.NONE
    return ErrorCode.ROBOT_NOT_READY if fault.code is ErrorCode.UNKNOWN else fault.code


def main() -> int:
    return run_node(Bridge)
