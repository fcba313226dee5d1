"""`pav import-bags`."""

import argparse
import logging
from pathlib import Path

from tqdm import tqdm

from pav_core.arm.bag_import.importing import import_bag
from pav_core.arm.bag_import.sources import sources_in
from pav_core.arm.bag_import.topic_map import AGE_KEYS, TopicMap
from pav_core.arm.robot.sensors import AgeLimits
from pav_core.records.errors import PavError
from pav_core.records.files import claim
from pav_core.records.settings import load_settings
from pav_core.rollouts.folder import find_bags

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folders", nargs="+", type=Path, metavar="DIR", help="bags, or folders of bags")
    parser.add_argument("--map", type=Path, required=True, metavar="FILE", help="the topic map, in YAML")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="folder for the episodes")
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    lines = ["keys of the topic map, with their defaults:"]
    for name, field in TopicMap.model_fields.items():
        if name not in (*AgeLimits.model_fields, "controller", "gripper"):
            default = "REQUIRED" if field.is_required() else "" if field.default is None else field.default
            lines += [f"  {name}: {default}", f"      {field.description}"]
    lines += [f"  {name}: {AgeLimits.model_fields[name].default}" for name in AGE_KEYS]
    parser.epilog = "\n".join([*lines, "      s: an older reading refuses the bag"])


def run(arguments: argparse.Namespace) -> None:
    topics = load_settings(TopicMap, arguments.map)
    out = arguments.out.resolve()
    bags = [bag for bag in find_bags(arguments.folders) if bag.resolve().parent != out]
    if not bags:
        raise PavError(
            f"Found no bag in {', '.join(map(str, arguments.folders))}",
            "Check the path, and give --out a folder of its own",
        )
    written = present = 0
    faults = []
    with claim(out):
        sources = [source for bag in bags for source in sources_in(bag, topics.joint_states)]
        for source in tqdm(sources, desc="Importing", unit="bag", disable=None):
            try:
                for path in import_bag(source, topics, out):
                    written += path is not None
                    present += path is None
            except PavError as error:
                faults.append(PavError(f"{source.path}: {error.cause}", error.remedy))
    if written or present:
        print(f"Wrote {written} unlabelled episodes to {arguments.out}; {present} were there already.")
    for fault in faults[:-1]:
        logger.error("%s", fault)
    if faults:
        raise faults[-1]
