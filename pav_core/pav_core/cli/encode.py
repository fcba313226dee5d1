"""`pav encode`."""

import argparse
from dataclasses import astuple, dataclass
from pathlib import Path

from tqdm import tqdm

from pav_core.arm.robot.recorded import recorded_robot
from pav_core.cli.simulation import add_runner_arguments, open_runner
from pav_core.control.encoding import Tally, encode_bag
from pav_core.evaluation.workers.worker import Worker, check_shared
from pav_core.policies.contexts import STATE
from pav_core.policies.encoders import DEFAULT_ENCODER, ENCODERS
from pav_core.records.episode import HINDSIGHT
from pav_core.records.errors import PavError
from pav_core.rollouts.assembler import StoredEpisode
from pav_core.rollouts.bag import Bag
from pav_core.rollouts.folder import find_bags, read_and_report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folders", nargs="+", type=Path, metavar="DIR", help="bags, or folders of bags")
    add_runner_arguments(parser)
    parser.add_argument(
        "--context",
        type=str.lower,
        choices=(*ENCODERS, STATE),
        default="",
        help="build the context from the state, the instruction and this encoding of the pictures "
        f"(default: the policy's own context, or {DEFAULT_ENCODER} if it gives none)",
    )
    parser.add_argument(
        "--replace",
        action="store_true",
        help="also encode episodes that belong to another policy, or hold another kind of context",
    )
    parser.epilog = "Episodes of a policy that gave only actions need no --policy, and no server."


def run(arguments: argparse.Namespace) -> None:
    paths = find_bags(arguments.folders)
    if not paths:
        raise PavError(f"No bag in {', '.join(map(str, arguments.folders))}", "Check the path")
    encode = _Encode(bool(arguments.policy), arguments.context, arguments.replace)
    with open_runner(arguments) as runner:
        results = list(
            tqdm(runner.map(encode, enumerate(paths)), "Encoding", len(paths), unit="bag", disable=None)
        )
    tally = Tally(*map(sum, zip(*(counts for counts, _ in results), strict=True)))
    if not (tally.encoded or tally.already_encoded):
        raise PavError("There is no whole episode to encode", "`pav inspect` gives each bag's fault")
    print(
        f"Encoded {tally.encoded} episodes; {tally.already_encoded} had their contexts already, "
        f"and {tally.left_out} that training leaves out need none."
    )
    if used := sorted({name for _, names in results for name in names}):
        print(f"The new contexts are those of {' and '.join(used)}.")


@dataclass(frozen=True)
class _Encode:
    names_policy: bool
    encoder: str
    replace: bool

    def __call__(self, worker: Worker, numbered: tuple[int, Path]) -> tuple[tuple[int, ...], set[str]]:
        turn, path = numbered
        check_shared(path)
        bag, tally = read_and_report(path), Tally()
        policy = worker.policy_for(turn) if self._needs_policy(bag) else None
        sources = encode_bag(
            bag, policy, tally, replace=self.replace, encoder=self.encoder, arm_of=recorded_robot
        )
        own = f"the policy {policy.info.name}" if policy else ""
        return astuple(tally), {source or own for source in sources}

    def _needs_policy(self, bag: Bag) -> bool:
        if self.names_policy or self.encoder:
            return self.names_policy
        return any(map(self._awaits_a_policy, bag.episodes))

    def _awaits_a_policy(self, episode: StoredEpisode) -> bool:
        """A policy that gives a context has left it with each query. Imported episodes had no queries."""
        record = episode.record
        if not record.may_count or record.info.context_source:
            return False
        gave_one = any(decision.context is not None for decision in record.decisions)
        return (gave_one or record.info.selector == HINDSIGHT) and (self.replace or not episode.has_contexts)
