"""How soon the simulated arm is at rest after randomly timed faults, and whether it then stays there."""

import argparse
import os
import signal
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "test_support"))

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from harness import Processes, Ros, killable, private_domain, wait_for
from plain_robot import STATED, Run
from sensor_msgs.msg import Image, JointState
from trajectory_msgs.msg import JointTrajectory

from pav_core.arm.robot.franka import PANDA
from pav_core.policies.fake_server import FakePolicyServer
from pav_ros.common import dds
from pav_ros.common.running import nanoseconds

TARGET = 0.5
"""s from the fault to rest."""
HOLD = 0.01
"""rad: the arm is at rest once every joint stays this near to where it stops."""
REASONS = {
    "cancel": "cancelled",
    "Ctrl-C": "interrupted",
    "stale camera": "side camera",
    "dead server": "policy server",
    "kill -9": None,
}


def sweep(request: dict) -> dict:
    """The first and the last joint swing to and fro, at 1.2 rad/s and as fast as PAV allows."""
    chunk = np.tile(request["observation/state"], (50, 1))
    for joint, stride, reach in ((0, 0.08, 1.2), (-2, 0.14, 2.0)):
        start = chunk[0, joint]
        unfolded = start - np.copysign(stride, start) * np.arange(1, 51)
        chunk[:, joint] = np.abs((unfolded - reach) % (4 * reach) - 2 * reach) - reach
    return {"actions": chunk}


class Bench:
    def __init__(self, ros: Ros, processes: Processes, server: FakePolicyServer) -> None:
        self._ros, self._processes, self._server = ros, processes, server
        self._joints = ros.listen(JointState, "/joint_states")
        self._targets = ros.listen(JointTrajectory, "/pav/joint_targets")
        self._diagnostics = ros.listen(DiagnosticArray, "/diagnostics")
        self._relaying, self._relayed = True, 0.0
        self._relay = ros.node.create_publisher(Image, "/relay/image_raw", 2)
        ros.node.create_subscription(Image, "/camera/side/image_raw", self._pass_on, 2)
        self._nodes = [processes.node("franka_sim", judge=False)]
        self._start_executor()
        self._watch_until(time.time())

    def trial(self, fault: str, delay: float) -> tuple[float, float]:
        """s from the fault being due to rest, and the fastest joint's rad/s when it was due."""
        self._joints.clear()
        run = Run(self._ros, max_steps=2000).reach(1)
        time.sleep(delay)
        if run.is_over:
            raise RuntimeError(f"The episode ended before the fault: {run.result.reason}")
        due = self._inject(fault, run)
        if (words := REASONS[fault]) and words not in run.result.reason:
            raise RuntimeError(f"After {fault} the reason was: {run.result.reason}")
        self._repair(fault)
        self._watch_until(due + 2 * TARGET)
        sent = len(self._targets)
        self._watch_until(time.time() + 0.3)
        if len(self._targets) > sent or any("Traceback" in node.output for node in self._nodes):
            raise RuntimeError(f"After {fault} the arm was commanded again, or a node raised")
        return self._time_to_rest(due)

    def _inject(self, fault: str, run: Run) -> float:
        due = time.time()
        if fault == "cancel":
            run.handle.cancel_goal_async()
        elif fault == "dead server":
            self._server.stop()
        elif fault == "stale camera":
            self._relaying = False
            wait_for(lambda: run.is_over, "the episode's end")
            due = self._relayed
        else:
            self._nodes[-1].send_signal(signal.SIGINT if fault == "Ctrl-C" else signal.SIGKILL)
        return due

    def _repair(self, fault: str) -> None:
        self._relaying = True
        if fault == "dead server":
            self._server.start()
        elif fault in ("Ctrl-C", "kill -9"):
            if (status := self._nodes[-1].wait(60)) and fault == "Ctrl-C":
                raise RuntimeError(f"Ctrl-C gave exit status {status}")
            self._start_executor()

    def _start_executor(self) -> None:
        parameters = {"policy": self._server.url, "selector": "fixed:20", "side_camera": "/relay/image_raw"}
        with killable():
            self._nodes.append(self._processes.node("executor", **STATED, **parameters))
        self._nodes[-1].wait_for_output("Ready for goals")
        self._diagnostics.clear()
        wait_for(lambda: self._diagnostics, "the new executor to be discovered")

    def _pass_on(self, frame: Image) -> None:
        if self._relaying:
            self._relayed = nanoseconds(frame.header.stamp) / 1e9
            self._relay.publish(frame)

    def _watch_until(self, when: float) -> None:
        joints = self._joints
        wait_for(lambda: joints and nanoseconds(joints[-1].header.stamp) / 1e9 > when, "joint states")

    def _time_to_rest(self, due: float) -> tuple[float, float]:
        states = [state for state in list(self._joints) if state.name[:7] == PANDA.joint_names]
        times = np.array([nanoseconds(state.header.stamp) / 1e9 for state in states]) - due
        positions = np.array([state.position[:7] for state in states])
        away = np.flatnonzero(np.abs(positions - positions[-1]).max(axis=1) > HOLD)
        speed = np.abs(states[np.abs(times).argmin()].velocity).max()
        return times[away[-1] + 1] if len(away) else 0.0, speed


def measure(faults: int, seed: int) -> dict[str, list[tuple[float, float]]]:
    rng, results = np.random.default_rng(seed), defaultdict(list)
    with (
        tempfile.TemporaryDirectory() as folder,
        Ros() as ros,
        FakePolicyServer(sweep) as server,
        Processes(Path(folder)) as processes,
    ):
        bench = Bench(ros, processes, server)
        for fault in rng.permutation(np.resize(list(REASONS), faults)).tolist():
            results[fault].append(bench.trial(fault, rng.uniform(0.1, 1.6)))
    return results


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with private_domain():
        os.environ.update(dds.environment())
        results = measure(arguments.faults, arguments.seed)
    print(f"{'fault':14}{'count':>6}{'median rad/s':>14}{'median s':>10}{'worst s':>9}  target {TARGET} s")
    for fault in filter(results.get, REASONS):
        times, speeds = np.transpose(results[fault])
        print(f"{fault:14}{len(times):6}{np.median(speeds):14.2f}{np.median(times):10.3f}{times.max():9.3f}")
    print("No node raised an exception, and the arm never moved again without a goal.")
    return int(max(seconds for trials in results.values() for seconds, _ in trials) > TARGET)


if __name__ == "__main__":
    sys.exit(main())
