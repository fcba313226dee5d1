"""What the plug-in adds to a 30 Hz step of `lerobot-rollout`, with three 640x480 cameras, while it records.

LeRobot's own loop and the plug-in take turns in this process, with the same policy and horizon. A step is
timed from the end of one pacing sleep to the start of the next. The policy's forward pass is taken out, since
it is the same in both and its spread would hide the rest.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from lerobot.configs.types import FeatureType, PolicyFeature
from lerobot.policies.act.modeling_act import ACTPolicy
from lerobot.policies.factory import make_policy_config, make_pre_post_processors
from lerobot.scripts import lerobot_rollout
from lerobot.utils.cycle_timer import CycleTimer

from lerobot_strategy_pav.keys import Keyboard

CAMERAS = ("top", "wrist", "side")
HORIZON = 25
CLOCKS = {"wall": time.perf_counter, "control thread": time.thread_time}


def save_policy(folder: Path) -> None:
    """A small ACT with random weights, and the default chunk of 100."""
    picture, joints = PolicyFeature(FeatureType.VISUAL, (3, 480, 640)), PolicyFeature(FeatureType.STATE, (3,))
    config = make_policy_config(
        "act",
        device="cpu",
        input_features={f"observation.images.{name}": picture for name in CAMERAS}
        | {"observation.state": joints},
        output_features={"action": PolicyFeature(FeatureType.ACTION, (3,))},
        vision_backbone="resnet_narrow",
        pretrained_backbone_weights=None,
        dim_model=32,
        dim_feedforward=32,
        n_encoder_layers=1,
        use_vae=False,
    )
    spread = {"mean": torch.full((3,), 0.5), "std": torch.full((3,), 0.2)}
    processors = make_pre_post_processors(
        config, dataset_stats={"observation.state": spread, "action": spread}
    )
    for part in (ACTPolicy(config), *processors):
        part.save_pretrained(folder)


def now() -> np.ndarray:
    return np.array([clock() for clock in CLOCKS.values()])


def time_steps(flags: list[str]) -> tuple[list[tuple[bool, np.ndarray]], float]:
    """For each step but the first, whether it queried and its time by each clock; and the process's time."""
    steps, marks, woke, in_policy = [], [], None, None
    wait, predict = CycleTimer.wait, ACTPolicy.predict_action_chunk

    def timed_wait(timer: CycleTimer) -> None:
        nonlocal woke, in_policy
        if woke is not None:
            steps.append((in_policy is not None, now() - woke - (0 if in_policy is None else in_policy)))
        marks.append(time.process_time() - time.thread_time())
        wait(timer)
        woke, in_policy = now(), None

    def timed_predict(policy: ACTPolicy, batch: dict) -> torch.Tensor:
        nonlocal in_policy
        started, chunk = now(), predict(policy, batch)
        in_policy = now() - started
        return chunk

    with (
        patch.object(CycleTimer, "wait", timed_wait),
        patch.object(ACTPolicy, "predict_action_chunk", timed_predict),
        patch.object(Keyboard, "wait_for", lambda _, *wanted: wanted[0]),  # Start at once, and say "success".
        patch.object(sys, "argv", ["lerobot-rollout", *flags]),
    ):
        lerobot_rollout.main()
    return steps, marks[-1] - marks[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--seconds", type=float, default=10, help="of each loop in each round")
    parser.add_argument(
        "--out", type=Path, default=Path(__file__).parents[1] / "results/lerobot/step_time.json"
    )
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    lerobot_rollout.register_third_party_plugins()
    sys.stdin = os.fdopen(os.openpty()[1])  # The plug-in wants a terminal.
    steps, background = defaultdict(list), defaultdict(float)
    with tempfile.TemporaryDirectory() as folder:
        save_policy(Path(folder))
        common = f"""--policy.path={folder} --robot.type=ball_hardware --robot.width=640 --robot.height=480
            --robot.camera_names=[{",".join(CAMERAS)}] --fps=30 --duration={arguments.seconds}
            --return_to_initial_position=false --play_sounds=false"""
        loops = {
            "lerobot": f"--strategy.type=base --policy.n_action_steps={HORIZON}",
            "pav": f"""--strategy.type=pav --strategy.selector=fixed:{HORIZON} --strategy.num_episodes=1
                --strategy.rollouts={folder}/bags --strategy.reset_to_initial_position=false""",
        }
        for _ in range(arguments.rounds):
            for name, flags in loops.items():
                timed, other_threads = time_steps(f"{common} {flags}".split())
                steps[name] += timed
                background[name] += other_threads

    results: dict = {"load average": round(os.getloadavg()[0], 1), "cores": os.cpu_count()}
    for name, timed in steps.items():
        queried, times = np.array([one for one, _ in timed]), 1000 * np.array([one for _, one in timed])
        results[name] = {
            "steps": len(timed),
            "other threads, mean ms": round(1000 * background[name] / len(timed), 2),
        }
        for clock, ms in zip(CLOCKS, times.T, strict=True):
            figures = {"mean": ms.mean(), "median": np.median(ms), "99th percentile": np.percentile(ms, 99)}
            figures["median at a query"] = np.median(ms[queried])
            results[name][f"{clock}, ms"] = {key: round(float(value), 2) for key, value in figures.items()}
    arguments.out.write_text(json.dumps(results, indent=1) + "\n")
    print(arguments.out.read_text())


if __name__ == "__main__":
    main()
