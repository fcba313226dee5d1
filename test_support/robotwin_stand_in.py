"""A checkout with RoboTwin's layout and calling conventions, and a toy in the place of its simulator.

`lay_out` installs this very file as the checkout's task and as its instruction generator.
"""

import json
import random
import shutil
from pathlib import Path

import numpy as np

TASK = "lift_pot"
STEP_LIMIT = 12
CAMERA_SHADES = {"head_camera": 10, "left_camera": 20, "right_camera": 30}


def lay_out(root: Path) -> None:
    files = {
        "envs/__init__.py": {},
        "envs/_base_task.py": {},
        "task_config/_eval_step_limit.yml": {TASK: STEP_LIMIT, "turn_switch": 400},
        "task_config/demo_clean.yml": {"embodiment": ["aloha"], "camera": {"head_camera_type": "D435"}},
        "task_config/_camera_config.yml": {"D435": {"w": 320, "h": 240}},
        "task_config/_embodiment_config.yml": {"aloha": {"file_path": "./assets/aloha/"}},
        "assets/aloha/config.yml": {"arm_joints_name": [list("abcdef"), list("ghijkl")]},
        "description/utils/generate_episode_instructions.py": {},
    }
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(json.dumps(content))
    for name in (f"envs/{TASK}.py", "description/utils/generate_episode_instructions.py"):
        shutil.copy(__file__, root / name)


def generate_episode_descriptions(task_name, episodes, max_descriptions):
    words = [f"lift {episodes[0]['{A}']} in way {random.random()}" for _ in range(max_descriptions)]
    return [{"episode_index": 0, "seen": ["seen in training"], "unseen": words}]


class lift_pot:
    """Done once the left arm's first joint reaches 1. The expert solves the scenes with seeds of 3 n + 2."""

    def setup_demo(self, *, seed, now_ep_num, task_name, eval_mode, left_robot_file, head_camera_h, **_):
        assert eval_mode
        assert Path(left_robot_file, "config.yml").is_file(), "paths are relative to the checkout"
        if seed % 3 == 0:
            raise RuntimeError("objects are unstable")
        self.seed, self.robot, self.joints = seed, self, [0.0] * 14
        self.eval_success, self.plan_success = False, True

    def play_once(self):
        self.joints[0] = float(self.seed % 3 == 2)
        return {"info": {"{A}": f"pot {self.seed}"}}

    def check_success(self):
        return self.joints[0] >= 1

    def set_instruction(self, instruction=None):
        assert f"pot {self.seed} " in instruction

    def get_left_arm_jointState(self):
        return self.joints[:7]

    def get_right_arm_jointState(self):
        return self.joints[7:]

    def get_obs(self):
        pictures = {name: np.full((240, 320, 3), shade, np.uint8) for name, shade in CAMERA_SHADES.items()}
        return {"observation": {name: {"rgb": picture} for name, picture in pictures.items()}}

    def take_action(self, action):
        print("step", end="\r")
        self.joints = list(action)
        self.eval_success = self.check_success()

    def close_env(self, clear_cache=False):
        self.joints = None
