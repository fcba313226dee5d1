"""`pav train-corrector`: the model that the rival VLA-Corrector watches with."""

import argparse
from pathlib import Path

from pav_core.cli.options import positive_int, seed
from pav_core.records.extras import needs_extra
from pav_core.records.files import claim
from pav_core.rollouts.folder import labelled_episodes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folders", nargs="+", type=Path, metavar="DIR", help="labelled, encoded episodes")
    parser.add_argument("--out", type=Path, required=True, metavar="MODEL", help="folder for the model")
    parser.add_argument("--epochs", type=positive_int, default=40, metavar="N", help="default: 40")
    parser.add_argument("--seed", type=seed, default=7, metavar="S", help="default: 7")
    parser.epilog = "It learns from the successes. Then use --selector corrector:model=MODEL."


def run(arguments: argparse.Namespace) -> None:
    with needs_extra("paper"):
        from pav_core.plugins.rivals.change_training import train_change_model
        from pav_core.verifier.paper.training import torch_threads

    with claim(arguments.out), torch_threads(1):
        records = labelled_episodes(arguments.folders)
        card = train_change_model(records, arguments.out, arguments.epochs, arguments.seed)
    print(
        f"Wrote {arguments.out}: epoch {card.epoch}, held-out cosine {1 - card.validation_loss:.2f}. "
        f"Compare it as --selector corrector:model={arguments.out}."
    )
