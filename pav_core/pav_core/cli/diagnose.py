"""`pav diagnose`."""

import argparse
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict
from pathlib import Path

from pav_core.cli.simulation import (
    add_simulation_arguments,
    chosen_seeds,
    chosen_tasks,
    open_runner,
    simulated_tasks,
)
from pav_core.evaluation.workers.worker import Job, Worker
from pav_core.records.episode import EpisodeRecord
from pav_core.records.errors import PavError
from pav_core.records.files import replace_file
from pav_core.records.seeds import TUNING
from pav_core.rollouts.folder import labelled_episodes
from pav_core.verifier.card import Card
from pav_core.verifier.checkpoint import load_verifier
from pav_core.verifier.diagnosis import Diagnosis, diagnose
from pav_core.verifier.interface import Model

FORMAT_VERSION = 1
_BAR_WIDTH = 50


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("verifier", type=Path, metavar="VERIFIER")
    parser.add_argument(
        "folders",
        nargs="*",
        type=Path,
        metavar="DIR",
        help="labelled, encoded episodes; without, it simulates some",
    )
    add_simulation_arguments(parser, seeds=TUNING, episodes=30)
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures there")


def run(arguments: argparse.Namespace) -> None:
    verifier = load_verifier(arguments.verifier)
    read = _reader(arguments, verifier.card)
    points: dict[str, dict[str, float]] = {}
    for task in sorted({record.info.task for record in read()}):
        if task in (arguments.task or [task]) and (rule := verifier.card.rule(task)) and not rule.horizon:
            points.setdefault(rule.model, {})[task] = rule.operating_point
    if not points:
        raise PavError(
            "The verifier has a model for none of these episodes' tasks",
            f"Give episodes of {', '.join(verifier.card.trained_on) or 'a verifier that has a model'}",
        )
    figures = []
    for name, own in points.items():
        diagnosis = diagnose(verifier.models[name], own, read)
        print("\n".join(_lines(verifier.models[name], own, diagnosis)), end="\n\n")
        figures.append({"tasks": list(own)} | asdict(diagnosis))
    if arguments.json:
        content = {"format_version": FORMAT_VERSION} | figures[0] | {"other_models": figures[1:]}
        replace_file(arguments.json, json.dumps(content, indent=1))


def _reader(arguments: argparse.Namespace, card: Card) -> Callable[[], Iterable[EpisodeRecord]]:
    """The bags or, without any, episodes as `pav collect` would record them for this verifier."""
    if arguments.folders:
        return lambda: labelled_episodes(arguments.folders)
    arguments.task = arguments.task or simulated_tasks(card.trained_on, "Name folders of bags")
    arguments.stride, arguments.baseline = card.stride, None
    tasks, seeds = chosen_tasks(arguments), chosen_seeds(arguments)
    baselines = {task: rule.baseline for task in tasks if (rule := card.rule(task)) and rule.baseline}
    specs = {task: f"random:baseline={baselines[task]}" if task in baselines else "random" for task in tasks}
    with open_runner(arguments) as runner:
        list(runner.map(Worker.facts, ["pav"]))
        records = list(
            runner.run(Job(task, specs[task], seed, contexts=True) for task in tasks for seed in seeds)
        )
    return lambda: records


def _lines(model: Model, points: Mapping[str, float], diagnosis: Diagnosis) -> Iterator[str]:
    yield f"{', '.join(points)}: {diagnosis.episodes} episodes, recipe {model.name}."
    if diagnosis.left_out:
        yield f"{diagnosis.left_out} more are left out: the verifier was trained on their initial states."
    yield from diagnosis.findings
    if diagnosis.cosines:
        yield "\nPrediction: cosine with the observed latent, by the actions given"
        yield from (f"  {name:<9} {cosine:6.3f}" for name, cosine in diagnosis.cosines.items())
    yield "\nCalibration: success after the executed prefix"
    yield "  estimated  observed  queries"
    yield from (
        f"  {row.estimate:9.3f}  {row.observed:8.3f}  {row.queries:7}" for row in diagnosis.calibration
    )
    queries = sum(diagnosis.horizons.values())
    mean = sum(horizon * count for horizon, count in diagnosis.horizons.items()) / queries
    point = (
        f"{model.operating_point_name} {' or '.join(dict.fromkeys(f'{one:g}' for one in points.values()))}"
    )
    yield f"\nHorizons that {point} would choose at {queries} recorded queries: mean {mean:.1f} steps"
    for horizon, count in diagnosis.horizons.items():
        yield f"  {horizon:4}  {count / queries:6.1%}  {'#' * round(_BAR_WIDTH * count / queries)}".rstrip()
    yield from (f"\nWARNING: {warning}" for warning in diagnosis.warnings)
