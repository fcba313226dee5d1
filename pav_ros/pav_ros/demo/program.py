"""One simulated episode over ROS 2, from start to finish: it leaves a labelled bag and a video."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO

import numpy as np
from pydantic import Field
from sensor_msgs.msg import Image

from pav_core.records.episode import LABELLED
from pav_core.records.errors import ErrorCode, PavError
from pav_core.records.images import decode
from pav_core.records.seeds import REPORTING
from pav_core.records.settings import Settings
from pav_core.rollouts.bag import read_episode
from pav_core.rollouts.messages import DECISION_TOPIC, STEP_TOPIC
from pav_msgs.action import ExecuteTask
from pav_msgs.msg import Decision, Step
from pav_ros.common.rig import START_DEADLINE, Rig
from pav_ros.common.running import nanoseconds
from pav_ros.common.tool import run_tool
from pav_ros.demo.video import FRAME_RATE, Moment, compose, write_video
from pav_ros.launching.graph import PREFIX

_OWN_DOMAIN = "17"
_CLEAR_SCENE = REPORTING[5]
"""Its cubes lie far apart, so that strides in free space stand out from steps near contact."""
# All in s.
_DISCOVERY = 4.0
"""Fast DDS repeats a lost announcement after 3."""
_AFTERMATH = 1.5
_STOP_DEADLINE = 20.0
# A simulator that a busy computer holds up is no failed sensor, and no reason to end the demo.
_PATIENCE = {
    "executor": {"max_camera_age": 5, "max_joint_age": 5, "max_gripper_age": 5, "start_timeout": 30},
    "franka_bridge": {"max_state_age": 5},
}


class DemoSettings(Settings):
    """Starts the simulator and PAV's nodes, runs one episode, and leaves its bag and a video."""

    task: str = Field("stack_cubes", description="place_cube, stack_cubes or press_button")
    selector: str = Field("pav", min_length=1, description="What chooses the horizons")
    verifier: str = Field("", description="A verifier's folder; empty takes the shipped one")
    seed: int = Field(_CLEAR_SCENE, ge=0, lt=2**31, description="Of the scene and the policy's noise")
    out: str = Field("runs/demo", min_length=1, description="The folder for the bag, the video and the log")
    rviz: bool = Field(False, description="Whether to show RViz")


class Footage:
    """The overview camera's frames, and when each decision and step came. Prints each decision."""

    def __init__(self, rig: Rig) -> None:
        self.frames: list[Image] = []
        self._queries: list[int] = []
        self._steps: list[int] = []
        rig.node.create_subscription(Image, "/camera/overview/image_raw", self.frames.append, 10)
        rig.node.create_subscription(Decision, DECISION_TOPIC, self._on_decision, 100)
        rig.node.create_subscription(Step, STEP_TOPIC, lambda step: self._steps.append(_stamp(step)), 100)

    def _on_decision(self, decision: Decision) -> None:
        self._queries.append(_stamp(decision))
        scores = (
            "  scores " + " ".join(f"{score:.2f}" for score in decision.scores) if decision.scores else ""
        )
        print(f"step {decision.step:3}: horizon {decision.horizon:2}{scores}", flush=True)

    def moments(self) -> Iterator[Moment]:
        """At a steady rate from the first decision on, each with the frame nearest in time."""
        stamps = np.array([_stamp(frame) for frame in self.frames])
        # On the camera's own beat, so that jitter neither repeats a frame nor skips one.
        start = stamps[np.abs(stamps - self._queries[0]).argmin()]
        for moment in range(start, stamps[-1], 10**9 // FRAME_RATE):
            yield Moment(
                overview=decode(self.frames[np.abs(stamps - moment).argmin()]),
                query=max(int(np.searchsorted(self._queries, moment)) - 1, 0),
                step=float(np.interp(moment, self._steps, range(len(self._steps)))),
                over=moment > self._steps[-1],
            )


def demonstrate(rig: Rig, settings: DemoSettings) -> int:
    out = Path(settings.out).expanduser()
    print("Starting the simulator and PAV's nodes ...", flush=True)
    rig.pause(_DISCOVERY)
    _check_alone(rig, launched=False)
    rig.keep_to_simulator()
    with NamedTemporaryFile("w", suffix=".json") as params, _launched(rig, settings, out, params):
        rig.reset_scene(settings.seed)
        footage = Footage(rig)
        rig.wait(lambda: footage.frames, "the overview camera")
        _check_alone(rig, launched=True)
        result = rig.run(ExecuteTask.Goal(seed=settings.seed, initial_state_id=str(settings.seed)))
        if result.outcome not in LABELLED:
            raise PavError(
                f"The episode was {result.outcome} ({ErrorCode(result.error_code).name})", result.reason
            )
        rig.pause(_AFTERMATH)
        bag = rig.saved_bag(result.episode_id)
    print(f"{result.outcome}: {result.reason}; {result.steps} steps, {result.queries} queries")
    print(f"Bag:   {out / bag.name}", flush=True)
    video = out / f"{bag.name}.mp4"
    write_video(video, compose(read_episode(bag, images=True), footage.moments()))
    print(f"Video: {video}")
    return 0


def _check_alone(rig: Rig, *, launched: bool) -> None:
    """The goal could move a real arm. Once launched, one source of joints is the demo's own."""
    if rig.node.count_publishers("/joint_states") > int(launched) or (rig.has_executor and not launched):
        raise PavError(
            f"A robot or a simulator is running in ROS domain {os.environ['ROS_DOMAIN_ID']}",
            "Stop it, or set another ROS_DOMAIN_ID for the demo",
        )


@contextmanager
def _launched(rig: Rig, settings: DemoSettings, out: Path, params: IO[str]) -> Iterator[None]:
    print(json.dumps(_PATIENCE), file=params, flush=True)
    out.mkdir(parents=True, exist_ok=True)
    arguments = settings.model_dump(include={"selector", "verifier", "rviz"})
    arguments |= {"rollouts": out, "params": params.name}
    words = [
        settings.task,
        "episodes:=0",
        *(f"{name}:={value}" for name, value in arguments.items() if value),
    ]
    log = out / f"{time.strftime('%Y%m%d-%H%M%S')}.log"
    with log.open("wb") as file:
        command = [*PREFIX, sys.executable, "-m", "pav_ros.bringup", *words]
        nodes = subprocess.Popen(command, stdout=file, stderr=subprocess.STDOUT)

    def running() -> bool:
        if nodes.poll() is not None:
            lines = log.read_text(errors="replace").splitlines()
            cause = next((line for line in lines if line.startswith(("pav_ros:", "bringup:"))), "")
            raise PavError(f"The nodes did not start: {cause.partition(': ')[2]}", f"See {log}")
        return rig.has_executor and rig.simulated and rig.recorder is not None

    try:
        rig.wait(running, f"the nodes, whose log is {log}", START_DEADLINE)
        yield
    finally:
        nodes.terminate()
        nodes.wait(_STOP_DEADLINE)


def _stamp(message: Decision | Image | Step) -> int:
    return nanoseconds(message.header.stamp)


def main() -> int:
    # Away from any robot on the network or on this computer. Humble knows only the second variable.
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
    os.environ.setdefault("ROS_DOMAIN_ID", _OWN_DOMAIN)
    return run_tool("demo", DemoSettings, demonstrate)
