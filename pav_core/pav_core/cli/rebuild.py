"""`pav rebuild`."""

import argparse
from pathlib import Path

import numpy as np
from tqdm import tqdm

from pav_core.cli.options import positive_int
from pav_core.envs.registry import open_env
from pav_core.envs.seeds import DEMONSTRATION, TRAINING
from pav_core.example.builtin.policy import save_policy
from pav_core.example.tasks import TASKS
from pav_core.rollouts.rollout_set import RolloutSet
from pav_core.runtime.devices import find_device
from pav_core.verifier.recipes.registry import make_recipe
from pav_core.verifier.training import train
from pav_core.workers.runner import Runner
from pav_core.workers.worker import Job, Setup

_DEMONSTRATIONS_AT_ONCE = 10
_SHIPPED_SEED = 8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="gets policy/ and verifier/")
    for name, default, meaning in (
        ("demonstrations", 200, "for each task"),
        ("steps", 4000, "of the policy's training"),
        ("rollouts", 1000, "for each task, to train the verifier on"),
        ("workers", 1, "processes that run the rollouts"),
    ):
        parser.add_argument(
            f"--{name}",
            type=positive_int,
            default=default,
            metavar="N",
            help=f"{meaning} (default: {default})",
        )
    parser.add_argument(
        "--epochs", type=positive_int, metavar="N", help="the verifier's (default: the recipe's)"
    )
    parser.add_argument("--device", default="cpu", metavar="D", help="cpu (the default), cuda or cuda:N")


def run(arguments: argparse.Namespace) -> None:
    policy, verifier = arguments.out / "policy", arguments.out / "verifier"
    find_device(arguments.device)
    policy.mkdir(parents=True, exist_ok=True)
    _rebuild_policy(policy, arguments.demonstrations, arguments.steps, arguments.device)
    jobs = [
        Job(task, "random", seed, contexts=True) for task in TASKS for seed in TRAINING[: arguments.rollouts]
    ]
    with Runner(Setup(f"builtin:{policy}"), arguments.workers) as runner:
        rollouts = RolloutSet(tqdm(runner.run(jobs), "Rollouts", len(jobs), unit="episode"), arguments.out)
    recipe = make_recipe(settings={"epochs": arguments.epochs, "seed": _SHIPPED_SEED})
    train(rollouts, recipe, verifier, device=arguments.device, progress=True)
    print(f"Use them with --policy builtin:{policy} and --verifier {verifier}.")


def _rebuild_policy(folder: Path, demonstrations: int, steps: int, device: str) -> None:
    open_env(next(iter(TASKS)))  # Names a missing simulator, which the next imports need.
    from pav_core.example.builtin.demonstrations import Frames, demonstrate
    from pav_core.example.builtin.training import train_policy

    seeds, size = DEMONSTRATION[:demonstrations], _DEMONSTRATIONS_AT_ONCE
    groups = [(task, seeds[first : first + size]) for task in TASKS for first in range(0, len(seeds), size)]
    parts = [demonstrate(*group) for group in tqdm(groups, "Demonstrations", unit="group")]
    frames = Frames(*map(np.concatenate, zip(*parts, strict=True)))
    save_policy(train_policy(frames, steps, device), folder)
