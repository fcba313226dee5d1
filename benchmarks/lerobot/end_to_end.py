"""Train ACT on the ball task with `lerobot-train`, and measure its success before and after `learn`.

Every step is one of LeRobot's own commands. Run it again to go on after an interruption. It needs LeRobot
with pav_core, lerobot_strategy_pav and lerobot_robot_ball installed: see docs/results/lerobot.md.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from scipy.stats import binomtest

HERE = Path(__file__).parent
LEARNING_SCENES, TEST_SCENES = 10_000, 20_000
"""The first scene of each set. The demonstrations have scenes of their own."""
DEFAULT_HORIZON = 100


@dataclass(frozen=True)
class Sizes:
    demonstrations: int = 300
    training_steps: int = 4000
    learning_episodes: int = 100
    test_episodes: int = 100


SHORT = Sizes(2, 5, 6, 2)


class Study:
    def __init__(self, work: Path, results: Path, sizes: Sizes) -> None:
        self.work, self.results, self.sizes = work, results, sizes
        self.policy = work / "act/checkpoints/last/pretrained_model"

    def train(self) -> None:
        data, steps = self.work / "demonstrations", self.sizes.training_steps
        if self.policy.exists():
            return
        if not data.exists():
            shutil.rmtree(draft := data.with_suffix(".draft"), ignore_errors=True)
            self.call("python", HERE / "demonstrations.py", draft, self.sizes.demonstrations)
            draft.rename(data)
        shutil.rmtree(self.work / "act", ignore_errors=True)
        # ACT keeps its default chunk_size and n_action_steps, both 100.
        flags = """
            --dataset.repo_id=pav/ball --dataset.use_imagenet_stats=false --dataset.video_backend=pyav
            --batch_size=16 --num_workers=0 --policy.type=act --policy.device=cpu --policy.push_to_hub=false
            --policy.vision_backbone=resnet_narrow --policy.pretrained_backbone_weights=null
            --policy.dim_model=64 --policy.n_heads=1 --policy.dim_feedforward=128 --policy.n_encoder_layers=1
            --policy.use_vae=false --policy.dropout=0 --use_policy_training_preset=false
            --optimizer.type=adamw --optimizer.lr=7e-4 --optimizer.fused=true --optimizer.grad_clip_norm=1
            --scheduler.type=cosine_decay_with_warmup --scheduler.num_warmup_steps=100
            --scheduler.peak_lr=7e-4 --scheduler.decay_lr=1e-5 --trackio.enable=false
        """
        folders = [f"--dataset.root={data}", f"--output_dir={self.work / 'act'}"]
        length = [f"--steps={steps}", f"--scheduler.num_decay_steps={steps}"]
        self.call("lerobot-train", *flags.split(), *folders, *length)

    def own_loop(self, horizon: int) -> dict:
        """Without PAV. LeRobot's loop keeps time even in a simulator, so its clock is made to run faster."""
        flags = ["--strategy.type=base", f"--policy.n_action_steps={horizon}"]
        faster = ["--fps=10000", "--robot.env.fps=10000", "--return_to_initial_position=false"]
        log = self.results / f"test-fixed-{horizon}.csv"
        self.rollout(log, TEST_SCENES, self.sizes.test_episodes, *flags, *faster)
        return {"flags": flags, **tally(log)}

    def learn(self, episodes: int) -> dict:
        """Go on learning up to that many episodes, and test what the plug-in then advises."""
        log, said = self.results / "learn.csv", self.results / f"verdict-{episodes}.txt"
        flags = ["--strategy.type=pav", f"--strategy.rollouts={self.work / 'bags'}"]
        if not said.exists():
            if len(outcomes(log)) != len([*(self.work / "bags").glob("*/metadata.yaml")]):
                sys.exit(
                    f"{log} and the bags in {self.work} are of different runs. Delete both, and the verdicts."
                )
            left = [f"--strategy.num_episodes={episodes - len(outcomes(log))}", f"--strategy.seed={episodes}"]
            printed = self.rollout(log, LEARNING_SCENES, episodes, *flags, *left)
            said.write_text(printed[printed.rindex("Verdict") :].replace(f"{self.work}/", ""))
        if flag := re.search(r"--policy\.n_action_steps=(\d+)", said.read_text()):
            return self.own_loop(int(flag[1]))
        verifier, log = self.work / f"verifier-{episodes}", self.results / f"test-verifier-{episodes}.csv"
        flags = ["--strategy.type=pav", "--strategy.selector=pav"]
        if (left := self.sizes.test_episodes - len(outcomes(log))) > 0:
            if not verifier.exists():
                self.call("pav", "train", self.work / "bags", "--out", verifier)
            more = [f"--strategy.verifier={verifier}", f"--strategy.rollouts={self.work / 'test-bags'}"]
            self.rollout(
                log, TEST_SCENES, self.sizes.test_episodes, *flags, *more, f"--strategy.num_episodes={left}"
            )
        return {"flags": flags, **tally(log)}

    def rollout(self, log: Path, first_scene: int, episodes: int, *flags: str) -> str:
        if len(outcomes(log)) >= episodes:
            return ""
        self.train()
        robot = ["--robot.type=ball", f"--robot.log={log}", f"--robot.first_scene={first_scene}"]
        return self.call(
            "lerobot-rollout", f"--policy.path={self.policy}", *robot, f"--robot.scenes={episodes}", *flags
        )

    def call(self, program: str, *words: object) -> str:
        print(program, *words, flush=True)
        with (self.work / "log.txt").open("a") as log:
            command = [Path(sys.executable).with_name(program), *map(str, words)]
            done = subprocess.run(
                command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log, text=True
            )
        if done.returncode:
            sys.exit(f"{program} failed. See {log.name}.")
        return done.stdout


def outcomes(log: Path) -> list[int]:
    return [int(line.split(",")[1]) for line in log.read_text().splitlines()] if log.exists() else []


def tally(log: Path) -> dict:
    successes, episodes = sum(outcomes(log)), len(outcomes(log))
    interval = binomtest(successes, episodes).proportion_ci(0.95, "wilson")
    return {"successes": successes, "episodes": episodes, "interval": [round(end, 3) for end in interval]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=Path("runs/lerobot"), help="for data, weights and bags")
    parser.add_argument("--results", type=Path, default=HERE.parent / "results/lerobot")
    parser.add_argument("--short", action="store_true", help="the same commands at a size that shows nothing")
    arguments = parser.parse_args()
    for folder in (arguments.work, arguments.results):
        folder.mkdir(parents=True, exist_ok=True)
    sizes = SHORT if arguments.short else Sizes()
    study = Study(arguments.work.resolve(), arguments.results.resolve(), sizes)
    summary = {
        "before": study.own_loop(DEFAULT_HORIZON),
        "after": study.learn(sizes.learning_episodes),
        "while learning": tally(study.results / "learn.csv"),
    }
    (study.results / "summary.json").write_text(json.dumps(summary, indent=1) + "\n")
    for name, row in summary.items():
        print(f"{name}: {row['successes']} of {row['episodes']}", *row.get("flags", ()))


if __name__ == "__main__":
    main()
