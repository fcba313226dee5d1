"""`pav import-lerobot`."""

import argparse
import logging
from collections import Counter
from pathlib import Path

from tqdm import tqdm

from pav_core.cli.options import positive_int
from pav_core.control.encoding import Tally, encode_bag
from pav_core.records.episode import STRIDE
from pav_core.records.errors import PavError
from pav_core.records.files import claim
from pav_core.rollouts.bag import read_bag

logger = logging.getLogger(__name__)

_HINDSIGHT = (
    "A data set holds no proposed chunks and no choice of horizon, so only `pav train --recipe paper` takes "
    "these episodes. It learns which motions end well, but not when a plan goes stale."
)
_FAULTS_SHOWN = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset", type=Path, metavar="DATASET", help="a folder of format v2.0, v2.1 or v3.0")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="folder for the episodes")
    parser.add_argument(
        "--labels", type=Path, metavar="SHEET", help="CSV with episode_index and label; it overrides a column"
    )
    parser.add_argument(
        "--success-column",
        default="",
        metavar="NAME",
        help="an episode succeeds if this is ever true (default: next.success, success or is_success)",
    )
    for what, usual in (
        ("state", "observation.state, state or agent_pos, and then observation.environment_state"),
        ("action", "action or actions"),
    ):
        parser.add_argument(
            f"--{what}-column",
            action="append",
            default=[],
            metavar="NAME",
            help=f"a feature that holds the {what}; repeat it to join several (default: {usual})",
        )
    parser.add_argument(
        "--camera",
        action="append",
        type=_camera,
        metavar="NAME=FEATURE",
        help="take only these, under the names that deployment will use; repeats "
        "(default: all, so that observation.images.top becomes top)",
    )
    parser.add_argument("--task", default="", metavar="NAME", help="default: the name of the folder")
    parser.add_argument(
        "--chunk-length", type=positive_int, default=50, metavar="H", help="the policy's (default: 50)"
    )
    parser.add_argument(
        "--stride",
        type=positive_int,
        default=STRIDE,
        metavar="N",
        help=f"steps in a block (default: {STRIDE})",
    )
    parser.add_argument(
        "--joint-positions",
        action="store_true",
        help="state and action are an arm's joints in rad, then its gripper from 0 (open) to 1 (closed)",
    )
    parser.epilog = _HINDSIGHT


def run(arguments: argparse.Namespace) -> None:
    from pav_core.rollouts.lerobot_dataset import Dataset  # Needs an extra, which --help does not.
    from pav_core.rollouts.lerobot_import import Importer, Reading

    cameras = dict(arguments.camera) if arguments.camera else None
    if cameras and len(cameras) < len(arguments.camera):
        raise PavError("--camera gives one name twice", "Give each camera a name of its own")
    dataset = Dataset(arguments.dataset.expanduser())
    reading = Reading(
        arguments.task,
        cameras,
        arguments.success_column,
        arguments.chunk_length,
        arguments.stride,
        arguments.state_column,
        arguments.action_column,
        arguments.joint_positions,
    )
    importer = Importer(dataset, reading, arguments.labels)
    print(
        f"State: {', '.join(importer.state_columns)}. Action: {', '.join(importer.action_columns)}. "
        f"Cameras: {', '.join(importer.cameras) or 'none'}."
    )
    outcomes: Counter[str] = Counter()
    written, faults = 0, []
    with claim(arguments.out):
        for entry in tqdm(dataset.entries, desc="Importing", unit="episode", disable=None):
            try:
                path, outcome, is_new = importer.write(entry, arguments.out)
                encode_bag(read_bag(path), None, Tally())
            except PavError as error:
                faults.append(PavError(f"Episode {entry.number}: {error.cause}", error.remedy))
            else:
                outcomes[outcome] += 1
                written += is_new
    if outcomes:
        _report(outcomes, written, arguments.out)
    left_out = len(faults) + len(dataset.unlisted)
    faults += _unlisted(dataset.unlisted, dataset.faults)
    for fault in faults[:-1][:_FAULTS_SHOWN]:
        logger.error("%s", fault)
    if faults:
        count = f"Left out {left_out} episodes. " if left_out else ""
        raise PavError(count + faults[-1].cause, faults[-1].remedy)


def _unlisted(numbers: list[int], faults: list[PavError]) -> list[PavError]:
    """The faults of the data set's lists of episodes, the last with the episodes that they cost."""
    if not numbers:
        return faults
    *others, last = faults or [
        PavError("its list ends early", "Unless a whole copy exists, record them again")
    ]
    is_a_run = len(numbers) == numbers[-1] - numbers[0] + 1 > 2
    named = f"{numbers[0]} to {numbers[-1]}" if is_a_run else f"{', '.join(map(str, numbers)):.200}"
    return [*others, PavError(f"The data set does not list episodes {named}: {last.cause}", last.remedy)]


def _report(outcomes: Counter[str], written: int, out: Path) -> None:
    tally = ", ".join(f"{count} {outcome}" for outcome, count in sorted(outcomes.items()))
    print(f"Wrote {written} episodes to {out}; {outcomes.total() - written} were there already: {tally}.")
    if outcomes["unlabelled"]:
        print("To label them, run this again with --labels SHEET.")
    elif not (outcomes["success"] and outcomes["failure"]):
        print("They all end alike, and a verifier needs both successes and failures.")
    print(_HINDSIGHT)


def _camera(text: str) -> tuple[str, str]:
    name, _, feature = (part.strip() for part in text.partition("="))
    if not (name and feature):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=FEATURE, as in front=observation.images.top")
    return name, feature
