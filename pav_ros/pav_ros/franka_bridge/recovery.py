"""Each driver's way back from a reflex stop, such that the arm holds where it now is."""

from typing import Any

from action_msgs.msg import GoalStatus
from lifecycle_msgs.msg import State
from rclpy.action import ActionClient
from rclpy.client import Client
from rclpy.node import Node
from rclpy.task import Future
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from pav_core.records.errors import PavError
from pav_ros.common.profiles import HARDWARE_COMPONENT, STATE_BROADCASTER, Profile, interface
from pav_ros.franka_bridge.watch import Watch

_STEP_TIMEOUT = 10.0
_DELIVERY_SECONDS = 0.3
_SEE_LOG = "Read the driver's log; if it has ended, start it again"


async def wait(node: Node, seconds: float, future: Future | None = None) -> Any:
    """The future's result, or None after `seconds`. The node's other callbacks run meanwhile."""
    woken = Future()

    def wake(*_: Any) -> None:
        if not woken.done():
            woken.set_result(None)

    timer = node.create_timer(seconds, wake)
    if future is not None:
        future.add_done_callback(wake)
    await woken
    node.destroy_timer(timer)
    return future.result() if future is not None and future.done() else None


async def _call(node: Node, client: Client, **fields: Any) -> Any:
    # A request to an absent server must not wait for it: it would restart the arm at some later time.
    if not client.service_is_ready():
        raise PavError(f"Nobody offers {client.srv_name}", _SEE_LOG)
    reply = await wait(node, _STEP_TIMEOUT, client.call_async(client.srv_type.Request(**fields)))
    if reply is None:
        raise PavError(f"{client.srv_name} did not answer in {_STEP_TIMEOUT:.0f} s", _SEE_LOG)
    return reply


class OfficialRecovery:
    """franka_ros2: stop the controllers, clear the error, then activate the hardware and the controllers."""

    def __init__(self, node: Node, profile: Profile) -> None:
        self._node = node
        self._controllers = [profile.controller, "joint_state_broadcaster", STATE_BROADCASTER]
        self._action = interface("franka_msgs/action/ErrorRecovery")
        self._clear = ActionClient(node, self._action, profile.recovery_names[0])
        self._switch = node.create_client(
            interface("controller_manager_msgs/srv/SwitchController"),
            profile.name("controller_manager/switch_controller"),
        )
        self._hardware = node.create_client(
            interface("controller_manager_msgs/srv/SetHardwareComponentState"),
            profile.name("controller_manager/set_hardware_component_state"),
        )

    async def run(self) -> None:
        node, switch = self._node, self._switch.srv_type.Request
        # Humble leaves them active, and with their old reference; Jazzy has stopped them already.
        await _call(
            node, self._switch, deactivate_controllers=self._controllers, strictness=switch.BEST_EFFORT
        )
        if not await self._clear_error():
            raise PavError("The robot did not clear its error", "Release the user stop, and look at Desk")
        active = State(id=State.PRIMARY_STATE_ACTIVE, label="active")
        if not (await _call(node, self._hardware, name=HARDWARE_COMPONENT, target_state=active)).ok:
            raise PavError(f"{HARDWARE_COMPONENT} did not become active", _SEE_LOG)
        started = await _call(
            node, self._switch, activate_controllers=self._controllers, strictness=switch.STRICT
        )
        if not started.ok:
            raise PavError(f"The driver did not activate {', '.join(self._controllers)}", _SEE_LOG)

    async def _clear_error(self) -> bool:
        if not self._clear.server_is_ready():
            return False
        goal = await wait(self._node, _STEP_TIMEOUT, self._clear.send_goal_async(self._action.Goal()))
        if goal is None or not goal.accepted:
            return False
        result = await wait(self._node, _STEP_TIMEOUT, goal.get_result_async())
        return result is not None and result.status == GoalStatus.STATUS_SUCCEEDED


class ForkRecovery:
    """The Panda drivers resume control by themselves, and would pull the arm back to the old reference."""

    def __init__(self, node: Node, profile: Profile, watch: Watch) -> None:
        self._node = node
        self._watch = watch
        self._joint_names = profile.robot.joint_names
        self._trajectories = node.create_publisher(JointTrajectory, profile.trajectory_topic, 1)
        service = interface("franka_msgs/srv/ErrorRecovery")
        self._clients = [node.create_client(service, name) for name in profile.recovery_names]

    async def run(self) -> None:
        if self._watch.mode is None:
            raise PavError("The driver reports no pose for the arm to hold", _SEE_LOG)
        here = JointTrajectoryPoint(positions=self._watch.state.q.tolist())
        self._trajectories.publish(JointTrajectory(joint_names=self._joint_names, points=[here]))
        await wait(self._node, _DELIVERY_SECONDS)
        client = next((client for client in self._clients if client.service_is_ready()), self._clients[0])
        reply = await _call(self._node, client)
        if not reply.success:
            raise PavError(f"The driver did not recover: {reply.error}", _SEE_LOG)
