"""The executor's timing under three 640x480 streams at 30 Hz, with recording on and a full-size verifier."""

import argparse
import gc
import os
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "test_support"))

import numpy as np
from harness import Processes, Ros, private_domain, wait_for
from plain_robot import STATED, PlainRobot, Run, picture
from rollout_samples import make_record
from trajectory_msgs.msg import JointTrajectory

from pav_core.arm.robot.franka import HOME
from pav_core.policies.fake_server import FakePolicyServer, ramp
from pav_core.records.episode import CONTROL_RATE
from pav_core.records.observation import CAMERAS
from pav_core.rollouts.bag import read_episode
from pav_core.rollouts.folder import find_bags
from pav_core.verifier.interface import TrainingRun
from pav_core.verifier.paper.recipe import PaperModel
from pav_core.verifier.paper.settings import PaperSettings
from pav_msgs.msg import Decision, RecorderStatus, Step
from pav_ros.common import dds
from pav_ros.common.mailbox import Mailbox

CONTEXT_DIM = 6176
CARD = {"name": "timed", "fingerprint": "timed", "signals": ["context"], "context_dim": CONTEXT_DIM}
POLICY_TIME = 0.08
CAMERA_RATE = 30.3
"""Hz. At exactly 30, one chance offset between frames and ticks would hold for the whole run."""


def paper_sized_verifier(folder: Path) -> Path:
    """Its weights mean nothing; its cost is the real one."""
    records = [
        make_record(
            str(index), ("success", "failure")[index % 2], context_dim=CONTEXT_DIM, fingerprint="timed"
        )
        for index in range(12)
    ]
    PaperModel.fit(records, PaperSettings(epochs=1), TrainingRun()).save(folder)
    return folder


def measure(folder: Path, steps: int, size: tuple[int, int], **parameters: object) -> dict[str, np.ndarray]:
    """In s: the intervals between targets and between a prefix's steps, queries' overheads, and start-up."""
    own_times, context = [], np.random.default_rng(0).normal(size=CONTEXT_DIM).astype(np.float32)

    def policy(request: dict) -> dict:
        start = time.perf_counter()
        chunk = ramp(request, -0.01 * np.copysign(1, request["observation/state"][0] - HOME[0]))
        time.sleep(POLICY_TIME)
        own_times.append(time.perf_counter() - start)
        return {"actions": chunk, "context": context}

    with Ros() as ros, FakePolicyServer(policy, {"pav": CARD}) as server, Processes(folder) as processes:
        PlainRobot(
            ros,
            {f"/camera/{n}/image_raw": (picture((9, 9, 9), "rgb8", *size), 1) for n in CAMERAS},
            CAMERA_RATE,
        )
        # Read afterwards, with the times at which DDS sent them, so that this process's delays do not count.
        topics = {"joint_targets": JointTrajectory, "step": Step, "decision": Decision}
        boxes = [Mailbox(ros.node, kind, f"/pav/{name}", 4000) for name, kind in topics.items()]
        statuses = ros.listen(RecorderStatus, "/pav/recorder_status")
        processes.node("recorder", rollouts=folder / "rollouts", min_free_gb=0)
        wait_for(lambda: statuses, "the recorder")
        started = time.monotonic()
        executor = processes.node("executor", policy=server.url, needs_recorder=True, **STATED, **parameters)
        executor.wait_for_output("Ready for goals")
        start_up = time.monotonic() - started
        gc.freeze()  # This process plays the cameras, and a full collection would stall them.
        run = Run(ros, max_steps=steps)
        wait_for(lambda: run.is_over, "the episode", seconds=60 + steps / 5)
        if run.result.outcome == "aborted":
            raise RuntimeError(run.result.reason)
        wait_for(lambda: statuses[-1].state == RecorderStatus.SAVED, "the bag")
        targets, executed, decisions = (list(box.take()) for box in boxes)
    if len(read_episode(find_bags([folder / "rollouts"])[0]).decisions) != run.result.queries:
        raise RuntimeError("The bag lacks decisions")
    sent, stepped = (np.array([when for _, when in messages]) for messages in (targets, executed))
    # A query starts with the tick that follows a prefix's last step, and ends with its decision.
    added = [
        decided - sent[np.searchsorted(sent, stepped[decision.step - 1])] - own
        for (decision, decided), own in zip(decisions[1:], own_times[1:], strict=True)
    ]
    within = ~np.isin(np.arange(1, steps), [decision.step for decision, _ in decisions])
    return {
        "targets": np.diff(sent),
        "steps": np.diff(stepped)[within],
        "added": np.array(added),
        "start": np.array(start_up),
        "wire": np.array([one.policy_seconds for one, _ in decisions[1:]]) - own_times[1:],
        "verifier": np.array([one.selector_seconds for one, _ in decisions[1:]]),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1000)
    steps = parser.parse_args().steps
    with private_domain(), tempfile.TemporaryDirectory() as name:
        os.environ.update(dds.environment())
        figures = measure(
            Path(name), steps, (640, 480), verifier=paper_sized_verifier(Path(name) / "verifier")
        )
    errors, added = 1000 * np.abs(figures["targets"] - 1 / CONTROL_RATE), 1000 * figures["added"]
    on_time, rate = np.mean(errors <= 10), 1 / figures["steps"].mean()
    print(f"Intervals within 10 ms of 1/15 s: {on_time:.2%} of {len(errors)} (target 99 %)")
    print(f"  error: median {np.median(errors):.2f} ms, 99th percentile {np.percentile(errors, 99):.1f} ms")
    print(f"Rate within a prefix: {rate:.3f} Hz (target 15 Hz within 5 %)")
    print(f"Added to a query: median {np.median(added):.1f} ms of {len(added)} (target 10 ms)")
    print(f"  95th percentile {np.percentile(added, 95):.1f} ms, worst {added.max():.1f} ms")
    wire, verifier = (1000 * np.median(figures[part]) for part in ("wire", "verifier"))
    print(f"  of which to the server and back {wire:.1f} ms, and checks and verifier {verifier:.1f} ms")
    print(f"From the process's start to ready: {figures['start']:.1f} s (target 3 s)")
    is_slow = np.median(added) > 10 or figures["start"] > 3
    return int(on_time < 0.99 or abs(rate / CONTROL_RATE - 1) > 0.05 or is_slow)


if __name__ == "__main__":
    sys.exit(main())
