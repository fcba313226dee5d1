"""`make demo`: a few simulated scenes over ROS 2, with PAV and with a fixed horizon."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import product
from pathlib import Path

import numpy as np
from pydantic import Field

from pav_core.control.results import EpisodeResult, by_selector, by_task
from pav_core.evaluation.view.page import write_view
from pav_core.plugins.franka.builtin import SHIPPED_VERIFIER
from pav_core.records.episode import LABELLED
from pav_core.records.errors import ErrorCode, PavError
from pav_core.records.seeds import REPORTING
from pav_core.records.settings import Settings
from pav_core.records.tasks import find_task
from pav_core.rollouts.bag import read_episode
from pav_core.verifier.card import read_card
from pav_msgs.action import ExecuteTask
from pav_ros.common.rig import START_DEADLINE, Rig
from pav_ros.common.tool import run_tool
from pav_ros.demo.footage import Footage
from pav_ros.demo.video import compose, write_video
from pav_ros.launching.graph import PREFIX

_OWN_DOMAIN = "17"
_USUAL_HORIZON = 7
"""For a verifier that names no baseline: the best fixed horizon over the three tasks."""
# All in s.
_DISCOVERY = 4.0
"""Fast DDS repeats a lost announcement after 3."""
_AFTERMATH = 1.5
_STOP_DEADLINE = 20.0


class DemoSettings(Settings):
    """Plays a few simulated scenes over ROS 2, with PAV and with a fixed horizon, and prints both tallies.

    It leaves each episode's bag, a page of them all, and a video of each task's first episode.
    """

    task: str = Field(
        "place_cube,stack_cubes",
        min_length=1,
        description="place_cube, stack_cubes or press_button; or several, with commas between them",
    )
    scenes: int = Field(2, ge=1, le=1000, description="How many scenes of each task to play")
    selector: str = Field("pav", min_length=1, description="What chooses the horizons")
    baseline: str = Field("", description="fixed:N, to compare it with; empty takes the verifier's baseline")
    verifier: str = Field("", description="A verifier's folder; empty takes the shipped one")
    seed: int = Field(
        REPORTING[0], ge=0, lt=2**31 - 1000, description="Of the first scene; each scene takes the next"
    )
    out: str = Field("runs/demo", min_length=1, description="The folder for the bags, page, videos and logs")
    rviz: bool = Field(False, description="Whether to show RViz")

    @property
    def folder(self) -> Path:
        return Path(self.out).expanduser()


def demonstrate(rig: Rig, settings: DemoSettings) -> int:
    tasks = [task.strip() for task in settings.task.split(",")]
    baselines = {task: _baseline(settings, task) for task in tasks}
    print("Starting the simulator and PAV's nodes ...", flush=True)
    rig.pause(_DISCOVERY)
    _check_alone(rig, launched=False)
    rig.keep_to_simulator()
    results = [result for task in baselines for result in _play_task(rig, settings, task, baselines[task])]
    write_view(settings.folder, page := settings.folder / "episodes.html")
    print(f"\n{tallies(results)}\n\nThese few scenes show how PAV works. `pav eval` measures what it gains.")
    print(f"Open {page} in a browser to look at each episode.")
    return 0


def tallies(results: Sequence[EpisodeResult]) -> str:
    rows = [("task", "selector", "succeeded", "queries an episode")]
    for task, of_task in by_task(results).items():
        for selector, own in by_selector(of_task).items():
            successes, queries = sum(one.succeeded for one in own), np.mean([one.queries for one in own])
            rows.append((task, selector, f"{successes} of {len(own)}", f"{queries:.1f}"))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _baseline(settings: DemoSettings, task: str) -> str:
    find_task(task)  # A misspelt one is refused before the first has played.
    if settings.baseline:
        return settings.baseline
    rule = read_card(Path(settings.verifier).expanduser() if settings.verifier else SHIPPED_VERIFIER).rule(
        task
    )
    return f"fixed:{rule.baseline if rule and rule.baseline else _USUAL_HORIZON}"


def _play_task(rig: Rig, settings: DemoSettings, task: str, baseline: str) -> list[EpisodeResult]:
    """Every scene with both selectors. The first episode is filmed, and its decisions are printed."""
    first, *others = product(
        range(settings.seed, settings.seed + settings.scenes), (settings.selector, baseline)
    )
    with _launched(rig, settings, task):
        with closing(Footage(rig)) as footage:
            rig.wait(lambda: footage.frames, "the overview camera", START_DEADLINE)
            bags = [_play(rig, task, *first)]
            rig.pause(_AFTERMATH)
        bags += [_play(rig, task, seed, selector) for seed, selector in others]
    video = settings.folder / f"{bags[0].name}.mp4"
    write_video(video, compose(read_episode(bags[0], images=True), footage.moments()))
    print(f"Video of the first of these: {video}", flush=True)
    rig.wait(lambda: not (rig.has_executor or rig.node.count_publishers("/joint_states")), "the nodes to go")
    return [EpisodeResult.of(read_episode(bag)) for bag in bags]


def _play(rig: Rig, task: str, seed: int, selector: str) -> Path:
    rig.reset_scene(seed)
    _check_alone(rig, launched=True)
    print(f"{task}, scene {seed}, {selector}:", flush=True)
    result = rig.run(ExecuteTask.Goal(selector=selector, seed=seed, initial_state_id=str(seed)))
    if result.outcome not in LABELLED and not result.steps:  # The next would fare no better.
        raise PavError(f"The episode did not start ({ErrorCode(result.error_code).name})", result.reason)
    bag = rig.saved_bag(result.episode_id)
    print(
        f"  {result.outcome} after {result.steps} steps and {result.queries} queries: {result.reason}",
        flush=True,
    )
    return bag


def _check_alone(rig: Rig, *, launched: bool) -> None:
    """The goal could move a real arm. Once launched, one source of joints is the demo's own."""
    if rig.node.count_publishers("/joint_states") > int(launched) or (rig.has_executor and not launched):
        raise PavError(
            f"A robot or a simulator is running in ROS domain {os.environ['ROS_DOMAIN_ID']}",
            "Stop it, or set another ROS_DOMAIN_ID for the demo",
        )


@contextmanager
def _launched(rig: Rig, settings: DemoSettings, task: str) -> Iterator[None]:
    out = settings.folder
    out.mkdir(parents=True, exist_ok=True)
    arguments = settings.model_dump(include={"selector", "verifier", "rviz"})
    arguments |= {"rollouts": out}
    words = [
        task,
        "episodes:=0",
        *(f"{name}:={value}" for name, value in arguments.items() if value),
    ]
    log = out / f"{time.strftime('%Y%m%d-%H%M%S')}-{task}.log"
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


def main() -> int:
    # Away from any robot on the network or on this computer. Humble knows only the second variable.
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
    os.environ.setdefault("ROS_DOMAIN_ID", _OWN_DOMAIN)
    return run_tool("demo", DemoSettings, demonstrate)
