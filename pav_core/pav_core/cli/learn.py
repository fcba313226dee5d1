"""`pav learn`."""

import argparse
from contextlib import closing
from pathlib import Path

from pav_core.cli import options
from pav_core.cli.simulation import (
    add_images_argument,
    add_simulation_arguments,
    add_timing_arguments,
    chosen_seeds,
    chosen_tasks,
    describe_run,
    open_runner,
    prepare_output,
)
from pav_core.control.learn.learner import Learner
from pav_core.control.learn.settings import parse_learn
from pav_core.control.results import abort_lines
from pav_core.control.selectors.spec import Spec
from pav_core.evaluation.learning import learn, write_lessons
from pav_core.evaluation.wording import lesson_text
from pav_core.records.seeds import TRAINING
from pav_core.verifier.verdict import TOLERANCE


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--baseline",
        type=options.baseline,
        required=True,
        metavar="fixed:N",
        help="the horizon that you run today",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="folder for the bags")
    add_simulation_arguments(parser, seeds=TRAINING, episodes=200)
    parser.add_argument("--verifier", type=Path, metavar="V", help="add this verifier to the candidates")
    parser.add_argument(
        "--tolerance",
        type=float,
        metavar="SHARE",
        help=f"the loss of success that a rule with fewer queries may bring (default: {TOLERANCE})",
    )
    parser.add_argument(
        "--max-queries", type=float, metavar="N", help="leave out candidates with more queries an episode"
    )
    parser.add_argument("--no-verifiers", action="store_true", help="train none; try fixed horizons alone")
    parser.add_argument(
        "--json", type=Path, metavar="F", help="write the verdicts and every episode's result"
    )
    parser.add_argument("--report", type=Path, metavar="F", help="write a self-contained HTML page")
    add_timing_arguments(parser)
    add_images_argument(parser)
    parser.epilog = (
        "--episodes counts those that DIR holds already. So the same command resumes after an interruption, "
        "and a larger number goes on learning."
    )


def run(arguments: argparse.Namespace) -> None:
    tasks, seeds = chosen_tasks(arguments), chosen_seeds(arguments)
    baseline, settings = parse_learn(
        Spec("learn", {}),
        arguments.baseline,
        tolerance=arguments.tolerance,
        max_queries=arguments.max_queries,
        verifiers=not arguments.no_verifiers,
    )
    prepare_output(arguments.json)
    prepare_output(arguments.report)
    # The draws bring their own verifier and baseline.
    shared = argparse.Namespace(**vars(arguments) | {"verifier": None, "baseline": None})
    with open_runner(shared) as runner:
        learner = Learner(
            arguments.out,
            baseline,
            settings,
            verifier=arguments.verifier,
            chunk_length=runner.policy_info.chunk_length,
            niceness=0,
        )
        with closing(learner):
            workers = arguments.workers or 1
            lessons, results = learn(runner, learner, tasks, seeds, images=arguments.images, workers=workers)
        about = describe_run(arguments, runner) | {"bags": str(arguments.out)}
    if arguments.json:
        write_lessons(arguments.json, lessons, about)
    if arguments.report:
        from pav_core.evaluation.report import write_learning_report

        write_learning_report(arguments.report, lessons, about)
    print(*abort_lines(results), "\n\n".join(map(lesson_text, lessons)), sep="\n")
    if totals := [len(one.episodes) + one.advice.episodes_left for one in lessons if not one.advice.is_final]:
        print(f"To go on, run the same command with --episodes {max(totals)}.")
