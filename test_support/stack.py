"""All of PAV's nodes through `bringup`."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness import Process, Processes, Ros, wait_for
from sensor_msgs.msg import JointState
from trajectory_msgs.msg import JointTrajectory

from pav_core.policies.fake_server import FakePolicyServer
from pav_msgs.action import ExecuteTask
from pav_msgs.msg import RecorderStatus, RobotStatus, Step


def bring_up(processes: Processes, task: str, rollouts: Path, **arguments: object) -> Process:
    """Every limit keeps its default. A real arm gets what its user must state."""
    params = rollouts.with_suffix(".json")
    params.write_text(json.dumps({"recorder": {"min_free_gb": 0.1}}))
    if arguments.get("robot", "sim") != "sim":
        arguments = {"policy": "builtin", "speed_scale": 1, "table_height": "none"} | arguments
    words = [
        f"{name}:={value}" for name, value in (arguments | {"params": params, "rollouts": rollouts}).items()
    ]
    return processes.module("pav_ros.bringup", task, *words)


@contextmanager
def until_moving(steps: list[Step], count: int) -> Iterator[None]:
    """Wait for `count` steps of the episode that the block starts. The last one's may still be arriving."""
    earlier = {step.episode_id for step in steps}
    yield
    wait_for(lambda: sum(step.episode_id not in earlier for step in steps) >= count, "the arm to move")


class Lab:
    """`bringup` as on a real FR3, with franka_sim for its driver and a scripted policy server."""

    def __init__(
        self,
        ros: Ros,
        processes: Processes,
        server: FakePolicyServer,
        rollouts: Path,
    ) -> None:
        self.ros, self.server, self.rollouts = ros, server, rollouts
        # Its hand never gets round to a goal within an episode.
        self.driver = processes.node("franka_sim", robot="fr3", judge=False, gripper_delay=10.0)
        self.launch = bring_up(
            processes,
            "place_cube",
            rollouts,
            robot="fr3",
            policy=server.url,
            selector="fixed:50",
        )
        self.targets = ros.listen(JointTrajectory, "/fr3_arm_controller/joint_trajectory")
        self.joints = ros.listen(JointState, "/joint_states")
        self.steps = ros.listen(Step, "/pav/step")
        self.statuses = ros.listen(RobotStatus, "/pav/robot_status")
        self.guide = ros.node.create_publisher(JointState, "/franka_sim/guide", 1)
        recorder = ros.listen(RecorderStatus, "/pav/recorder_status")
        self.launch.wait_for_output("Ready for goals")
        ros.meet_executor()
        wait_for(lambda: recorder and self.joints and self.statuses and self.statuses[-1].ready, "the nodes")

    def start(self, max_steps: int) -> Any:
        """The future of the goal's result, once the arm has taken five steps."""
        with until_moving(self.steps, 5):
            goal = self.ros.send_goal(ExecuteTask, "/pav/execute_task", max_steps=max_steps)
            return self.ros.ask(goal.get_result_async)

    def pass_time(self, seconds: float) -> None:
        until = len(self.joints) + 30 * seconds
        wait_for(lambda: len(self.joints) >= until, "joint states")
