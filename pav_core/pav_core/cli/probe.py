"""`pav probe`."""

import argparse
import json
from collections.abc import Iterator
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
from pav_core.evaluation.probe import Probe, best_fixed, conclude_probe, measure_room, sweep_horizons
from pav_core.evaluation.wording import COLUMNS, aligned, cells, evidence
from pav_core.evaluation.workers.runner import Runner
from pav_core.evaluation.workers.worker import Job
from pav_core.records.episode import STRIDE
from pav_core.records.files import replace_file
from pav_core.records.seeds import TUNING

FORMAT_VERSION = 1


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
    parser.add_argument(
        "--foresight",
        type=_count,
        default=12,
        metavar="N",
        help="scenes of each task in which every horizon is tried at every query, at the cost of up to "
        "a hundred episodes each; 0 for none (default: %(default)s)",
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
        jobs = [Job(task, best_fixed(swept), seed) for task in tasks for seed in seeds[: arguments.foresight]]
        probe = conclude_probe(swept, measure_room(runner, swept, jobs) if jobs else None)
    print(*_lines(probe, rewound=bool(jobs)), sep="\n")
    print(*abort_lines(swept), f"Baseline: fixed:{probe.baseline}. {probe.advice}", sep="\n")
    if arguments.json:
        figures = asdict(probe) | {"baseline": f"fixed:{probe.baseline}"}
        replace_file(
            arguments.json, json.dumps({"format_version": FORMAT_VERSION} | figures, indent=1) + "\n"
        )


def _chunk_length(runner: Runner, task: str, seed: int) -> int:
    """A policy that does not say is asked."""
    if length := runner.policy_info.chunk_length:
        return length
    [record] = runner.run([Job(task, "random", seed)])
    return min((len(decision.actions) for decision in record.decisions), default=1)


def _lines(probe: Probe, *, rewound: bool) -> Iterator[str]:
    yield aligned([COLUMNS, *map(cells, [*probe.sweep, *([probe.room.summary] if probe.room else [])])])
    yield ""
    if probe.room:
        thirds = ", ".join(f"{horizon:.0f}" for horizon in probe.room.horizons_by_third)
        yield "Foresight tries each horizon in the simulator before it chooses, which no verifier can."
        yield f"  Against {probe.room.against_baseline.other}: {evidence(probe.room.against_baseline)}"
        yield f"  Its horizons at the start, middle and end of an episode: {thirds}."
    elif rewound:
        yield "One seed does not give the same episode twice, so foresight cannot be tried."


def _count(text: str) -> int:
    return 0 if text == "0" else positive_int(text)
