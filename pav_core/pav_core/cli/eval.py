"""`pav eval`."""

import argparse
from pathlib import Path

from pav_core.cli.simulation import (
    add_progress_argument,
    add_simulation_arguments,
    check_not_all_aborted,
    chosen_seeds,
    chosen_tasks,
    open_runner,
    prepare_output,
    progress_file,
)
from pav_core.envs.seeds import REPORTING
from pav_core.evaluation.analysis import analyse, write_json
from pav_core.evaluation.paired import evaluate
from pav_core.evaluation.wording import as_text
from pav_core.execution.prefetch import Prefetch
from pav_core.horizon.registry import SELECTORS
from pav_core.records.errors import PavError

_DEFAULT_SELECTORS = ("pav", "fixed:5", "fixed:10", "fixed:25", "fixed:50")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--selector",
        action="extend",
        nargs="+",
        metavar="S",
        help=f"{', '.join(SELECTORS)}; settings follow a colon, as in fixed:10 or pav:verifier=DIR; "
        f"repeats (default: {' '.join(_DEFAULT_SELECTORS)})",
    )
    add_simulation_arguments(parser, seeds=REPORTING, episodes=50)
    parser.add_argument("--verifier", type=Path, metavar="V", help="default: the built-in policy's own")
    parser.add_argument(
        "--json", type=Path, metavar="F", help="write the statistics and every episode's result"
    )
    parser.add_argument("--report", type=Path, metavar="F", help="write a self-contained HTML page")
    parser.add_argument(
        "--latency", type=float, default=0.0, metavar="SECONDS", help="simulated time that each reply takes"
    )
    parser.add_argument("--prefetch", action="store_true", help="ask that much before each prefix ends")
    add_progress_argument(parser)


def run(arguments: argparse.Namespace) -> None:
    tasks, seeds = chosen_tasks(arguments), chosen_seeds(arguments)
    selectors = arguments.selector or (
        arguments.setting.selectors if arguments.setting else _DEFAULT_SELECTORS
    )
    prepare_output(arguments.json)
    prepare_output(arguments.report)
    prefetch = _prefetch(arguments)
    with open_runner(arguments, arguments.latency, prefetch) as runner, progress_file(arguments) as progress:
        analysis = analyse(evaluate(runner, tasks, selectors, seeds, progress_file=progress))
        print(as_text(analysis))
        about = {
            "source": "lock-step simulation",
            "policy": runner.policy_info.name,
            "policy_fingerprint": runner.policy_info.fingerprint,
            "verifier": str(arguments.verifier or ""),
            "first_seed": seeds.start,
            "last_seed": seeds[-1],
        }
        if arguments.latency:
            about |= {"latency_seconds": arguments.latency, "prefetch": arguments.prefetch}
        if arguments.json:
            write_json(arguments.json, analysis, about)
        if arguments.report:
            from pav_core.evaluation.report import write_report
            from pav_core.evaluation.timelines import replay_examples

            write_report(arguments.report, analysis, about, replay_examples(runner, analysis, seeds))
    check_not_all_aborted(analysis.episodes)


def _prefetch(arguments: argparse.Namespace) -> Prefetch:
    if not 0 <= arguments.latency <= 1:
        raise PavError(f"--latency is {arguments.latency:g}", "Give it in seconds, from 0 to 1")
    if arguments.prefetch and not arguments.latency:
        raise PavError("--prefetch has no latency to hide", "Add the policy's, as in --latency 0.2")
    return Prefetch(lead=arguments.latency if arguments.prefetch else 0)
