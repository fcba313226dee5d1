"""Between PAV and a Franka driver: the gripper's goals, the robot's status, and recovery on request.

The arm's targets do not pass through here, so nothing that the gripper does can delay them.
"""

from time import monotonic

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
from pav_ros.common.parameters import read_parameters
from pav_ros.common.profiles import SIMULATOR, DriverSettings, Mode, find_profile
from pav_ros.common.running import run_node
from pav_ros.franka_bridge.controllers import Controllers
from pav_ros.franka_bridge.fingers import Fingers
from pav_ros.franka_bridge.gripper import Gripper, GripperSettings
from pav_ros.franka_bridge.joints import ArmJoints
from pav_ros.franka_bridge.recovery import ForkRecovery, OfficialRecovery, wait
from pav_ros.franka_bridge.watch import Watch

_STATUS_PERIOD = 0.05
_RESUME_TIMEOUT = 5.0


class BridgeSettings(GripperSettings, DriverSettings):
    """Drives the gripper, reports whether the robot is ready, and recovers it on request."""

    max_state_age: float = Field(
        MAX_PAUSE,
        ge=0.1,
        le=10,
        description="s: how long the robot's state may pause before that is a fault; the arm brakes sooner",
    )


class FrankaBridge(Node):
    def __init__(self) -> None:
        super().__init__("franka_bridge")
        settings = read_parameters(self, BridgeSettings)
        self._profile = profile = find_profile(settings)
        self._fingers = Fingers(self, profile)
        self._joints = ArmJoints(self, profile)
        self._controllers = Controllers(
            self, profile.name("controller_manager"), profile.controller, profile.robot.joint_names
        )
        self._gripper = Gripper(self, profile, settings, self._fingers)
        self._watch = Watch(self, profile, settings.max_state_age)
        self._recovery = (
            OfficialRecovery(self, profile) if profile.official else ForkRecovery(self, profile, self._watch)
        )
        self._recovering = self._has_listener = False
        self._status = RobotStatus()
        self._status_publisher = self.create_publisher(RobotStatus, "/pav/robot_status", 10)
        self.create_subscription(Float64, "/pav/gripper_target", self._on_gripper_target, 10)
        self._has_other_goal = False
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
        self.create_timer(_STATUS_PERIOD, self._tick)

    def _on_gripper_target(self, target: Float64) -> None:
        self._gripper.command(target.data)

    def _on_other_goals(self, goals: GoalStatusArray) -> None:
        running = GoalStatus.STATUS_ACCEPTED, GoalStatus.STATUS_EXECUTING, GoalStatus.STATUS_CANCELING
        self._has_other_goal = any(goal.status in running for goal in goals.status_list)

    def _tick(self) -> None:
        self._watch.update()
        self._joints.update(self._watch.joints if self._watch.has_advanced else [])
        self._fingers.update()
        self._gripper.update()
        self._controllers.update()
        status, mode = self._status, self._watch.mode
        listeners = self.get_subscriptions_info_by_topic(self._profile.trajectory_topic)
        self._has_listener = any(
            node.node_name in (self._profile.controller, SIMULATOR) for node in listeners
        )
        status.controller_found = self._has_listener and not self._controllers.fault()
        status.gripper_found = self._gripper.found
        status.mode = "unknown" if mode is None else mode.name.lower().replace("_", " ")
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
        if self._recovering:
            return PavError("The robot is being recovered", "Wait for it")
        if not self._has_listener:
            return PavError(
                f"No controller listens on {self._profile.trajectory_topic}",
                "Spawn the trajectory controller, or give its name as `controller`",
            )
        if not self._status.gripper_found:
            return PavError(
                f"Nobody offers {self._profile.name(self._profile.gripper)}/grasp and /move",
                "Start the driver with load_gripper:=true, or give its gripper node's name as `gripper`",
            )
        if self._has_other_goal:
            return PavError(
                f"The controller is executing a goal of {self._other_goals}, as MoveIt sends them",
                "Let it end, or cancel it, since the arm can have only one master",
                ErrorCode.OTHER_MASTER,
            )
        return self._joints.fault() or self._fingers.fault()

    def _control_fault(self) -> PavError | None:
        """Why the arm would not follow the trajectory controller."""
        watch = self._watch
        # A reflex also stops the controllers. They are named only while the robot itself reports no error.
        if watch.mode in (Mode.MOVE, Mode.IDLE) and (fault := self._controllers.fault()):
            return watch.stopped() if watch.has_paused else fault
        return watch.fault()

    async def _on_recover(self, request: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        try:
            response.message = await self._recover()
            response.success = True
            self.get_logger().info(response.message)
        except PavError as error:
            response.message = str(error)
            self.get_logger().error(response.message)
        finally:
            self._recovering = False
            self._tick()
        return response

    async def _recover(self) -> str:
        while self._watch.has_paused and not self._control_fault():  # It resumes, or soon counts as stopped.
            await wait(self, _STATUS_PERIOD)
        if (fault := self._control_fault()) is None:
            return "The arm is under control; there is nothing to recover from"
        is_stopped = self._watch.has_paused or self._watch.mode in (None, Mode.IDLE, Mode.REFLEX)
        if not is_stopped or (self._controllers.rivals and not self._watch.has_paused):
            raise fault  # PAV never takes the arm from another controller.
        self._recovering = True
        await self._recovery.run()
        self._controllers.forget()
        deadline = monotonic() + _RESUME_TIMEOUT
        while fault := self._control_fault():
            if monotonic() > deadline:
                raise fault
            await wait(self, _STATUS_PERIOD)
        return "Recovered: the arm holds where it is until the next goal"


def _code_of(fault: PavError | None) -> ErrorCode:
    if fault is None:
        return ErrorCode.NONE
    return ErrorCode.ROBOT_NOT_READY if fault.code is ErrorCode.UNKNOWN else fault.code


def main() -> int:
    return run_node(FrankaBridge)
