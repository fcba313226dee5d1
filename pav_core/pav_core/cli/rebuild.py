"""`pav rebuild`."""

import argparse
import tempfile
from pathlib import Path

from tqdm import tqdm

from pav_core.cli.options import positive_int
from pav_core.control.training import survey, train
from pav_core.evaluation.envs.registry import open_env
from pav_core.evaluation.workers.runner import Runner
from pav_core.evaluation.workers.worker import Job, Setup
from pav_core.plugins.franka.builtin.policy import save_policy
from pav_core.plugins.franka.tasks import TASKS, TELEOP_TASKS
from pav_core.records.devices import find_device
from pav_core.records.files import claim
from pav_core.records.seeds import DEMONSTRATION, TRAINING
from pav_core.rollouts.bag import write_episode
from pav_core.verifier.checkpoint import RECIPES, model_type
from pav_core.verifier.interface import TrainingRun

BASELINE = 7
"""The best one fixed horizon for the three tasks, on the tuning scenes."""
_PICTURED_ROLLOUTS = 50
"""Of each task. The cut is trained on them."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="gets policy/ and verifier/")
    parser.add_argument(
        "--teleop",
        action="store_true",
        help="remake builtin:teleop instead, by fine-tuning the shipped policy; it has no verifier",
    )
    for name, default, meaning in (
        ("demonstrations", 200, "for each task"),
        ("steps", 4000, "of the policy's training"),
        ("rollouts", 600, "for each task, to train the verifier on"),
        ("workers", 1, "processes that run the rollouts"),
    ):
        parser.add_argument(
            f"--{name}",
            type=positive_int,
            default=default,
            metavar="N",
            help=f"{meaning} (default: {default})",
        )
    parser.add_argument("--device", default="cpu", metavar="D", help="cpu (the default), cuda or cuda:N")


def run(arguments: argparse.Namespace) -> None:
    policy, verifier = arguments.out / "policy", arguments.out / "verifier"
    find_device(arguments.device)
    open_env(next(iter(TASKS))).close()  # Names a missing simulator, which the demonstrations import.
    with claim(arguments.out):
        if arguments.teleop:
            _rebuild_teleop_policy(policy, arguments.demonstrations, arguments.steps, arguments.device)
            print(f"Use it with --policy builtin:{policy} --task {' --task '.join(TELEOP_TASKS)}.")
        else:
            _rebuild_policy(policy, arguments.demonstrations, arguments.steps, arguments.device)
            _rebuild_verifier(verifier, policy, arguments)
            print(f"Use them with --policy builtin:{policy} and --verifier {verifier}.")


def _rebuild_policy(folder: Path, demonstrations: int, steps: int, device: str) -> None:
    from pav_core.plugins.franka.builtin.demonstrations import demonstrate, gather
    from pav_core.plugins.franka.builtin.training import train_policy

    frames = gather(demonstrate, TASKS, DEMONSTRATION[:demonstrations])
    save_policy(train_policy(frames, steps, device), folder)


def _rebuild_teleop_policy(folder: Path, demonstrations: int, steps: int, device: str) -> None:
    from pav_core.plugins.franka.builtin.demonstrations import gather
    from pav_core.plugins.franka.builtin.teleoperation import SEEDS, record
    from pav_core.plugins.franka.builtin.training import fine_tune, shipped_network

    frames = gather(record, TELEOP_TASKS, SEEDS[:demonstrations])
    save_policy(fine_tune(shipped_network(), frames, steps, device), folder)


def _rebuild_verifier(folder: Path, policy: Path, arguments: argparse.Namespace) -> None:
    seeds = TRAINING[: arguments.rollouts]
    jobs = [
        Job(task, "explore", seed, images=n < _PICTURED_ROLLOUTS)
        for task in TASKS
        for n, seed in enumerate(seeds)
    ]
    with (
        tempfile.TemporaryDirectory(dir=arguments.out) as bags,
        Runner(Setup(f"builtin:{policy}", baseline=BASELINE), arguments.workers) as runner,
    ):
        for record in tqdm(runner.run(jobs), "Rollouts", len(jobs), unit="episode"):
            write_episode(Path(bags), record)
        kind = model_type(RECIPES[0])
        train(survey([Path(bags)]), kind, kind.settings_type(), TrainingRun(progress=True)).save(folder)
