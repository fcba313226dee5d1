"""What the commands that run simulated episodes share."""

import argparse
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from pav_core.cli import options
from pav_core.envs.benchmarks import SUITES, task_names
from pav_core.envs.paper_setting import SHIPPED_SETTINGS, load_setting
from pav_core.example.tasks import TASKS
from pav_core.execution.prefetch import SYNCHRONOUS, Prefetch
from pav_core.records.errors import PavError
from pav_core.records.files import digest
from pav_core.workers.results import EpisodeResult
from pav_core.workers.runner import Runner
from pav_core.workers.worker import Setup

MAX_EPISODES = 100_000


def add_simulation_arguments(parser: argparse.ArgumentParser, *, seeds: range, episodes: int) -> None:
    parser.add_argument(
        "--task",
        action="extend",
        nargs="+",
        metavar="T",
        help=f"{', '.join(TASKS)} (default: all three), or SUITE[/TASK] of {', '.join(SUITES)}; repeats",
    )
    parser.add_argument(
        "--setting",
        type=load_setting,
        metavar="NAME",
        help=f"take the defaults from a setting of the paper: {', '.join(SHIPPED_SETTINGS)}",
    )
    parser.add_argument(
        "--episodes",
        type=options.positive_int,
        metavar="N",
        help=f"for each task and selector (default: {episodes})",
    )
    parser.set_defaults(default_episodes=episodes)
    parser.add_argument(
        "--seed",
        type=options.seed,
        default=seeds.start,
        metavar="S",
        help="of the first scene; the others follow it (default: %(default)s)",
    )
    add_runner_arguments(parser)


def add_runner_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--policy",
        action="append",
        metavar="P",
        help="builtin (default), ws://HOST:PORT, ...; repeat it to share the work among one policy's servers",
    )
    parser.add_argument("--profile", metavar="NAME", help="the policy's profile, by name or file")
    parser.add_argument(
        "--workers",
        type=options.positive_int,
        metavar="N",
        help="processes (default: 1, or a cluster's CPUs)",
    )
    parser.add_argument("--cluster", metavar="HOST:PORT", help="run on this Ray cluster")


def chosen_tasks(arguments: argparse.Namespace) -> list[str]:
    return task_names(arguments.task or (arguments.setting.tasks if arguments.setting else TASKS))


def chosen_seeds(arguments: argparse.Namespace) -> range:
    default = arguments.default_episodes
    if setting := arguments.setting:
        default = setting.rollouts if arguments.command == "collect" else setting.trials
    if (episodes := arguments.episodes or default) > MAX_EPISODES:
        raise PavError(f"--episodes is {episodes}", f"Run at most {MAX_EPISODES} at a time")
    return range(arguments.seed, arguments.seed + episodes)


@contextmanager
def open_runner(
    arguments: argparse.Namespace, latency: float = 0.0, prefetch: Prefetch = SYNCHRONOUS
) -> Iterator[Runner]:
    setting = getattr(arguments, "setting", None)
    profile = arguments.profile or (setting.profile if setting else None)
    setup = Setup(tuple(arguments.policy or ["builtin"]), getattr(arguments, "verifier", None), profile)
    with Runner(
        replace(setup, latency=latency, prefetch=prefetch), arguments.workers, arguments.cluster
    ) as runner:
        if setting:
            setting.check_policy(runner.policy_info)
        yield runner


def prepare_output(path: Path | None) -> None:
    """Find out now, not after the last episode, whether `path` can be written."""
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        existed = path.exists()
        path.open("a").close()
        if not existed:
            path.unlink()


def add_progress_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--progress",
        type=Path,
        metavar="F",
        help="keep finished episodes here for later runs (default: in the user's cache, until the run ends)",
    )


@contextmanager
def progress_file(arguments: argparse.Namespace) -> Iterator[Path]:
    """The file that was named, or one of this command's own that is removed once the run is whole."""
    if arguments.progress:
        prepare_output(arguments.progress)
        yield arguments.progress
        return
    command = [getattr(arguments, name, None) for name in ("command", "task", "selector", "seed", "policy")]
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pav"
    path = folder / f"{digest(command, str(arguments.verifier), Path.cwd())[:16]}.progress"
    prepare_output(path)
    yield path
    path.unlink(missing_ok=True)


def check_not_all_aborted(results: Sequence[EpisodeResult]) -> None:
    if results and all(result.aborted for result in results):
        raise PavError("Every episode was aborted", results[0].reason)
