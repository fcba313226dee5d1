"""Memory, threads, open files and markers of every node, over many short episodes in a row."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "test_support"))

import numpy as np
from action_msgs.msg import GoalStatusArray
from harness import Processes, Ros, private_domain, wait_for
from stack import bring_up
from usage import MAX_GROWTH, usage_by_node
from visualization_msgs.msg import MarkerArray

from pav_core.plugins.franka.builtin import SHIPPED_VERIFIER
from pav_core.policies.fake_server import FakePolicyServer
from pav_core.policies.wire import Message
from pav_core.rollouts.bag import read_episode
from pav_core.rollouts.folder import find_bags
from pav_core.verifier.card import read_card
from pav_msgs.action import ExecuteTask

STEPS = 20


def restless_policy() -> FakePolicyServer:
    """Keeps the arm still and turns the gripper round at every second step. It fits the shipped verifier."""
    card = read_card(SHIPPED_VERIFIER)
    rng = np.random.default_rng(0)

    def script(request: Message) -> Message:
        server.requests.clear()
        actions = np.tile(request["observation/state"], (50, 1))
        actions[:, 7] = np.arange(2, 52) // 2 % 2
        return {"actions": actions, "context": rng.normal(size=card.context_dim).astype(np.float32)}

    about = {"fingerprint": card.policy_fingerprint, "signals": ["context"], "context_dim": card.context_dim}
    server = FakePolicyServer(script, {"pav": {"name": "restless", **about}})
    return server


def measure(episodes: int, warm_up: int, folder: Path) -> bool:
    goals: set[bytes] = set()
    markers: set[tuple[str, int]] = set()
    samples, marker_counts = [], []
    with restless_policy() as server, Processes(folder) as processes, Ros() as ros:
        for action in ("grasp", "move"):
            ros.node.create_subscription(
                GoalStatusArray,
                f"/franka_sim/panda_gripper/{action}/_action/status",
                lambda array: goals.update(
                    bytes(one.goal_info.goal_id.uuid) for one in array.status_list[-3:]
                ),
                100,
            )
        ros.node.create_subscription(
            MarkerArray,
            "/pav/markers",
            lambda view: markers.update((one.ns, one.id) for one in view.markers),
            1,
        )
        launch = bring_up(processes, "place_cube", folder / "bags", policy=server.url, judge=False)
        launch.wait_for_output("Ready for goals")
        wait_for(lambda: markers, "the monitor")
        for number in range(1, episodes + 1):
            goal = ros.send_goal(ExecuteTask, "/pav/execute_task", selector="pav", max_steps=STEPS)
            result = ros.result(goal)
            if result.steps != STEPS:
                sys.exit(f"Episode {number}: {result.reason}")
            if number in (warm_up, episodes):
                # The least of a few looks, since the episode's bag may still be open at the first.
                looks = []
                for _ in range(5):
                    time.sleep(0.2)
                    looks.append(usage_by_node(launch.pid))
                samples.append({name: min(look[name] for look in looks) for name in looks[0]})
                marker_counts.append(len(markers))
    whole = sum(read_episode(bag).outcome == "unlabelled" for bag in find_bags([folder / "bags"]))
    print(f"{episodes} episodes, {len(goals) / episodes:.1f} gripper goals each, {whole} whole bags")
    print(f"From episode {warm_up} to {episodes} (target: under {MAX_GROWTH:g} MB, the rest flat):")
    met = whole == episodes and marker_counts[0] == marker_counts[1]
    for name, first in samples[0].items():
        last = samples[1][name]
        growth = last.megabytes - first.megabytes
        met &= last.is_flat_since(first)
        print(
            f"{name:<22} {first.megabytes:4.0f} MB {growth:+5.1f}, "
            f"threads {first.threads} -> {last.threads}, open files {first.files} -> {last.files}"
        )
    print(f"markers {marker_counts[0]} -> {marker_counts[1]}\ntarget {'met' if met else 'MISSED'}")
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=200, help="at least 2")
    episodes = max(2, parser.parse_args().episodes)
    with private_domain(), tempfile.TemporaryDirectory() as scratch:
        return 0 if measure(episodes, max(1, episodes // 10), Path(scratch)) else 1


if __name__ == "__main__":
    sys.exit(main())
