"""`pav encode`."""

import argparse
from contextlib import closing
from pathlib import Path

from tqdm import tqdm

from pav_core.errors import PavError
from pav_core.policies.registry import open_policy
from pav_core.rollouts.encoding import Tally, encode_bag
from pav_core.rollouts.folder import find_bags, read_and_report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folders", nargs="+", type=Path, metavar="DIR", help="bags, or folders of bags")
    parser.add_argument(
        "--policy", default="builtin", metavar="P", help="builtin (default), ws://HOST:PORT, ..."
    )
    parser.add_argument("--profile", metavar="NAME", help="the policy's profile, by name or file")
    parser.add_argument(
        "--replace", action="store_true", help="also encode episodes that belong to another policy"
    )


def run(arguments: argparse.Namespace) -> None:
    paths = find_bags(arguments.folders)
    if not paths:
        raise PavError(f"No bag in {', '.join(map(str, arguments.folders))}", "Check the path")
    tally = Tally()
    with closing(open_policy(arguments.policy, arguments.profile)) as policy:
        if "context" not in policy.info.signals:
            raise PavError(f"The policy {policy.info.name} gives no context", "Serve it with `pav serve`")
        for path in tqdm(paths, desc="Encoding", unit="bag", disable=None):
            encode_bag(read_and_report(path), policy, tally, replace=arguments.replace)
    if not (tally.encoded or tally.already_encoded):
        raise PavError("There is no whole episode to encode", "`pav inspect` gives each bag's fault")
    print(
        f"Encoded {tally.encoded} episodes; {tally.already_encoded} had their contexts already, "
        f"and {tally.aborted} aborted ones need none."
    )
