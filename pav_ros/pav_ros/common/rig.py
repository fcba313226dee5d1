"""The running nodes, as a program that leads episodes sees them. Each call blocks, and has a deadline."""

import threading
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from rclpy.action import ActionClient
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from sensor_msgs.msg import JointState
from unique_identifier_msgs.msg import UUID

from pav_core.records.episode import Outcome
from pav_core.records.errors import PavError
from pav_core.rollouts.messages import STATUS_TOPIC
from pav_msgs.action import ExecuteTask, Home
from pav_msgs.msg import ExecutorStatus, Heartbeat, RecorderStatus
from pav_msgs.srv import EndEpisode, ResetScene
from pav_ros.common.presence import EXECUTOR_TOPIC, HEARTBEAT_TOPIC, LATCHED, SIMULATED, beating
from pav_ros.common.running import nanoseconds

T = TypeVar("T")

START_DEADLINE = 120.0
"""s for the nodes to come up."""
REPLY_DEADLINE = 30.0
SILENCE_DEADLINE = 600.0
"""s that a goal may give no feedback: longer than the executor waits for a policy's first reply."""
_SETTLING = 300_000_000
"""ns after a reset by which every camera has shown the new scene."""
_POLL = 0.02
_CHECK_LAUNCH = "Check the launch's terminal, and that both terminals have the same ROS_DOMAIN_ID"


