"""How far the simulated fingertips are from their planned place when the hand takes up its goal to close."""

import argparse
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "test_support"))

import numpy as np
from action_msgs.msg import GoalStatusArray
from harness import Processes, Ros, private_domain, wait_for
from plain_robot import STATED, Run
from rclpy.qos import qos_profile_action_status_default
from sensor_msgs.msg import JointState

from pav_core.arm.robot.franka import HOME
from pav_core.arm.robot.kinematics import fingertip_position
from pav_core.policies.fake_server import FakePolicyServer
from pav_core.records.episode import CONTROL_RATE
from pav_msgs.srv import ResetScene
from pav_ros.common.running import nanoseconds

TARGET = 0.005
"""m."""
PLACE = HOME + np.array([0.2, 0.6, 0, 0, 0, 0, 0])


def dash(speed: float) -> np.ndarray:
    """Joint 2 moves at about `speed` (rad/s), and the hand closes with the very action that arrives."""
    steps = round(0.6 / speed * CONTROL_RATE)
    shares = np.minimum(np.arange(steps + 3) / steps, 1)[:, None]
    return np.hstack([HOME + shares * (PLACE - HOME), shares == 1])


def measure(scales: list[float], speeds: list[float]) -> np.ndarray:
    """(scales, speeds) m."""
    misses = np.zeros((len(scales), len(speeds)))
    with (
        tempfile.TemporaryDirectory() as folder,
        Ros() as ros,
        FakePolicyServer() as server,
        Processes(Path(folder)) as processes,
    ):
        states = ros.listen(JointState, "/joint_states")
        topic = "/franka_sim/panda_gripper/grasp/_action/status"
        grasps = ros.listen(GoalStatusArray, topic, qos_profile_action_status_default)
        processes.node("franka_sim", judge=False)
        processes.node("franka_bridge")
        for row, scale in enumerate(scales):
            settings = {
                "policy": server.url,
                "selector": "fixed:1",
                "speed_scale": scale,
                "needs_bridge": True,
            }
            executor = processes.node("executor", **STATED | settings)
            executor.wait_for_output("Ready for goals")
            for column, speed in enumerate(speeds):
                chunk = dash(speed)
                server.script = lambda request, chunk=chunk: {"actions": chunk}
                since = nanoseconds(ros.call(ResetScene, "/pav/reset_scene").stamp)
                # After a pause in its targets, the bridge looks at the fingers again.
                wait_for(lambda since=since: states and nanoseconds(states[-1].header.stamp) > since + 1.2e9)
                if (
                    result := Run(ros, selector=f"fixed:{len(chunk)}", max_steps=len(chunk)).result
                ).outcome == "aborted":
                    raise RuntimeError(result.reason)
                grasped = max(nanoseconds(goal.goal_info.stamp) for goal in grasps[-1].status_list)
                if grasped < since:
                    raise RuntimeError("The hand got no goal")
                seen = list(states)
                times = [nanoseconds(state.header.stamp) - grasped for state in seen]
                joints = [
                    np.interp(0, times, [state.position[index] for state in seen]) for index in range(7)
                ]
                misses[row, column] = np.linalg.norm(
                    fingertip_position(np.array(joints)) - fingertip_position(PLACE)
                )
            executor.stop()
    return misses


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scales", type=float, nargs="+", default=[1, 0.75, 0.5, 0.25, 0.05])
    parser.add_argument("--speeds", type=float, nargs="+", default=[1.2, 2, 4], help="rad/s")
    options = parser.parse_args()
    with private_domain():
        misses = measure(options.scales, options.speeds)
    print(f"{'speed_scale':12}", *(f"{speed:6g} rad/s" for speed in options.speeds))
    for scale, row in zip(options.scales, misses, strict=True):
        print(f"{scale:<12g}", *(f"{1000 * miss:9.1f} mm" for miss in row))
    print(f"At most {1000 * misses.max():.1f} mm (target {1000 * TARGET:g} mm)")
    return int(misses.max() > TARGET)


if __name__ == "__main__":
    sys.exit(main())
