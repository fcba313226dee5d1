"""`pav train`."""

import argparse
import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from tqdm import tqdm

from pav_core.cli import options
from pav_core.policies.contexts import cameras_of
from pav_core.records.episode import EpisodeRecord
from pav_core.records.errors import PavError
from pav_core.records.files import claim
from pav_core.records.settings import parse_settings, read_mapping
from pav_core.rollouts.bag import Bag, StoredEpisode
from pav_core.rollouts.blocks import BlockCollector
from pav_core.rollouts.folder import labelled_bags
from pav_core.verifier.anchored.recipe import AnchoredRecipe, AnchoredSettings
from pav_core.verifier.anchored.training import train_anchored
from pav_core.verifier.anchored.watching import add_watch
from pav_core.verifier.card import write_card
from pav_core.verifier.dataset import Queries
from pav_core.verifier.recipes.registry import DEFAULT_RECIPE, RECIPES, make_recipe
from pav_core.verifier.verdict import MORE_ROLLOUTS, Verdict, lack_of_evidence

_ANCHORED = AnchoredRecipe.name
_log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folders", nargs="+", type=Path, metavar="DIR", help="labelled, encoded episodes")
    parser.add_argument("--out", type=Path, required=True, metavar="VERIFIER", help="folder for the verifier")
    parser.add_argument(
        "--baseline",
        type=options.baseline,
        metavar="fixed:N",
        help="the horizon that you run today (default: the one that the episodes were recorded with)",
    )
    parser.add_argument(
        "--recipe",
        choices=(_ANCHORED, *RECIPES),
        help=f"default: {_ANCHORED} with a baseline, and {DEFAULT_RECIPE} without",
    )
    networks = f"for the recipes {' and '.join(RECIPES)}"
    parser.add_argument(
        "--epochs", type=options.positive_int, metavar="N", help=f"{networks} (default: the recipe's)"
    )
    parser.add_argument("--seed", type=options.seed, metavar="S", help="default: the recipe's")
    parser.add_argument(
        "--config", type=Path, metavar="FILE", help="YAML or JSON settings; options win over it"
    )
    parser.add_argument("--device", default="cpu", metavar="D", help=f"cpu, cuda or cuda:N, {networks}")
    parser.add_argument("--tensorboard", type=Path, metavar="DIR", help=f"write the curves there, {networks}")
    parser.epilog = "After an interruption, the same command resumes a network's training where it was."


def run(arguments: argparse.Namespace) -> None:
    written = read_mapping(arguments.config) if arguments.config else {}
    named = [
        str(written.pop(key)).strip().lower() for key in list(written) if str(key).strip().lower() == "recipe"
    ]
    name = arguments.recipe or next(iter(named), None)
    if name:
        _settings(name, written, arguments)  # Bad settings are refused before any bag is read.
    if arguments.device != "cpu":
        from pav_core.records.devices import find_device

        find_device(arguments.device)
    if arguments.out.exists() and not arguments.out.is_dir():
        raise PavError(f"{arguments.out} is a file, but a verifier is a folder", "Give --out another name")
    episodes = labelled_bags(arguments.folders)
    first = next(episodes)
    name = name or (_ANCHORED if arguments.baseline or first[1].record.info.baseline else DEFAULT_RECIPE)
    settings = _settings(name, written, arguments)
    with (
        claim(arguments.out),
        tqdm(chain([first], episodes), "Reading", unit=" episodes", disable=None, leave=False) as bar,
    ):
        if isinstance(settings, AnchoredSettings):
            verdict = _train_anchored(arguments, bar, settings)
        else:
            verdict = _train_network(arguments, (episode.record for _, episode in bar), name, settings)
    print(verdict)


