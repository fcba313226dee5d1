"""What the commands that run simulated episodes share."""

import argparse
import os
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from pav_core.cli import options
from pav_core.control.prefetch import SYNCHRONOUS, Prefetch
from pav_core.control.results import EpisodeResult
from pav_core.evaluation.envs.benchmarks import is_benchmark, suites, task_names
from pav_core.evaluation.envs.gym import PREFIX as GYM
from pav_core.evaluation.envs.paper_setting import SHIPPED_SETTINGS, load_setting
from pav_core.evaluation.workers.runner import Runner
from pav_core.evaluation.workers.worker import Setup
from pav_core.records.episode import STRIDE
from pav_core.records.errors import PavError
from pav_core.records.files import digest
from pav_core.records.settings import parse_settings
from pav_core.records.tasks import default_tasks, known_tasks

MAX_EPISODES = 100_000
_FREE_TO_CHANGE = ("run", "episodes", "workers", "cluster", "json", "report", "max_queries")
"""Between an interrupted run and the one that goes on with it."""


def add_simulation_arguments(parser: argparse.ArgumentParser, *, seeds: range, episodes: int) -> None:
    parser.add_argument(
        "--task",
        action="extend",
        nargs="+",
        metavar="T",
        help=f"gym:ID or gym:MODULE:ID of Gymnasium; {', '.join(known_tasks())}; or SUITE[/TASK] of "
        f"{', '.join(suites())}; repeats (default: {', '.join(default_tasks())})",
    )
    parser.add_argument(
        "--env-arg",
        action="append",
        type=options.keyword,
        metavar="KEY=VALUE",
        help="passed to gymnasium.make; a value that reads as a number, a list, true, false or none is that, "
        "and any other is text; repeats",
    )
    parser.add_argument(
        "--stride",
        type=options.stride,
        metavar="N",
        help=f"control steps in a block; a verifier brings its own (default: {STRIDE})",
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
        help="builtin (default), python:FILE:NAME, ws://HOST:PORT, ...; "
        "repeat it to share the work among one policy's servers",
    )
    parser.add_argument("--profile", metavar="NAME", help="the policy's profile, by name or file")
    parser.add_argument(
        "--workers",
        type=options.positive_int,
        metavar="N",
        help="processes (default: 1, or a cluster's CPUs)",
    )
    parser.add_argument("--cluster", metavar="HOST:PORT", help="run on this Ray cluster")


def add_baseline_argument(parser: argparse.ArgumentParser, effect: str) -> None:
    """`arguments.baseline` is then N, or None. `open_runner` hands it to the selectors."""
    parser.add_argument(
        "--baseline",
        type=options.baseline,
        metavar="fixed:N",
        help=f"the horizon that you run today; {effect}",
    )


def add_timing_arguments(parser: argparse.ArgumentParser) -> None:
    """`open_runner` reads them."""
    parser.add_argument(
        "--latency", type=float, default=0.0, metavar="SECONDS", help="simulated time that each reply takes"
    )
    parser.add_argument("--prefetch", action="store_true", help="ask that much before each prefix ends")
    parser.add_argument(
        "--overlap",
        type=options.positive_int,
        metavar="N",
        help="with --prefetch: slow down to execute only N steps during each reply, and never wait",
    )
    parser.add_argument(
        "--guided",
        action="store_true",
        help="with --prefetch: hold each chunk to the running one, as RTC does",
    )


def add_images_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--no-images",
        dest="images",
        action="store_false",
        help="keep no pictures: smaller and quicker, but `pav view` shows no cameras, a verifier's cut has "
        "less to watch, and `pav encode` cannot encode such bags again",
    )


