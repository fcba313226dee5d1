"""`pav tune`."""

import argparse
import logging
from collections.abc import Sequence
from pathlib import Path
from statistics import mean

from pav_core.cli.simulation import (
    add_baseline_argument,
    add_progress_argument,
    add_simulation_arguments,
    add_timing_arguments,
    check_not_all_aborted,
    chosen_seeds,
    chosen_tasks,
    open_runner,
    progress_file,
    simulated_tasks,
)
from pav_core.control.results import EpisodeResult, abort_lines, by_selector, by_task
from pav_core.control.selectors.registry import candidates, parse_spec
from pav_core.evaluation.bag_tuning import ScoredEpisode, measured_results, score_held_out
from pav_core.evaluation.paired import evaluate
from pav_core.evaluation.statistics import summarise
from pav_core.evaluation.tuning import Team, choose_against_baseline, choose_selector, teams_of, within_budget
from pav_core.evaluation.verdict import judge, summed_up
from pav_core.evaluation.wording import COLUMNS, aligned, cells
from pav_core.records.errors import PavError
from pav_core.records.seeds import TUNING
from pav_core.rollouts.folder import labelled_episodes
from pav_core.verifier.card import TaskRule, read_card
from pav_core.verifier.checkpoint import load_verifier, update_task
from pav_core.verifier.verdict import Verdict

_log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    subject = parser.add_mutually_exclusive_group(required=True)
    subject.add_argument("verifier", nargs="?", type=Path, metavar="VERIFIER", help="its folder")
    subject.add_argument("--selector", metavar="S", help="tune this rival instead, and print its best spec")
    parser.add_argument(
        "--max-queries",
        type=_budget,
        metavar="N",
        help="mean queries an episode (default: the fewest whose success is not clearly below the best)",
    )
    parser.add_argument(
        "--bags", action="extend", nargs="+", type=Path, metavar="DIR", help="use these, not the simulator"
    )
    add_baseline_argument(
        parser, "a setting is taken only if it keeps up with that (default: the verifier's)"
    )
    add_simulation_arguments(parser, seeds=TUNING, episodes=50)
    add_timing_arguments(parser)
    add_progress_argument(parser)


def run(arguments: argparse.Namespace) -> None:
    if arguments.selector is not None:
        _tune_rival(arguments)
    elif arguments.bags:
        _tune_from_bags(arguments)
    else:
        _tune_in_simulation(arguments)


def _tune_rival(arguments: argparse.Namespace) -> None:
    if parse_spec(arguments.selector).name == "pav":
        raise PavError("--selector is for the rivals", "To tune a verifier, run `pav tune VERIFIER`")
    if arguments.bags:
        raise PavError("A rival is tuned in simulation only", "Leave out --bags")
    with open_runner(arguments) as runner, progress_file(arguments) as progress:
        specs = candidates(arguments.selector, runner.policy_info)
        results = evaluate(
            runner, chosen_tasks(arguments), specs, chosen_seeds(arguments), progress_file=progress
        )
    _show(results)
    print(f"Chosen in simulation: {choose_selector(results, arguments.max_queries).selector}")


def _tune_in_simulation(arguments: argparse.Namespace) -> None:
    verifier, seeds, verdicts = (
        load_verifier(arguments.verifier),
        chosen_seeds(arguments),
        dict[str, Verdict](),
    )
    trained_on = verifier.card.trained_on
    arguments.task = arguments.task or simulated_tasks(trained_on, "Tune it with --bags DIR")
    teams = teams_of(verifier, chosen_tasks(arguments), arguments.baseline)
    with open_runner(arguments) as runner, progress_file(arguments) as progress:
        for team in teams:
            specs = [*map(team.spec, team.points), *[f"fixed:{team.baseline}"] * (team.baseline > 0)]
            results = evaluate(
                runner, team.tasks, specs, seeds, progress_file=progress, warn_of_seen_scenes=False
            )
            if any(result.scene in trained_on.get(result.task, ()) for result in results):
                _log.warning("The verifier was trained on some of these scenes. Tune it on other seeds.")
            source = f"simulation of {', '.join(team.tasks)}, seeds {seeds.start} to {seeds[-1]}"
            verdicts |= _store_measured(arguments, team, results, source)
    print(summed_up(verdicts))


