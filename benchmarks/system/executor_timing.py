"""The executor's timing under three 640x480 streams at 30 Hz, with recording on and a full-size verifier."""

import argparse
import gc
import json
import os
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "test_support"))
sys.path.insert(0, str(Path(__file__).parent))

import numpy as np
from harness import Processes, Ros, private_domain, wait_for
from kept import RESULTS, load
from plain_robot import STATED, PlainRobot, Run, picture
from rollout_samples import make_record
from trajectory_msgs.msg import JointTrajectory
from websockets.sync.client import connect

from pav_core.arm.robot.franka import HOME
from pav_core.policies import wire
from pav_core.policies.fake_server import FakePolicyServer, ramp
from pav_core.records.episode import CONTROL_RATE
from pav_core.records.images import resize_with_pad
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


def bare_client(url: str, size: tuple[int, int], own_times: list[float], count: int) -> np.ndarray:
    """(count, 2) s that a plain loop adds to the policy's time: to resize three frames, and on the wire."""
    frames, added = {name: np.full((*size[::-1], 3), 9, np.uint8) for name in CAMERAS}, []
    with connect(url, compression=None, max_size=None, proxy=None) as socket:
        socket.recv(10)
        for _ in range(count):
            started = time.perf_counter()
            request = {f"observation/{name}": resize_with_pad(frame) for name, frame in frames.items()}
            resized = time.perf_counter()
            socket.send(wire.pack(request | {"observation/state": np.append(HOME, 0)}))
            wire.unpack(socket.recv(10))
            added.append((resized - started, time.perf_counter() - resized - own_times[-1]))
    return np.array(added)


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
        bare = bare_client(server.url, size, own_times, len(decisions))
        del own_times[len(decisions) :]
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
        "bare": bare,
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
    resizing, sending = 1000 * np.median(figures["bare"], axis=0)
    results = {
        "share of intervals within 10 ms of 1/15 s (target 0.99)": on_time,
        "Hz within a prefix (target 15)": rate,
        "queries": len(added),
        "ms added to a query, median": np.median(added),
        "95th percentile": np.percentile(added, 95),
        "of the median, to the server and back": 1000 * np.median(figures["wire"]),
        "of the median, the verifier": 1000 * np.median(figures["verifier"]),
        "ms that a bare client adds on the wire": sending,
        "and to resize the frames": resizing,
        "ms that the executor adds beyond that client's wire (target 10)": np.median(added) - sending,
        "the same without the verifier": np.median(added - 1000 * figures["verifier"]) - sending,
        "s from the start to ready (target 3)": figures["start"],
        "load": load(),
    }
    print(text := json.dumps({name: round(float(value), 2) for name, value in results.items()}, indent=1))
    (RESULTS / "executor_timing.json").write_text(text + "\n")
    is_slow = np.median(added) - sending > 10 or figures["start"] > 3
    return int(on_time < 0.99 or abs(rate / CONTROL_RATE - 1) > 0.05 or is_slow)


if __name__ == "__main__":
    sys.exit(main())
