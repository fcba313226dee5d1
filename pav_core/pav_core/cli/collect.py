"""`pav collect`."""

import argparse
import logging
from collections import Counter
from pathlib import Path

from pav_core.cli.simulation import (
    add_baseline_argument,
    add_images_argument,
    add_simulation_arguments,
    add_timing_arguments,
    check_not_all_aborted,
    chosen_seeds,
    chosen_tasks,
    open_runner,
)
from pav_core.control.results import abort_lines
from pav_core.evaluation.workers.collection import collect
from pav_core.evaluation.workers.progress import episode_bar
from pav_core.records.seeds import TRAINING

_log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="folder for the bags")
    add_simulation_arguments(parser, seeds=TRAINING, episodes=50)
    parser.add_argument(
        "--selector", metavar="S", help="default: random, or explore with a --verifier and a --baseline"
    )
    add_baseline_argument(parser, "horizons are then explored in small steps around it")
    parser.add_argument("--verifier", type=Path, metavar="V", help="for --selector pav or explore")
    add_timing_arguments(parser)
    add_images_argument(parser)


def run(arguments: argparse.Namespace) -> None:
    tasks, seeds = chosen_tasks(arguments), chosen_seeds(arguments)
    selector = arguments.selector or _default_selector(arguments)
    with open_runner(arguments) as runner:
        episodes = collect(runner, arguments.out, tasks, selector, seeds, images=arguments.images)
        results = []
        with episode_bar(len(tasks) * len(seeds)) as bar:
            for result in episodes:
                bar.update()
                if result:
                    results.append(result)
    outcomes = Counter(result.outcome for result in results)
    tally = ", ".join(f"{outcomes[outcome]} {outcome}" for outcome in ("success", "failure", "aborted"))
    print(f"Wrote {len(results)} episodes to {arguments.out}: {tally}.")
    if present := len(tasks) * len(seeds) - len(results):
        print(f"{present} were there already. For more, raise --episodes or use --seed {seeds.stop}.")
    check_not_all_aborted(results)
    for line in abort_lines(results):
        _log.warning("%s", line)


def _default_selector(arguments: argparse.Namespace) -> str:
    if arguments.baseline and arguments.verifier:
        return "explore"
    return str(arguments.setting.rollout_selector) if arguments.setting else "random"
