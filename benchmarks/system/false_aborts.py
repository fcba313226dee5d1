"""Episodes with other ROS processes starting and ending beside them: is any aborted?

The nodes have their default limits and transports. During each episode a new process joins the domain, lists
its topics and ends. In every second episode the driver's messages also pause for 0.4 s, as a real one's can.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "test_support"))

from faults import Bench, pause_driver
from harness import Processes, Ros, private_domain, wait_for
from kept import RESULTS, add_row, load, read_rows
from plain_robot import Run
from stopping import sweep

from pav_core.policies.fake_server import FakePolicyServer
from pav_msgs.srv import EndEpisode
from pav_ros.common import dds

_TOPIC_LIST = """
import rclpy, time
rclpy.init()
node = rclpy.create_node("topic_list")
time.sleep(0.5)
node.get_topic_names_and_types()
rclpy.shutdown()
"""


def episode(bench: Bench, pauses: bool) -> dict:
    bench.driver.commands.clear()
    run = Run(bench.ros, max_steps=9000)
    wait_for(lambda: bench.driver.commands or run.is_over, "the first command")
    with subprocess.Popen([sys.executable, "-c", _TOPIC_LIST]) as neighbour:
        if pauses:
            pause_driver(bench)
        if neighbour.wait(120):
            raise RuntimeError("The other process failed")
    time.sleep(0.5)  # Its departure reaches the nodes.
    step = run.feedback[-1].step if run.feedback else 0
    wait_for(lambda: run.is_over or (run.feedback and run.feedback[-1].step > step), "the arm to go on")
    bench.ros.call(EndEpisode, "/pav/end_episode", outcome="success")
    result = run.result
    return {"outcome": result.outcome, "reason": result.reason, "steps": result.steps, "paused": pauses}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=100)
    parser.add_argument("--results", type=Path, default=RESULTS / "false_aborts.jsonl")
    options = parser.parse_args()
    os.environ.update(dds.environment())
    if left := range(len(read_rows(options.results)), options.episodes):
        with (
            private_domain(),
            tempfile.TemporaryDirectory() as folder,
            Ros() as ros,
            FakePolicyServer(sweep) as server,
            Processes(Path(folder)) as processes,
        ):
            bench = Bench(ros, processes, server, Path(folder, "rollouts"), start_timeout=4.0)
            bench.settle()
            for index in left:
                add_row(options.results, episode(bench, index % 2 == 1) | {"load": load()})
    rows = read_rows(options.results)
    aborted = [row for row in rows if row["outcome"] == "aborted"]
    print(f"{len(aborted)} of {len(rows)} episodes were aborted (target 0)", *aborted, sep="\n")
    return int(bool(aborted))


if __name__ == "__main__":
    sys.exit(main())