class Rig:
    """Spins `node` on the calling thread while it waits. A signal raises KeyboardInterrupt there."""

    def __init__(self, node: Node, interrupted: threading.Event) -> None:
        self.node = node
        self.recorder: RecorderStatus | None = None
        """The recorder's newest status."""
        self.executor: ExecutorStatus | None = None
        """The executor's newest status, which it has from before it is loaded."""
        self._interrupted = interrupted
        self._awaited = "the executor"
        self._heartbeats = node.create_publisher(Heartbeat, HEARTBEAT_TOPIC, 10)
        self._spinner = SingleThreadedExecutor()
        self._spinner.add_node(node)
        self._execute = ActionClient(node, ExecuteTask, "/pav/execute_task")
        self._home = ActionClient(node, Home, "/pav/home")
        self._end = node.create_client(EndEpisode, "/pav/end_episode")
        self._reset = node.create_client(ResetScene, "/pav/reset_scene")
        self._goal: Any = None
        self._listener: Any = None
        latched = QoSProfile(depth=10, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        node.create_subscription(RecorderStatus, STATUS_TOPIC, self._on_recorder, latched)
        self._listen_to_executor()

    def keep_to_simulator(self) -> None:
        """From now on, send goals under names that only the executor of a simulated launch offers."""
        self._execute.destroy()
        self._home.destroy()
        self._execute = ActionClient(self.node, ExecuteTask, f"{SIMULATED}/execute_task")
        self._home = ActionClient(self.node, Home, f"{SIMULATED}/home")
        self._awaited = "an executor with simulated:=true"
        self._listen_to_executor()

    def _listen_to_executor(self) -> None:
        """DDS announces readers in order, so whoever reaches this one can answer the clients before it."""
        self._can_be_answered = False
        self.node.destroy_subscription(self._listener)
        self._listener = self.node.create_subscription(
            ExecutorStatus, EXECUTOR_TOPIC, self._on_executor, LATCHED
        )

    def executor_client(self, kind: Any, service: str) -> Any:
        """A new client that the executor has found. It would drop its reply to any other."""
        client = self.node.create_client(kind, service)
        self._listen_to_executor()
        self.wait(lambda: self._can_be_answered, "the executor to find this tool")
        return client

    def _on_executor(self, status: ExecutorStatus) -> None:
        self.executor, self._can_be_answered = status, True

    def _on_recorder(self, status: RecorderStatus) -> None:
        self.recorder = status

    @property
    def simulated(self) -> bool:
        return bool(self._reset.service_is_ready())

    @property
    def has_executor(self) -> bool:
        return bool(self._execute.server_is_ready())

    def spin(self, seconds: float = _POLL) -> None:
        """Handle one message, or wait a moment for one."""
        if self._interrupted.is_set():
            raise KeyboardInterrupt
        self._spinner.spin_once(timeout_sec=seconds)

    def spin_until(self, condition: Callable[[], T | None], seconds: float) -> T | None:
        """The condition's first true value, or its last at the deadline."""
        deadline = time.monotonic() + seconds
        while not (value := condition()) and time.monotonic() < deadline:
            self.spin()
        return value

    def pause(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            self.spin(min(left, _POLL))

    def wait(self, condition: Callable[[], T | None], what: str, seconds: float = REPLY_DEADLINE) -> T:
        if not (value := self.spin_until(condition, seconds)):
            raise PavError(f"Waited {seconds:g} s for {what}", _CHECK_LAUNCH)
        return value

    def call(self, client: Any, request: Any) -> Any:
        self.wait(client.service_is_ready, f"the service {client.srv_name}")
        reply = client.call_async(request)
        self.wait(reply.done, f"a reply from {client.srv_name}")
        return reply.result()

    def wait_until_ready(self, seconds: float = START_DEADLINE) -> RecorderStatus:
        """Wait for the executor and the recorder."""
        self.wait(lambda: self.has_executor, self._awaited, seconds)
        return self.wait(lambda: self.recorder, "the recorder", seconds)

    def reset_scene(self, seed: int) -> None:
        """Set up the simulator's scene, and wait until its topics show it."""
        self.wait(lambda: self.simulated, "the simulator", START_DEADLINE)
        shown = nanoseconds(self.call(self._reset, ResetScene.Request(seed=seed)).stamp) + _SETTLING
        stamps = [0]
        joints = self.node.create_subscription(
            JointState,
            "/joint_states",
            lambda message: stamps.append(nanoseconds(message.header.stamp)),
            qos_profile_sensor_data,
        )
        try:
            self.wait(lambda: stamps[-1] >= shown, "the simulator's new scene")
        finally:
            self.node.destroy_subscription(joints)

    def home(self, watch: Callable[[], object] = lambda: None) -> Home.Result:
        """Move the arm to its home pose. `watch` is called again and again meanwhile."""
        return self._pursue(self._home, Home.Goal(), watch)

    def run(self, goal: ExecuteTask.Goal, watch: Callable[[], object] = lambda: None) -> ExecuteTask.Result:
        """Run one episode. `watch` is called again and again meanwhile."""
        return self._pursue(self._execute, goal, watch)

    def cancel(self) -> None:
        """Stop the running goal; `home` or `run` then returns."""
        self._goal.result().cancel_goal_async()

    def end_episode(self, outcome: Outcome, reason: str) -> bool:
        """Stop the running episode with an outcome. False if none was running."""
        return bool(self.call(self._end, EndEpisode.Request(outcome=outcome, reason=reason)).success)

    def saved_bag(self, episode_id: str) -> Path:
        """Wait until the recorder has closed the episode's bag."""

        def closed() -> RecorderStatus | None:
            status = self.recorder
            ours = status and status.episode_id == episode_id and status.state != RecorderStatus.RECORDING
            return status if ours else None

        status = self.wait(closed, f"the recorder to save episode {episode_id}")
        if status.state == RecorderStatus.FAILED:
            raise PavError(f"Episode {episode_id} was not saved", status.fault)
        return Path(status.path)

    def close(self) -> None:
        """Stop the arm if a goal is still running, as after a signal or a fault, and release the node."""
        if self._goal:
            self._spinner.spin_until_future_complete(self._goal, timeout_sec=2)
            if self._goal.done() and self._goal.result().accepted:
                self._spinner.spin_until_future_complete(self._goal.result().cancel_goal_async(), 2)
        self._spinner.shutdown()
        self._execute.destroy()
        self._home.destroy()
        self.node.destroy_node()

    def _pursue(self, client: ActionClient, goal: Any, watch: Callable[[], object]) -> Any:
        heard = time.monotonic()

        def on_feedback(_: object) -> None:
            nonlocal heard
            heard = time.monotonic()

        self.wait(client.server_is_ready, self._awaited)
        self.wait(
            lambda: self._can_be_answered and self._heartbeats.get_subscription_count(),
            "the executor to find this tool",
        )
        goal_id = list(uuid.uuid4().bytes)
        with beating(self._heartbeats, Heartbeat(goal_id=goal_id, tool=self.node.get_name())):
            self._goal = client.send_goal_async(goal, on_feedback, UUID(uuid=goal_id))
            self.wait(self._goal.done, "the executor to accept the goal")
            if not self._goal.result().accepted:
                raise PavError("The executor is busy with another goal", "Wait for that one, or cancel it")
            result = self._goal.result().get_result_async()
            while not result.done():
                if not client.server_is_ready() or time.monotonic() - heard > SILENCE_DEADLINE:
                    raise PavError("The executor went silent in the middle of a goal", _CHECK_LAUNCH)
                watch()
                self.spin()
        self._goal = None
        return result.result().result
