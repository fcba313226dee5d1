"""RoboTwin 2.0, by the protocol of its script/eval_policy.py. It is a checkout, not a package.

That script counts seeds up from 100,000 and skips those that its expert fails. PAV draws candidates from each
episode's seed instead, so that workers need not know of each other. The head camera is `front`, the left
`wrist` and the right `side`. The suite `robotwin` is the config demo_clean, beside `robotwin_randomized`.
"""

import logging
import os
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from importlib import import_module
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np

from pav_core.evaluation.envs.base import NativeEnvironment
from pav_core.evaluation.envs.benchmarks import Benchmark
from pav_core.records.arrays import Floats, Image
from pav_core.records.errors import PavError
from pav_core.records.settings import read_yaml

logger = logging.getLogger(__name__)

ROOT_VARIABLE = "PAV_ROBOTWIN"
TASK_CONFIGS = {"robotwin": "demo_clean", "robotwin_randomized": "demo_randomized"}
MAX_ATTEMPTS = 50
"""Scenes tried for one seed, until RoboTwin's scripted expert solves one."""

_CAMERAS = {"front": "head_camera", "wrist": "left_camera", "side": "right_camera"}
_INSTRUCTIONS_DRAWN_FROM = 100


def step_limits() -> dict[str, int]:
    """By task, in the user's checkout."""
    limits: dict[str, int] = _read(_root() / "task_config/_eval_step_limit.yml")
    return limits


class RoboTwinEnv(NativeEnvironment):
    """State and actions: the left arm's joints in rad and its gripper (1 open), then the right arm's."""

    robot_name = "robotwin"
    control_rate = 50.0
    """Nominal: each action runs until the arms reach it."""

    def __init__(self, suite: str, task: str) -> None:
        self._root = _root()
        self.max_steps = step_limits()[task]
        self._arguments = _task_arguments(self._root, TASK_CONFIGS[suite], task)
        arms = [self._arguments[f"{side}_embodiment_config"] for side in ("left", "right")]
        self.action_size = sum(len(arm["arm_joints_name"][index]) + 1 for index, arm in enumerate(arms))
        self._scenes: dict[int, tuple[int, str]] = {}
        self._is_set_up = False
        sys.path += [
            path for path in map(str, [self._root, self._root / "description/utils"]) if path not in sys.path
        ]
        with self._inside():
            try:
                self._task = getattr(import_module(f"envs.{task}"), task)()
                self._describe = import_module("generate_episode_instructions").generate_episode_descriptions
            except ImportError as error:
                raise PavError(
                    f"Cannot import RoboTwin's {task}: {error}",
                    "Install pav_core into RoboTwin's environment",
                ) from None

    def instruction(self, seed: int) -> str:
        return self._scene(seed)[1]

    def reset(self, seed: int) -> None:
        scene, instruction = self._scene(seed)
        with self._inside():
            self._set_up(scene)
            self._task.set_instruction(instruction=instruction)

    def state(self) -> Floats:
        # The same values as in `get_obs`, which would also trace three pictures at every step.
        robot = self._task.robot
        return np.array([*robot.get_left_arm_jointState(), *robot.get_right_arm_jointState()])

    def render(self) -> dict[str, Image]:
        from pav_core.records.images import resize_with_pad

        with self._inside():
            cameras = self._task.get_obs()["observation"]
        return {name: resize_with_pad(cameras[key]["rgb"]) for name, key in _CAMERAS.items()}

    def act(self, action: Floats) -> None:
        with self._inside():
            self._task.take_action(action)

    def succeeded(self) -> bool:
        return bool(self._task.eval_success)

    def close(self) -> None:
        if self._is_set_up:
            self._is_set_up = False
            with self._inside():
                self._task.close_env(clear_cache=True)

    def _scene(self, seed: int) -> tuple[int, str]:
        if seed not in self._scenes:
            with self._inside():
                self._scenes[seed] = self._find_scene(seed)
        return self._scenes[seed]

    def _find_scene(self, seed: int) -> tuple[int, str]:
        """RoboTwin's seed of a scene that its expert solves, and an unseen instruction for it.

        Each seed has candidates of its own, so that the scene does not depend on which episodes ran before.
        """
        fault = "the expert failed"
        for scene in np.random.SeedSequence(seed).generate_state(MAX_ATTEMPTS).tolist():
            try:
                self._set_up(scene)
                played = self._task.play_once()
                if not (self._task.plan_success and self._task.check_success()):
                    continue
            except Exception as error:  # RoboTwin passes over unstable scenes and planner faults alike.
                fault = f"{type(error).__name__}: {error!s:.200}"
                logger.info("Passed over RoboTwin's scene %d: %s", scene, fault)
                continue
            random.seed(scene)  # RoboTwin words its instructions with the global generator.
            task = self._arguments["task_name"]
            [worded] = self._describe(task, [played["info"]], _INSTRUCTIONS_DRAWN_FROM)
            return scene, random.choice(worded["unseen"])
        raise PavError(
            f"RoboTwin's expert solved none of {MAX_ATTEMPTS} scenes for seed {seed} ({fault})",
            "Check the checkout's assets and the GPU with RoboTwin's own collect_data.sh",
        )

    def _set_up(self, scene: int) -> None:
        self.close()
        self._is_set_up = True
        self._task.setup_demo(now_ep_num=0, seed=scene, is_test=True, **self._arguments)

    @contextmanager
    def _inside(self) -> Iterator[None]:
        """RoboTwin finds its assets from the working directory, and prints a line at every step."""
        outside = Path.cwd()
        os.chdir(self._root)
        try:
            with redirect_stdout(StringIO()):
                yield
        finally:
            os.chdir(outside)


def _root() -> Path:
    root = Path(os.environ.get(ROOT_VARIABLE, "")).expanduser().resolve()
    if not (root / "envs/_base_task.py").is_file():
        raise PavError(
            f"There is no RoboTwin checkout at {root}",
            f"Install RoboTwin 2.0 with its assets, and set {ROOT_VARIABLE} to its folder",
        )
    return root


def _read(path: Path) -> Any:
    try:
        return read_yaml(path, aliases=True)
    except PavError as error:
        raise PavError(error.cause, "Download RoboTwin's assets") from None


def _task_arguments(root: Path, config: str, task: str) -> dict[str, Any]:
    """What a task's `setup_demo` expects: the task config, with its robots and head camera looked up."""
    folder = root / "task_config"
    arguments: dict[str, Any] = _read(folder / f"{config}.yml")
    head = _read(folder / "_camera_config.yml")[arguments["camera"]["head_camera_type"]]
    arguments |= {"task_name": task, "task_config": config, "eval_mode": True, "render_freq": 0}
    arguments |= {"head_camera_h": head["h"], "head_camera_w": head["w"]}
    # One name is a robot with two arms. Otherwise there are two robots, and the distance between them.
    embodiment = arguments["embodiment"]
    arguments["dual_arm_embodied"] = len(embodiment) == 1
    if len(embodiment) == 3:
        arguments["embodiment_dis"] = embodiment[2]
    robots = _read(folder / "_embodiment_config.yml")
    for side, name in zip(("left", "right"), embodiment * 2, strict=False):
        arguments[f"{side}_robot_file"] = robots[name]["file_path"]
        arguments[f"{side}_embodiment_config"] = _read(root / robots[name]["file_path"] / "config.yml")
    return arguments


BENCHMARK = Benchmark(tuple(TASK_CONFIGS), lambda: list(step_limits()), RoboTwinEnv, profile="robotwin")
