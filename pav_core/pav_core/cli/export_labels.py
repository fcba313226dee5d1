"""`pav export-labels`."""

import argparse
from pathlib import Path

from pav_core.records.errors import PavError
from pav_core.rollouts.label_sheet import export_labels


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a folder of bags")
    parser.add_argument("sheet", type=Path, metavar="CSV", help="the file to write")
    parser.add_argument("--overwrite", action="store_true", help="replace the file if it exists")
    parser.epilog = "Text that a spreadsheet would run as a formula gets a leading apostrophe."


def run(arguments: argparse.Namespace) -> None:
    if arguments.sheet.exists() and not arguments.overwrite:
        raise PavError(f"{arguments.sheet} exists, and may hold labels", "Name another, or pass --overwrite")
    print(f"Wrote {export_labels(arguments.folder, arguments.sheet)} episodes to {arguments.sheet}.")
