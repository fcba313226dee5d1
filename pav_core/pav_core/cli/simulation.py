"""What the commands that run simulated episodes share."""

import argparse
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pav_core.cli import options
from pav_core.envs.tasks import TASKS, find_task
from pav_core.errors import PavError
from pav_core.evaluation.results import EpisodeResult
from pav_core.evaluation.runner import Runner
from pav_core.evaluation.worker import Setup, digest

MAX_EPISODES = 100_000


def add_simulation_arguments(parser: argparse.ArgumentParser, *, seeds: range, episodes: int) -> None:
    parser.add_argument(
        "--task", action="extend", nargs="+", metavar="T", help=f"{', '.join(TASKS)} (default: all); repeats"
    )
    parser.add_argument(
        "--episodes",
        type=options.positive_int,
        default=episodes,
        metavar="N",
        help="for each task and selector (default: %(default)s)",
    )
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
    return list(dict.fromkeys(find_task(name).name for name in arguments.task or TASKS))


def chosen_seeds(arguments: argparse.Namespace) -> range:
    if arguments.episodes > MAX_EPISODES:
        raise PavError(f"--episodes is {arguments.episodes}", f"Run at most {MAX_EPISODES} at a time")
    return range(arguments.seed, arguments.seed + arguments.episodes)


def open_runner(arguments: argparse.Namespace) -> Runner:
    setup = Setup(
        tuple(arguments.policy or ["builtin"]), getattr(arguments, "verifier", None), arguments.profile
    )
    return Runner(setup, arguments.workers, arguments.cluster)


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
