"""Entry point. Each command is a module here with `add_arguments(parser)` and `run(arguments)`."""

import argparse
import logging
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from pav_core.records.errors import PavError

COMMANDS = {
    "learn": "learn which horizon succeeds most, in simulation",
    "probe": "compare fixed horizons in simulation",
    "collect": "record labelled episodes in simulation",
    "encode": "add contexts to recorded episodes",
    "train": "freeze what learn holds best, or train a verifier on labelled episodes",
    "eval": "compare selectors on the same simulated episodes",
    "tune": "choose a verifier's operating point",
    "diagnose": "check that a verifier predicts, and is more than a fixed horizon",
    "inspect": "list episodes, outcomes and damage",
    "view": "write one web page that plays a bag, or lists a folder of bags",
    "label": "set an episode's outcome",
    "export-labels": "write the episodes' labels to a CSV file",
    "import-labels": "set the episodes' labels from a CSV file",
    "import-bags": "make episodes of bags that hold only cameras, joints and commands",
    "import-lerobot": "make episodes of a LeRobot data set",
    "train-corrector": "train the model that the rival VLA-Corrector watches with",
    "serve": "serve a policy over openpi's websocket protocol",
    "bench": "measure speed",
    "rebuild": "train the built-in policy and its verifier from nothing",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See `{self.prog} --help`.\n")


def parse(words: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(prog="pav", description="Choose how much of a policy's action chunk to execute.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if name in words[:1]:  # Only the chosen command pays for its imports.
            module = import_module(f"pav_core.cli.{name.replace('-', '_')}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser.parse_args(words)


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    logging.basicConfig(format="%(levelname)s: %(message)s")
    try:
        arguments = parse(words)
        arguments.run(arguments)
    except PavError as error:
        print(f"pav {words[0]}: {error}", file=sys.stderr)
        return 1
    except OSError as error:
        print(f"pav {words[0]}: {error}. Check the path, its permissions and free space.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"pav {words[0]}: interrupted.", file=sys.stderr)
        return 130
    return 0
