"""`pav train`."""

import argparse
import json
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pav_core.cli import options
from pav_core.control.training import survey, train
from pav_core.policies.contexts import cameras_of
from pav_core.records.errors import PavError
from pav_core.records.files import claim
from pav_core.records.settings import Settings, parse_settings, read_mapping
from pav_core.rollouts.summary import EpisodeSummary
from pav_core.verifier.checkpoint import RECIPES, TrainedVerifier, model_type
from pav_core.verifier.interface import Model, TrainingRun
from pav_core.verifier.verdict import Verdict

_log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folders", nargs="+", type=Path, metavar="DIR", help="labelled, encoded episodes")
    parser.add_argument("--out", type=Path, required=True, metavar="VERIFIER", help="folder for the verifier")
    parser.add_argument(
        "--baseline",
        type=options.baseline,
        metavar="fixed:N",
        help="the horizon that you run today (default: the one that each task was recorded with)",
    )
    parser.add_argument(
        "--recipe",
        metavar="|".join(RECIPES),
        help=f"default: {RECIPES[0]}; the bags of the selector learn give its winners instead",
    )
    parser.add_argument(
        "--report", type=Path, metavar="F", help="for the bags of learn: write a page of what it learnt"
    )
    paper = "for the recipe paper"
    parser.add_argument("--epochs", type=options.positive_int, metavar="N", help=f"{paper} (default: 100)")
    parser.add_argument("--seed", type=options.seed, metavar="S", help="default: the recipe's")
    parser.add_argument(
        "--config", type=Path, metavar="FILE", help="YAML or JSON settings; options win over it"
    )
    parser.add_argument("--device", default="cpu", metavar="D", help=f"cpu, cuda or cuda:N, {paper}")
    parser.add_argument("--tensorboard", type=Path, metavar="DIR", help=f"write the curves there, {paper}")
    parser.epilog = "After an interruption, the same command resumes a network's training where it was."


def run(arguments: argparse.Namespace) -> None:
    written = read_mapping(arguments.config) if arguments.config else {}
    named = [str(written.pop(key)) for key in list(written) if str(key).strip().lower() == "recipe"]
    recipe = (arguments.recipe or next(iter(named), "")).strip().lower()
    if recipe and recipe not in RECIPES:
        raise PavError(f"There is no recipe {recipe!r:.60} to train", f"Choose from {', '.join(RECIPES)}")
    kind = model_type(recipe or RECIPES[0])
    settings = _settings(kind, written, arguments)  # Bad settings are refused before any bag is read.
    if arguments.device != "cpu":
        from pav_core.records.devices import find_device

        find_device(arguments.device)
    if arguments.out.exists() and not arguments.out.is_dir():
        raise PavError(f"{arguments.out} is a file, but a verifier is a folder", "Give --out another name")
    episodes = survey(arguments.folders)
    with claim(arguments.out):
        if not recipe and any(one.info.assignment for one in episodes):
            _freeze(arguments)
            return
        if arguments.report:
            raise PavError(
                "--report shows what the selector learn measured, and this training measures nothing",
                "Leave it out, and get a report on the new verifier from `pav eval --report`",
            )
        print(_tally(episodes), flush=True)
        how = TrainingRun(
            arguments.baseline or 0, arguments.out, arguments.device, True, arguments.tensorboard
        )
        verifier = train(episodes, kind, settings, how)
        verifier.save(arguments.out)
    print("\n".join(_summary(verifier, arguments.out)))


def _freeze(arguments: argparse.Namespace) -> None:
    from pav_core.cli.simulation import prepare_output
    from pav_core.control.learn.freezing import freeze

    prepare_output(arguments.report)
    lessons, out = freeze(arguments.folders, arguments.out), str(arguments.out)
    print(f'Wrote {out}. Run it with Chooser("pav", verifier={json.dumps(out)}), or selector:=pav on ROS.')
    for lesson in lessons:
        advice, task = lesson.advice, f"{lesson.task}: " * (len(lessons) > 1)
        more = f" To learn more, run up to {advice.episodes_left:,} further episodes." * (not advice.is_final)
        print(f"{task}Verdict: {advice.answer}. {advice.finding}{more}")
    if arguments.report:
        from pav_core.evaluation.report import write_learning_report

        write_learning_report(arguments.report, lessons, {"bags": ", ".join(map(str, arguments.folders))})


def _settings(kind: type[Model], written: dict[Any, Any], arguments: argparse.Namespace) -> Settings:
    fields = kind.settings_type.model_fields
    if "epochs" not in fields and (
        unused := [key for key in ("epochs", "tensorboard") if getattr(arguments, key)]
    ):
        _log.warning("Recipe %s trains no network, so --%s has no effect.", kind.name, unused[0])
    given = {
        key: value
        for key in {"epochs", "seed"} & set(fields)
        if (value := getattr(arguments, key)) is not None
    }
    settings = parse_settings(kind.settings_type, written, str(arguments.config))
    return parse_settings(kind.settings_type, settings.model_dump() | given, "The command line")


def _tally(episodes: Sequence[EpisodeSummary]) -> str:
    counts = Counter(one.counts_as for one in episodes)
    aborted = sum(one.outcome == "aborted" for one in episodes if one.counts_as)
    successes, failures = counts["success"], counts["failure"]
    tally = f"{successes + failures} episodes: {successes} successes, {failures} failures"
    return f"{tally}, of which {aborted} were aborted." if aborted else f"{tally}."


def _summary(verifier: TrainedVerifier, out: Path) -> Iterator[str]:
    card = verifier.card
    baselines = {rule.baseline for rule in card.tasks.values()}
    facts = [f"recipe {card.recipe}"]
    facts += [f"baseline fixed:{card.baseline}"] * (len(baselines) == 1 and card.baseline > 0)
    facts += [f"epoch {card.epoch}", f"validation loss {card.validation_loss:.4f}"] * (card.epoch > 0)
    yield f"Wrote {out}: {', '.join(facts)}. `pav diagnose` looks inside it."
    for task, rule in card.tasks.items():
        model = verifier.models[rule.model]
        name = model.operating_point_name
        points = ", ".join(f"{point.value:.4g} ({point.mean_horizon:g})" for point in rule.points)
        yield f"{task}: {name} {rule.operating_point:g}."
        if points:
            yield f"  Values of {name} to try, each with its mean horizon: {points}."
        if model.monitor.dynamics and rule.operating_point:
            cameras = ", ".join(cameras_of(model.card.watch_source))
            watched = f"the state or the cameras {cameras}" if cameras else "the state"
            yield f"  It cuts a prefix on a surprise in {watched}."
        if model.monitor.alarm:
            yield f"  Its alarm is set to go off in {100 * model.monitor.false_alarms:g} % of successes."
    yield str(Verdict(card.verdict, card.verdict_reason))