def chosen_timing(arguments: argparse.Namespace) -> tuple[float, Prefetch]:
    if not 0 <= arguments.latency <= 1:
        raise PavError(f"--latency is {arguments.latency:g}", "Give it in seconds, from 0 to 1")
    if arguments.prefetch and not arguments.latency:
        raise PavError("--prefetch has no latency to hide", "Add the policy's, as in --latency 0.2")
    joining = {name: value for name in ("overlap", "guided") if (value := getattr(arguments, name, None))}
    if joining and not arguments.prefetch:
        raise PavError(f"--{min(joining)} is for queries made while the arm moves", "Add --prefetch")
    values = {"lead": arguments.latency if arguments.prefetch else 0} | joining
    return arguments.latency, parse_settings(Prefetch, values, "The command line")


def chosen_tasks(arguments: argparse.Namespace) -> list[str]:
    return task_names(arguments.task or (arguments.setting.tasks if arguments.setting else default_tasks()))


def simulated_tasks(trained_on: Collection[str], otherwise: str) -> list[str]:
    """Those of a verifier's tasks that can be simulated. `otherwise` is the remedy if none can."""
    tasks = [task for task in trained_on if task in known_tasks() or is_benchmark(task)]
    if trained_on and not tasks:
        raise PavError("The verifier was trained on no simulated task", f"{otherwise}, or name a --task")
    return tasks


def chosen_env_args(arguments: argparse.Namespace) -> dict[str, object]:
    pairs = getattr(arguments, "env_arg", None) or []
    if pairs and not any(task.startswith(GYM) for task in chosen_tasks(arguments)):
        raise PavError("--env-arg is for Gymnasium, and no task is", "Add --task gym:ID, or leave it out")
    if twice := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
        raise PavError(f"--env-arg gives {twice[0]} twice", "Give it once")
    return dict(pairs)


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
    if not latency and hasattr(arguments, "latency"):
        latency, prefetch = chosen_timing(arguments)
    setting = getattr(arguments, "setting", None)
    profile = arguments.profile or (setting.profile if setting else None)
    setup = Setup(tuple(arguments.policy or ["builtin"]), getattr(arguments, "verifier", None), profile)
    setup = replace(
        setup,
        latency=latency,
        prefetch=prefetch,
        tasks=tuple(chosen_tasks(arguments)) if hasattr(arguments, "task") else (),
        env_args=chosen_env_args(arguments),
        baseline=getattr(arguments, "baseline", None),
        stride=getattr(arguments, "stride", None),
    )
    with Runner(setup, arguments.workers, arguments.cluster) as runner:
        if setting:
            setting.check_policy(runner.policy_info)
        yield runner


def describe_run(arguments: argparse.Namespace, runner: Runner) -> dict[str, object]:
    """How the episodes came about, for a result file or a report."""
    about: dict[str, object] = {
        "source": "lock-step simulation",
        "policy": runner.policy_info.name,
        "policy_fingerprint": runner.policy_info.fingerprint,
        "verifier": str(arguments.verifier or ""),
        "first_seed": arguments.seed,
    }
    if env_args := chosen_env_args(arguments):
        about["env_args"] = repr(env_args)
    if arguments.latency:
        about |= {"latency_seconds": arguments.latency, "prefetch": arguments.prefetch}
    return about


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
    command = [
        (name, value) for name, value in sorted(vars(arguments).items()) if name not in _FREE_TO_CHANGE
    ]
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pav"
    name, episodes = digest(command, Path.cwd())[:16], len(chosen_seeds(arguments))
    # The name says how many episodes the file is meant for, so that a shorter run uses it and leaves it.
    path = folder / f"{name}-{episodes:06d}.progress"
    if (longest := max(folder.glob(f"{name}-*.progress"), default=path)) > path:
        yield longest
        return
    if longest.exists():
        longest.replace(path)
    prepare_output(path)
    yield path
    path.unlink(missing_ok=True)


def check_not_all_aborted(results: Sequence[EpisodeResult]) -> None:
    if results and all(result.aborted for result in results):
        raise PavError("Every episode was aborted", results[0].reason)
