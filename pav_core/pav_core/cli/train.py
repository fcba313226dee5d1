"""`pav train`."""

import argparse
from pathlib import Path
from typing import Any

from tqdm import tqdm

from pav_core.cli.options import positive_int, seed
from pav_core.records.errors import PavError
from pav_core.records.settings import read_mapping
from pav_core.rollouts.folder import labelled_episodes
from pav_core.rollouts.rollout_set import RolloutSet
from pav_core.runtime.devices import find_device
from pav_core.verifier.curves import tensorboard_curves
from pav_core.verifier.recipes.base import Recipe
from pav_core.verifier.recipes.registry import DEFAULT_RECIPE, RECIPES, make_recipe
from pav_core.verifier.training import train


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folders", nargs="+", type=Path, metavar="DIR", help="labelled, encoded episodes")
    parser.add_argument("--out", type=Path, required=True, metavar="VERIFIER", help="folder for the verifier")
    parser.add_argument("--recipe", choices=RECIPES, help=f"default: {DEFAULT_RECIPE}")
    parser.add_argument("--epochs", type=positive_int, metavar="N", help="default: the recipe's")
    parser.add_argument("--seed", type=seed, metavar="S", help="default: the recipe's")
    parser.add_argument(
        "--config", type=Path, metavar="FILE", help="YAML or JSON settings; options win over it"
    )
    parser.add_argument("--device", default="cpu", metavar="D", help="cpu (the default), cuda or cuda:N")
    parser.add_argument("--tensorboard", type=Path, metavar="DIR", help="write the curves there")
    parser.epilog = "After an interruption, the same command resumes from the last finished epoch."


def run(arguments: argparse.Namespace) -> None:
    recipe, out = _recipe(arguments), arguments.out
    find_device(arguments.device)
    if out.exists() and not out.is_dir():
        raise PavError(f"{out} is a file, but a verifier is a folder", "Give --out another name")
    curves = tensorboard_curves(arguments.tensorboard) if arguments.tensorboard else None
    out.parent.mkdir(parents=True, exist_ok=True)
    with tqdm(
        labelled_episodes(arguments.folders), "Reading", unit=" episodes", disable=None, leave=False
    ) as bar:
        # The cache goes beside the verifier, because the temporary folder is often held in memory.
        rollouts = RolloutSet(bar, cache_folder=out.parent)
    successes = int(rollouts.success.sum())
    print(
        f"{len(rollouts)} episodes: {successes} successes, {len(rollouts) - successes} failures.", flush=True
    )
    card = train(rollouts, recipe, out, device=arguments.device, progress=True, on_epoch=curves).card
    print(
        f"Wrote {out}: recipe {recipe.name}, epoch {card.epoch}, "
        f"validation loss {card.validation_loss:.4f}. Check it with `pav diagnose`."
    )


def _recipe(arguments: argparse.Namespace) -> Recipe[Any, Any]:
    written = read_mapping(arguments.config) if arguments.config else {}
    name = DEFAULT_RECIPE
    if keys := [key for key in written if str(key).strip().lower() == "recipe"]:
        name = str(written.pop(keys[0])).strip().lower()
    recipe = make_recipe(arguments.recipe or name, written, str(arguments.config))
    options = {key: value for key in ("epochs", "seed") if (value := getattr(arguments, key)) is not None}
    return make_recipe(recipe.name, recipe.settings.model_dump() | options, "The command line")
