"""`pav import-bags`."""

import argparse
import logging
from pathlib import Path

from tqdm import tqdm

from pav_core.records.errors import PavError
from pav_core.records.settings import load_settings
from pav_core.rollouts.bag import episode_path, write_episode
from pav_core.rollouts.folder import find_bags
from pav_core.rollouts.importing import imported_episodes
from pav_core.rollouts.topic_map import TopicMap

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folders", nargs="+", type=Path, metavar="DIR", help="bags, or folders of bags")
    parser.add_argument("--map", type=Path, required=True, metavar="FILE", help="the topic map, in YAML")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="folder for the episodes")
    parser.epilog = "Keys of the topic map: " + ", ".join(TopicMap.model_fields)


def run(arguments: argparse.Namespace) -> None:
    topics = load_settings(TopicMap, arguments.map)
    out = arguments.out.resolve()
    bags = [bag for bag in find_bags(arguments.folders) if bag.resolve().parent != out]
    if not bags:
        raise PavError("Found no bag to import", "Check the path, and give --out a folder of its own")
    written = present = 0
    faults = []
    for bag in tqdm(bags, desc="Importing", unit="bag", disable=None):
        try:
            for record in imported_episodes(bag, topics):
                if episode_path(out, record.info.episode_id).exists():
                    present += 1
                else:
                    write_episode(out, record)
                    written += 1
        except PavError as error:
            faults.append(PavError(f"{bag}: {error.cause}", error.remedy))
    if written or present:
        print(f"Wrote {written} unlabelled episodes to {arguments.out}; {present} were there already.")
    for fault in faults[:-1]:
        logger.error("%s", fault)
    if faults:
        raise faults[-1]
