"""How quickly the launched nodes answer a reflex, a stuck gripper and Ctrl-C, on the simulated FR3 driver."""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "test_support"))

import numpy as np
from action_msgs.msg import GoalStatusArray
from harness import Processes, Ros, answer, private_domain, wait_for
from rclpy.qos import qos_profile_action_status_default
from stack import Lab
from std_msgs.msg import Float64
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory

from pav_core.policies.fake_server import FakePolicyServer, ramp
from pav_ros.common import dds
from pav_ros.common.running import nanoseconds


def arrivals(ros: Ros, kind: type, topic: str) -> list[tuple[float, object]]:
    heard: list[tuple[float, object]] = []
    ros.node.create_subscription(kind, topic, lambda message: heard.append((time.time(), message)), 100)
    return heard


def close_then_open(request: dict) -> dict:
    chunk = ramp(request, 0.002)
    chunk[:, 7] = np.arange(len(chunk)) < 30
    return {"actions": chunk}


def processor_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().split()[13:15]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def measure(lab: Lab, rounds: int) -> list[tuple[str, float, float]]:
    """Each figure's name, its worst value and its target, in s."""
    ros = lab.ros
    targets = arrivals(ros, JointTrajectory, "/fr3_arm_controller/joint_trajectory")
    wishes = arrivals(ros, Float64, "/pav/gripper_target")
    moves = ros.listen(
        GoalStatusArray, "/franka_gripper/move/_action/status", qos_profile_action_status_default
    )
    lab.server.script = close_then_open
    gaps, openings, stops = [], [], []
    for _ in range(rounds):
        for heard in (targets, wishes, moves):
            heard.clear()
        answer(lab.start(max_steps=45))
        asked = next(when for when, wish in wishes if wish.data == 0)
        accepted = [
            nanoseconds(goal.goal_info.stamp) * 1e-9 for status in moves for goal in status.status_list
        ]
        openings.append(max(accepted) - asked)
        gaps.append(np.diff([when for when, _ in targets]).max())

        running = lab.start(max_steps=400)
        reflex_at = time.time()
        ros.call(Trigger, "/franka_sim/reflex")
        answer(running)
        stops.append(targets[-1][0] - reflex_at)
        ros.call(Trigger, "/pav/recover")
        wait_for(lambda: lab.statuses[-1].ready, "the recovery")
    lab.start(max_steps=400)
    interrupted_at = time.time()
    lab.launch.stop()
    return [
        ("gap between arm targets while a grasp never ends", max(gaps), 0.1),
        ("from the wish to open to the Move goal, past that grasp", max(openings), 0.5),
        ("from a reflex to the last target", max(stops), 0.5),
        ("from Ctrl-C to the end of all nodes", time.time() - interrupted_at, 5.0),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=10)
    rounds = parser.parse_args().rounds
    os.environ.update(dds.environment())
    with (
        private_domain(),
        tempfile.TemporaryDirectory() as folder,
        Ros() as ros,
        FakePolicyServer() as server,
        Processes(Path(folder)) as processes,
    ):
        lab = Lab(ros, processes, server, Path(folder, "rollouts"))
        started, used = time.time(), processor_seconds(lab.driver.pid)
        figures = measure(lab, rounds)
        share = (processor_seconds(lab.driver.pid) - used) / (time.time() - started)
    for name, worst, target in figures:
        print(f"{name}: {worst:.3f} s at worst (target: at most {target} s)")
    print(f"franka_sim takes {share:.0%} of a core")
    return 0 if all(worst <= target for _, worst, target in figures) else 1


if __name__ == "__main__":
    sys.exit(main())
