"""Each driver's way back from a reflex stop, such that the arm holds where it now is."""

from time import monotonic
from typing import Any

import numpy as np
from action_msgs.msg import GoalStatus
from lifecycle_msgs.msg import State
from rclpy.action import ActionClient
from rclpy.client import Client
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from rclpy.task import Future
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from pav_core.arm.robot.evidence import POSE_TOLERANCE
from pav_core.records.errors import PavError
from pav_ros.common.profiles import STATE_BROADCASTER, Profile, interface
from pav_ros.franka_bridge.watch import Watch

_STEP_TIMEOUT = 10.0
_HOLD_TIMEOUT = 3.0
_HOLD_PERIOD = 0.1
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


def _require(client: Client) -> None:
    """A request to an absent server must not wait for it: it would restart the arm at some later time."""
    if not client.service_is_ready():
        raise PavError(f"Nobody offers {client.srv_name}", _SEE_LOG)


async def _call(node: Node, client: Client, **fields: Any) -> Any:
    _require(client)
    reply = await wait(node, _STEP_TIMEOUT, client.call_async(client.srv_type.Request(**fields)))
    if reply is None:
        raise PavError(f"{client.srv_name} did not answer in {_STEP_TIMEOUT:.0f} s", _SEE_LOG)
    return reply


class OfficialRecovery:
    """franka_ros2: clear the error, activate the hardware, then stop the controllers and start them anew."""

    def __init__(self, node: Node, profile: Profile) -> None:
        self._node = node
        self._controllers = [profile.controller, "joint_state_broadcaster", STATE_BROADCASTER]
        self._action = interface("franka_msgs/action/ErrorRecovery")
        self._component, self._names = profile.hardware_component, profile.recovery_names
        self._clients = [ActionClient(node, self._action, name) for name in profile.recovery_names]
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
        for client in (self._hardware, self._switch):  # Half a recovery is worse than none.
            _require(client)
        if not await self._clear_error():
            raise PavError("The robot did not clear its error", "Release the user stop, and look at Desk")
        active = State(id=State.PRIMARY_STATE_ACTIVE, label="active")
        if not (await _call(node, self._hardware, name=self._component, target_state=active)).ok:
            raise PavError(f"{self._component} did not become active", _SEE_LOG)
        # Jazzy has stopped them already. Humble leaves them active with their old reference, and refuses to
        # stop them while the hardware is down. The driver passes on no command until they are started.
        stopped = await _call(
            node, self._switch, deactivate_controllers=self._controllers, strictness=switch.BEST_EFFORT
        )
        if not stopped.ok:
            raise PavError(f"The driver did not deactivate {', '.join(self._controllers)}", _SEE_LOG)
        started = await _call(
            node, self._switch, activate_controllers=self._controllers, strictness=switch.STRICT
        )
        if not started.ok:
            raise PavError(f"The driver did not activate {', '.join(self._controllers)}", _SEE_LOG)

    async def _clear_error(self) -> bool:
        if not (client := next((one for one in self._clients if one.server_is_ready()), None)):
            raise PavError(f"Nobody offers {' or '.join(self._names)}", _SEE_LOG)
        goal = await wait(self._node, _STEP_TIMEOUT, client.send_goal_async(self._action.Goal()))
        if goal is None or not goal.accepted:
            return False
        result = await wait(self._node, _STEP_TIMEOUT, goal.get_result_async())
        return result is not None and result.status == GoalStatus.STATUS_SUCCEEDED


class ForkRecovery:
    """The Panda drivers resume control by themselves, and would pull the arm back to the old reference."""

    def __init__(self, node: Node, profile: Profile, watch: Watch) -> None:
        self._node = node
        self._watch = watch
        self._profile = profile
        service = interface("franka_msgs/srv/ErrorRecovery")
        self._clients = [node.create_client(service, name) for name in profile.recovery_names]

    async def run(self) -> None:
        client = next((client for client in self._clients if client.service_is_ready()), self._clients[0])
        _require(client)
        await self._hold_here()
        reply = await _call(self._node, client)
        if not reply.success:
            raise PavError(f"The driver did not recover: {reply.error}", _SEE_LOG)

    async def _hold_here(self) -> None:
        """Send the measured pose until the controller reports it as its reference."""
        node, profile, names = self._node, self._profile, self._profile.file.joints
        reference: dict[str, float] = {}
        listener = node.create_subscription(
            interface("control_msgs/msg/JointTrajectoryControllerState"),
            profile.controller_state_topic,
            lambda state: reference.update(zip(state.joint_names, state.reference.positions, strict=False)),
            qos_profile_sensor_data,
        )
        # Only for now, since the executor starts no goal beside another publisher.
        publisher = node.create_publisher(JointTrajectory, profile.trajectory_topic, 1)
        deadline, gap = monotonic() + _HOLD_TIMEOUT, np.nan
        try:
            while monotonic() < deadline:
                point = JointTrajectoryPoint(positions=self._measured())
                publisher.publish(JointTrajectory(joint_names=names, points=[point]))
                reference.clear()
                await wait(node, _HOLD_PERIOD)
                gap = np.abs(
                    np.array([reference.get(name, np.nan) for name in names]) - self._measured()
                ).max()
                if gap <= POSE_TOLERANCE:
                    return
        finally:
            node.destroy_publisher(publisher)
            node.destroy_subscription(listener)
        seen = f"its reference is {gap:.2f} rad away" if gap > 0 else f"nothing came on {listener.topic}"
        raise PavError(
            f"The controller did not confirm the arm's pose as its hold point ({seen})",
            f"Let go of the arm, check that {profile.controller} is active, and call /pav/recover again",
        )

    def _measured(self) -> list[float]:
        if not (joints := self._watch.joints):
            raise PavError("The driver reports no pose for the arm to hold", _SEE_LOG)
        return joints
