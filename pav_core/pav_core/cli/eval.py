"""`pav eval`."""

import argparse
from pathlib import Path

from pav_core.cli.simulation import (
    add_progress_argument,
    add_simulation_arguments,
    add_timing_arguments,
    check_not_all_aborted,
    chosen_seeds,
    chosen_tasks,
    describe_run,
    open_runner,
    prepare_output,
    progress_file,
)
from pav_core.control.selectors.registry import SELECTORS, parse_spec, verifier_folder
from pav_core.evaluation.analysis import Analysis, analyse, write_json
from pav_core.evaluation.paired import evaluate
from pav_core.evaluation.verdict import with_verdict
from pav_core.evaluation.wording import as_text
from pav_core.policies.base import PolicyInfo
from pav_core.records.seeds import REPORTING
from pav_core.verifier.card import read_card

_DEFAULT_HORIZONS = (5, 10, 25, 50)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--selector",
        action="extend",
        nargs="+",
        metavar="S",
        help=f"{', '.join(SELECTORS)}; settings follow a colon, as in fixed:10 or pav:verifier=DIR; "
        f"repeats (default: pav, its baseline, and fixed horizons of {_DEFAULT_HORIZONS})",
    )
    add_simulation_arguments(parser, seeds=REPORTING, episodes=50)
    parser.add_argument("--verifier", type=Path, metavar="V", help="default: the built-in policy's own")
    parser.add_argument(
        "--json", type=Path, metavar="F", help="write the statistics and every episode's result"
    )
    parser.add_argument("--report", type=Path, metavar="F", help="write a self-contained HTML page")
    add_timing_arguments(parser)
    add_progress_argument(parser)


def run(arguments: argparse.Namespace) -> None:
    tasks, seeds = chosen_tasks(arguments), chosen_seeds(arguments)
    prepare_output(arguments.json)
    prepare_output(arguments.report)
    with open_runner(arguments) as runner, progress_file(arguments) as progress:
        selectors = arguments.selector or _default_selectors(arguments, runner.policy_info)
        analysis = analyse(evaluate(runner, tasks, selectors, seeds, progress_file=progress))
        if not all(result.aborted for result in analysis.episodes):
            analysis = _judged(analysis, runner.policy_info, arguments.verifier)
        print(as_text(analysis))
        about = describe_run(arguments, runner) | {"last_seed": seeds[-1]}
        if arguments.json:
            write_json(arguments.json, analysis, about)
        if arguments.report:
            from pav_core.evaluation.report import write_report
            from pav_core.evaluation.timelines import replay_examples

            write_report(arguments.report, analysis, about, replay_examples(runner, analysis, seeds))
    check_not_all_aborted(analysis.episodes)


def _default_selectors(arguments: argparse.Namespace, policy: PolicyInfo) -> list[str]:
    if arguments.setting:
        return list(arguments.setting.selectors)
    horizons = {min(horizon, policy.chunk_length or horizon) for horizon in _DEFAULT_HORIZONS}
    card = read_card(verifier_folder(parse_spec("pav"), policy, arguments.verifier))
    horizons |= {
        rule.baseline for task in chosen_tasks(arguments) if (rule := card.rule(task)) and rule.baseline
    }
    return ["pav", *(f"fixed:{horizon}" for horizon in sorted(horizons))]


def _judged(analysis: Analysis, policy: PolicyInfo, verifier: Path | None) -> Analysis:
    spec = parse_spec(analysis.reference)
    if spec.name != "pav":
        return analysis
    is_the_users = bool(verifier or "verifier" in spec.values)
    return with_verdict(analysis, verifier_folder(spec, policy, verifier), store=is_the_users)
