"""`pav view`."""

import argparse
from pathlib import Path

from pav_core.evaluation.drawing.shapes import printable
from pav_core.evaluation.view.page import DEFAULT_MEGABYTES, write_view
from pav_core.records.errors import PavError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", type=Path, metavar="PATH", help="a bag, or a folder of bags")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.html", help="the page to write")
    parser.add_argument(
        "--max-mb",
        type=float,
        default=DEFAULT_MEGABYTES,
        metavar="MB",
        help="the page's largest size; it says what it left out (default: %(default)s)",
    )


def run(arguments: argparse.Namespace) -> None:
    out = arguments.out
    if out.suffix.lower() not in (
        ".html",
        ".htm",
    ):  # A slip must not replace a file of a bag.
        raise PavError(f"{out} is no name for a web page", "End it with .html")
    out.parent.mkdir(parents=True, exist_ok=True)
    for note in write_view(arguments.path, out, arguments.max_mb):
        # A bag's text must not reach the terminal as control codes.
        print(printable(note))
    print(f"Open {out} in a browser ({out.stat().st_size / 1e6:.1f} MB).")