def _settings(name: str, written: dict[Any, Any], arguments: argparse.Namespace) -> Any:
    keys = ("seed",) if name == _ANCHORED else ("epochs", "seed")
    given = {key: value for key in keys if (value := getattr(arguments, key)) is not None}
    if name == _ANCHORED:
        settings = parse_settings(AnchoredSettings, written, str(arguments.config))
    else:
        settings = make_recipe(name, written, str(arguments.config)).settings
    return parse_settings(type(settings), settings.model_dump() | given, "The command line")


def _train_anchored(
    arguments: argparse.Namespace, episodes: Iterable[tuple[Bag, StoredEpisode]], settings: AnchoredSettings
) -> Verdict:
    if unused := [key for key in ("epochs", "tensorboard") if getattr(arguments, key)]:
        _log.warning("Recipe %s trains no network, so --%s has no effect.", _ANCHORED, unused[0])
    collector = BlockCollector()

    def collected() -> Iterator[EpisodeRecord]:
        for bag, episode in episodes:
            if settings.extra_queries:
                collector.add(bag, episode)
            yield episode.record

    queries = Queries.read(collected())
    recorded = sorted({info.baseline for info in queries.infos} - {0})
    if not arguments.baseline and len(recorded) != 1:
        found = " and ".join(f"fixed:{one}" for one in recorded) or "none"
        raise PavError(
            f"Recipe {_ANCHORED} needs one baseline, and the episodes name {found}",
            "Add --baseline fixed:N, with the horizon that you run today",
        )
    _tally(queries.success)
    verifier = train_anchored(queries, arguments.baseline or recorded[0], settings)
    verifier = add_watch(verifier, queries, collector.blocks())
    verifier.save(arguments.out)
    card = verifier.card
    print(f"Wrote {arguments.out}: recipe {_ANCHORED}, baseline fixed:{card.baseline}.")
    if verifier.expectation and card.operating_point:
        cameras = ", ".join(cameras_of(card.watch_source))
        print(
            f"It cuts a prefix on a surprise in the state{f' or the cameras {cameras}' if cameras else ''}."
        )
    if verifier.alarm:
        print(f"Its alarm is set to go off in {100 * settings.false_alarms:g} % of successful episodes.")
    return Verdict(card.verdict, card.verdict_reason)


def _train_network(
    arguments: argparse.Namespace, records: Iterable[EpisodeRecord], name: str, settings: Any
) -> Verdict:
    from pav_core.rollouts.rollout_set import RolloutSet
    from pav_core.verifier.curves import tensorboard_curves
    from pav_core.verifier.training import train

    horizons: Counter[int] = Counter()

    def counted() -> Iterator[EpisodeRecord]:
        for record in records:
            horizons.update(decision.choice.horizon for decision in record.decisions)
            yield record

    curves = tensorboard_curves(arguments.tensorboard) if arguments.tensorboard else None
    # The cache goes beside the verifier, because the temporary folder is often held in memory.
    rollouts = RolloutSet(counted(), cache_folder=arguments.out.parent)
    _tally(rollouts.success)
    recipe, out = RECIPES[name](settings), arguments.out
    card = train(rollouts, recipe, out, device=arguments.device, progress=True, on_epoch=curves).card
    print(
        f"Wrote {out}: recipe {name}, epoch {card.epoch}, "
        f"validation loss {card.validation_loss:.4f}. Check it with `pav diagnose`."
    )
    baseline = arguments.baseline or card.baseline
    remedy = (
        f"compare it with fixed:{baseline}" if baseline else "train with --baseline fixed:N, or compare them"
    )
    unproven = f"Recipe {name} can be much worse than a fixed horizon, and training cannot tell: {remedy}."
    verdict = Verdict(MORE_ROLLOUTS, lack_of_evidence(rollouts.success, horizons) or unproven)
    write_card(out, card, baseline=baseline, verdict=verdict.answer, verdict_reason=verdict.reason)
    return verdict


def _tally(success: Any) -> None:
    count, successes = len(success), int(success.sum())
    print(f"{count} episodes: {successes} successes, {count - successes} failures.", flush=True)
