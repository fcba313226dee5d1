"""`pav probe`."""

import argparse
import json
from dataclasses import asdict
from pathlib import Path

from pav_core.cli.options import positive_int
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
from pav_core.control.results import abort_lines
from pav_core.evaluation.paired import evaluate
from pav_core.evaluation.probe import conclude_probe, sweep_horizons
from pav_core.evaluation.wording import COLUMNS, aligned, cells
from pav_core.evaluation.workers.runner import Runner
from pav_core.evaluation.workers.worker import Job
from pav_core.records.episode import STRIDE
from pav_core.records.files import replace_file
from pav_core.records.seeds import TUNING

FORMAT_VERSION = 2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_simulation_arguments(parser, seeds=TUNING, episodes=50)
    parser.add_argument(
        "--horizon",
        action="extend",
        nargs="+",
        type=positive_int,
        metavar="N",
        help="the fixed horizons to try (default: six, from one block to the whole chunk)",
    )
    parser.add_argument("--json", type=Path, metavar="F", help="also write the figures there")
    add_progress_argument(parser)


def run(arguments: argparse.Namespace) -> None:
    tasks, seeds = chosen_tasks(arguments), chosen_seeds(arguments)
    prepare_output(arguments.json)
    with open_runner(arguments) as runner, progress_file(arguments) as progress:
        horizons = arguments.horizon or sweep_horizons(
            arguments.stride or STRIDE, _chunk_length(runner, tasks[0], seeds[0])
        )
        swept = evaluate(runner, tasks, [f"fixed:{one}" for one in horizons], seeds, progress_file=progress)
        check_not_all_aborted(swept)
    probe = conclude_probe(swept)
    print(aligned([COLUMNS, *map(cells, probe.sweep)]), "", *abort_lines(swept), sep="\n")
    print(f"Baseline: {probe.baseline}. {probe.advice}")
    if arguments.json:
        figures = {"format_version": FORMAT_VERSION} | asdict(probe)
        replace_file(arguments.json, json.dumps(figures, indent=1) + "\n")


def _chunk_length(runner: Runner, task: str, seed: int) -> int:
    """A policy that does not say is asked."""
    if length := runner.policy_info.chunk_length:
        return length
    [record] = runner.run([Job(task, "random", seed)])
    return min((len(decision.actions) for decision in record.decisions), default=1)
