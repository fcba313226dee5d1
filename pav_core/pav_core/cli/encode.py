"""`pav encode`."""

import argparse
from dataclasses import astuple
from functools import partial
from pathlib import Path

from tqdm import tqdm

from pav_core.cli.simulation import add_runner_arguments, open_runner
from pav_core.records.errors import PavError
from pav_core.rollouts.encoding import Tally, encode_bag
from pav_core.rollouts.folder import find_bags, read_and_report
from pav_core.workers.worker import Worker, check_shared


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folders", nargs="+", type=Path, metavar="DIR", help="bags, or folders of bags")
    add_runner_arguments(parser)
    parser.add_argument(
        "--replace", action="store_true", help="also encode episodes that belong to another policy"
    )


def run(arguments: argparse.Namespace) -> None:
    paths = find_bags(arguments.folders)
    if not paths:
        raise PavError(f"No bag in {', '.join(map(str, arguments.folders))}", "Check the path")
    with open_runner(arguments) as runner:
        if "context" not in (policy := runner.policy_info).signals:
            raise PavError(f"The policy {policy.name} gives no context", "Serve it with `pav serve`")
        counts = runner.map(partial(_encode, arguments.replace), enumerate(paths))
        tally = Tally(
            *map(sum, zip(*tqdm(counts, "Encoding", len(paths), unit="bag", disable=None), strict=True))
        )
    if not (tally.encoded or tally.already_encoded):
        raise PavError("There is no whole episode to encode", "`pav inspect` gives each bag's fault")
    print(
        f"Encoded {tally.encoded} episodes; {tally.already_encoded} had their contexts already, "
        f"and {tally.aborted} aborted ones need none."
    )


def _encode(replace: bool, worker: Worker, numbered: tuple[int, Path]) -> tuple[int, ...]:
    turn, path = numbered
    check_shared(path)
    tally = Tally()
    encode_bag(read_and_report(path), worker.policy_for(turn), tally, replace=replace)
    return astuple(tally)