def _tune_from_bags(arguments: argparse.Namespace) -> None:
    verifier, verdicts = load_verifier(arguments.verifier), dict[str, Verdict]()
    records = labelled_episodes(arguments.bags)
    wanted = (one for one in records if not arguments.task or one.info.task in arguments.task)
    scored = score_held_out(verifier, wanted)
    for team in teams_of(verifier, dict.fromkeys(one.result.task for one in scored), arguments.baseline):
        episodes = [one for one in scored if one.result.task in team.tasks]
        if measured := measured_results(episodes, team.baseline):
            source = f"the outcomes of {len(measured)} held-out bags"
            verdicts |= _store_measured(arguments, team, measured, source)
        else:
            verdicts |= _store_estimated(arguments, team, episodes)
    print(summed_up(verdicts))


def _store_measured(
    arguments: argparse.Namespace, team: Team, results: Sequence[EpisodeResult], source: str
) -> dict[str, Verdict]:
    _show(results)
    tried, baseline = set(by_selector(results)), f"fixed:{team.baseline}"
    if baseline in tried:
        chosen = choose_against_baseline(results, baseline, team.proven, arguments.max_queries)
    else:
        chosen = choose_selector(results, arguments.max_queries).selector
    if chosen:
        _store_point(arguments, team, chosen, source, results)
    card, verdicts = read_card(arguments.verifier), {}
    for task, own in by_task(results).items():
        rule = (card.rule(task) or TaskRule()).model_copy(update={"baseline": team.baseline})
        if chosen:
            stake = 1 / len(tried - {baseline})
            verdicts[task] = judge(by_selector(own), chosen, rule, card.trained_on.get(task, ()), stake)
        else:
            reason = "Each operating point that ran is worse, or gains nothing."
            verdicts[task] = Verdict.keep(team.baseline, reason)
        if baseline in tried:
            update_task(arguments.verifier, task, verdict=verdicts[task])
    return verdicts


def _store_estimated(
    arguments: argparse.Namespace, team: Team, episodes: Sequence[ScoredEpisode]
) -> dict[str, Verdict]:
    queries, rows = {}, []
    for point in team.points:
        horizons = [episode.replayed_horizons(point) for episode in episodes]
        queries[spec := team.spec(point)] = mean(map(len, horizons))
        horizon = sum(map(sum, horizons)) / max(1, sum(map(len, horizons)))
        rows.append((spec, f"{queries[spec]:.1f}", f"{horizon:.1f}"))
    print(aligned([("selector", "estimated queries", "horizon"), *rows]))
    print(
        f"\nFrom {len(episodes)} held-out bags. They tell how often each point would query, but not how "
        "often it would succeed.\nFor that, give the verifier to the selector learn."
    )
    if arguments.max_queries is None:
        print(f"Kept {team.spec(episodes[0].stored_point)}. Give --max-queries to choose by these figures.")
    else:
        most_careful = max(within_budget(queries, arguments.max_queries), key=queries.__getitem__)
        source = f"queries estimated on {len(episodes)} held-out bags"
        _store_point(arguments, team, most_careful, source, [episode.result for episode in episodes])
    card = read_card(arguments.verifier)
    return {task: judge({}, "pav", card.rule(task) or TaskRule()) for task in team.tasks}


def _store_point(
    arguments: argparse.Namespace, team: Team, spec: str, source: str, used: Sequence[EpisodeResult]
) -> None:
    [(name, point)] = parse_spec(spec).values.items()
    if arguments.max_queries is not None:
        source += f", for at most {arguments.max_queries:g} queries"
    for task in team.tasks:
        scenes = {result.scene for result in used if result.task == task}
        update_task(
            arguments.verifier, task, operating_point=float(str(point)), source=source, tuned_on=scenes
        )
    print(f"Stored {name} = {point} in {arguments.verifier}, from {source}.")


def _show(results: Sequence[EpisodeResult]) -> None:
    check_not_all_aborted(results)
    table = aligned([COLUMNS, *(cells(summarise(group)) for group in by_selector(results).values())])
    print(table, *abort_lines(results), "", sep="\n")


def _budget(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or float(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of at least 1")
    return float(text)
