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
from pav_core.evaluation.bag_tuning import measured_results, replayed_horizons, score_held_out
from pav_core.evaluation.paired import evaluate
from pav_core.evaluation.statistics import summarise
from pav_core.evaluation.tuning import choose_against_baseline, choose_selector, within_budget
from pav_core.evaluation.verdict import judge
from pav_core.evaluation.wording import COLUMNS, aligned, cells
from pav_core.records.errors import PavError
from pav_core.records.seeds import TUNING
from pav_core.verifier.anchored.recipe import AnchoredRecipe, AnchoredVerifier
from pav_core.verifier.card import read_card, write_card
from pav_core.verifier.checkpoint import load_verifier, store_operating_point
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
    chosen = _show_and_choose(arguments, _simulate(arguments, arguments.selector))
    print(f"Chosen in simulation: {chosen}")


def _tune_in_simulation(arguments: argparse.Namespace) -> None:
    verifier = load_verifier(arguments.verifier)
    trained_on, baseline = verifier.card.trained_on, arguments.baseline or verifier.card.baseline
    arguments.task = arguments.task or simulated_tasks(trained_on, "Tune it with --bags DIR")
    results = _simulate(arguments, "pav", baseline)
    if any(result.scene in trained_on.get(result.task, ()) for result in results):
        _log.warning("The verifier was trained on some of these scenes. Tune it on other seeds.")
    seeds = chosen_seeds(arguments)
    source = f"simulation of {', '.join(by_task(results))}, seeds {seeds.start} to {seeds[-1]}"
    _store(arguments, _show_and_choose(arguments, results, baseline), source, results)


def _tune_from_bags(arguments: argparse.Namespace) -> None:
    from pav_core.rollouts.folder import labelled_episodes

    verifier = load_verifier(arguments.verifier)
    records = (
        one
        for one in labelled_episodes(arguments.bags)
        if one.info.task in (arguments.task or [one.info.task])
    )
    episodes = score_held_out(verifier, records)
    if measured := measured_results(verifier, episodes):
        source = f"the outcomes of {len(measured)} held-out bags that ran at these operating points"
        baseline = arguments.baseline or verifier.card.baseline
        if fixed := [one.result for one in episodes if one.result.selector == f"fixed:{baseline}"]:
            measured += fixed
        _store(arguments, _show_and_choose(arguments, measured, baseline if fixed else 0), source, measured)
        return
    name, queries, rows = verifier.recipe.operating_point_name, {}, []
    for point in verifier.recipe.candidates:
        selector = f"pav:{name}={point}"
        horizons = [replayed_horizons(verifier, episode, point) for episode in episodes]
        queries[selector] = mean(map(len, horizons))
        horizon = sum(map(sum, horizons)) / max(1, sum(map(len, horizons)))
        rows.append((selector, f"{queries[selector]:.1f}", f"{horizon:.1f}"))
    print(aligned([("selector", "estimated queries", "horizon"), *rows]))
    print(
        f"\nFrom {len(episodes)} held-out bags. They tell how often each point would query, but not how "
        "often it would succeed.\nFor that, compare two points in `trials` and tune on those trials' bags."
    )
    if arguments.max_queries is None:
        print(
            f"Kept {name} = {verifier.card.operating_point:g}. Give --max-queries to choose by these figures."
        )
        print(judge({}, "pav", verifier.card))
        return
    most_careful = within_budget(queries, arguments.max_queries)[0]
    source = f"queries estimated on {len(episodes)} held-out bags"
    _store(arguments, most_careful, source, [episode.result for episode in episodes])


def _simulate(arguments: argparse.Namespace, selector: str, baseline: int = 0) -> list[EpisodeResult]:
    tasks, seeds = chosen_tasks(arguments), chosen_seeds(arguments)
    with open_runner(arguments) as runner, progress_file(arguments) as progress:
        specs = candidates(selector, runner.policy_info, runner.setup.verifier)
        specs += [f"fixed:{baseline}"] if baseline else []
        results = evaluate(runner, tasks, specs, seeds, progress_file=progress, warn_of_seen_scenes=False)
    check_not_all_aborted(results)
    return results


def _show_and_choose(
    arguments: argparse.Namespace, results: Sequence[EpisodeResult], baseline: int = 0
) -> str:
    table = aligned([COLUMNS, *(cells(summarise(group)) for group in by_selector(results).values())])
    print(table, *abort_lines(results), "", sep="\n")
    if not baseline:
        return choose_selector(results, arguments.max_queries).selector
    verifier = load_verifier(arguments.verifier)
    name, card = verifier.recipe.operating_point_name, verifier.card
    # At a price of 0 an anchored verifier is its baseline.
    fallback = (
        f"pav:{name}=0" if isinstance(verifier, AnchoredVerifier) and card.baseline == baseline else None
    )
    own = f"pav:{name}={card.operating_point}"
    return choose_against_baseline(results, f"fixed:{baseline}", own, fallback, arguments.max_queries)


def _store(arguments: argparse.Namespace, selector: str, source: str, used: Sequence[EpisodeResult]) -> None:
    [(name, point)] = parse_spec(selector).values.items()
    if arguments.max_queries is not None:
        source += f", for at most {arguments.max_queries:g} queries"
    scenes = {task: {result.scene for result in results} for task, results in by_task(used).items()}
    store_operating_point(arguments.verifier, float(str(point)), source, scenes)
    print(f"Stored {name} = {point} in {arguments.verifier}, from {source}.")
    card = read_card(arguments.verifier)
    card = card.model_copy(update={"baseline": card.baseline or arguments.baseline or 0})
    groups = by_selector(used)
    if selector in groups:
        verdict = judge(
            groups, selector, card.model_copy(update={"baseline": arguments.baseline or card.baseline})
        )
    elif card.operating_point == 0 and card.recipe == AnchoredRecipe.name:
        verdict = Verdict.keep(
            card.baseline, "No setting kept up with it, so the verifier now chooses as it does."
        )
    else:
        verdict = judge({}, selector, card)
    write_card(arguments.verifier, card, verdict=verdict.answer, verdict_reason=verdict.reason)
    print(verdict)


def _budget(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or float(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of at least 1")
    return float(text)
