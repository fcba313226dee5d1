"""`pav label`."""

import argparse
from pathlib import Path

from pav_core.records.errors import PavError
from pav_core.rollouts.folder import find_bags
from pav_core.rollouts.labels import OUTCOME_OF_LABEL, set_label


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bag", type=Path, metavar="BAG", help="one bag's folder")
    parser.add_argument("label", metavar="|".join(OUTCOME_OF_LABEL))
    parser.add_argument("--episode", metavar="ID", help="which one, in a bag of several episodes")


def run(arguments: argparse.Namespace) -> None:
    bags = find_bags([arguments.bag])
    if len(bags) != 1:
        raise PavError(f"{arguments.bag} holds {len(bags)} bags", "Name one, or use `pav import-labels`")
    print(f"{bags[0]}: {set_label(bags[0], arguments.label, arguments.episode)}")
