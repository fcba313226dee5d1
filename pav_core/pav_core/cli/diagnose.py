"""`pav diagnose`."""

import argparse
import json
from collections.abc import Iterator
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
from pav_core.records.files import replace_file
from pav_core.records.seeds import TUNING
from pav_core.rollouts.folder import labelled_episodes
from pav_core.rollouts.rollout_set import RolloutSet
from pav_core.verifier.anchored.phases import PHASE_FEATURES
from pav_core.verifier.anchored.recipe import AnchoredVerifier
from pav_core.verifier.card import Card
from pav_core.verifier.checkpoint import AnyVerifier, load_verifier
from pav_core.verifier.dataset import Queries
from pav_core.verifier.diagnosis import Diagnosis, diagnose, diagnose_anchored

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
    if arguments.folders:
        records = labelled_episodes(arguments.folders)
        records = (one for one in records if one.info.task in (arguments.task or [one.info.task]))
    else:
        records = _simulated(arguments, verifier.card)
    if isinstance(verifier, AnchoredVerifier):
        diagnosis = diagnose_anchored(verifier, Queries.read(records))
    else:
        diagnosis = diagnose(verifier, RolloutSet(records))
    print("\n".join(_lines(verifier, diagnosis)))
    if arguments.json:
        replace_file(
            arguments.json, json.dumps({"format_version": FORMAT_VERSION} | asdict(diagnosis), indent=1)
        )


def _simulated(arguments: argparse.Namespace, card: Card) -> Iterator[EpisodeRecord]:
    """As `pav collect` would record them for this verifier."""
    arguments.task = arguments.task or simulated_tasks(card.trained_on, "Name folders of bags")
    arguments.stride, arguments.baseline = card.stride, card.baseline or None
    tasks, seeds = chosen_tasks(arguments), chosen_seeds(arguments)
    with open_runner(arguments) as runner:
        list(runner.map(Worker.facts, ["pav"]))
        yield from runner.run(Job(task, "random", seed, contexts=True) for task in tasks for seed in seeds)


def _lines(verifier: AnyVerifier, diagnosis: Diagnosis) -> Iterator[str]:
    yield f"{diagnosis.episodes} episodes, recipe {verifier.recipe.name}."
    if diagnosis.left_out:
        yield f"{diagnosis.left_out} more are left out: the verifier was trained on their initial states."
    if diagnosis.cosines:
        yield "\nPrediction: cosine with the observed latent, by the actions given"
        yield from (f"  {name:<9} {cosine:6.3f}" for name, cosine in diagnosis.cosines.items())
    yield "\nCalibration: success after the executed prefix"
    yield "  estimated  observed  queries"
    yield from (
        f"  {row.estimate:9.3f}  {row.observed:8.3f}  {row.queries:7}" for row in diagnosis.calibration
    )
    if isinstance(verifier, AnchoredVerifier):
        yield "\nWhere an old plan does most harm"
        for task, hazards in zip(sorted(verifier.card.trained_on), verifier.model.hazards, strict=False):
            yield f"  {task}: {list(PHASE_FEATURES)[hazards[:-1].sum(axis=0).argmax()]}"
    queries = sum(diagnosis.horizons.values())
    mean = sum(horizon * count for horizon, count in diagnosis.horizons.items()) / queries
    point = f"{verifier.recipe.operating_point_name} {verifier.card.operating_point:g}"
    yield f"\nHorizons that {point} would choose at {queries} recorded queries: mean {mean:.1f} steps"
    for horizon, count in diagnosis.horizons.items():
        yield f"  {horizon:4}  {count / queries:6.1%}  {'#' * round(_BAR_WIDTH * count / queries)}".rstrip()
    yield from (f"\nWARNING: {warning}" for warning in diagnosis.warnings)
