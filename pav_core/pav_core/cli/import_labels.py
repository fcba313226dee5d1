"""`pav import-labels`."""

import argparse
from pathlib import Path

from pav_core.rollouts.label_sheet import import_labels


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a folder of bags")
    parser.add_argument("sheet", type=Path, metavar="CSV", help="with the columns episode_id and label")
    parser.epilog = (
        "The separator may be a comma, semicolon, tab or bar. Titles, empty rows, other columns and letter "
        "case make no difference. An empty label changes nothing."
    )


def run(arguments: argparse.Namespace) -> None:
    labelled, changed = import_labels(arguments.folder, arguments.sheet)
    print(f"{arguments.sheet} labels {labelled} episodes; {changed} of them changed.")
