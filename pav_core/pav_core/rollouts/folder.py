"""The bags under a folder, and the episodes among them that can be trained on."""

import hashlib
import logging
import os
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from pav_core.records.episode import EpisodeRecord
from pav_core.records.errors import PavError
from pav_core.rollouts.assembler import StoredEpisode
from pav_core.rollouts.bag import Bag, read_bag
from pav_core.rollouts.layout import METADATA, is_storage_file
from pav_core.rollouts.messages import unpack_info

logger = logging.getLogger(__name__)


def find_bags(folders: Iterable[Path]) -> list[Path]:
    """Every bag at or under `folders`, once each and by name, those with a metadata.yaml first."""
    bags: list[Path] = []
    visited: set[Path] = set()
    of_ros_1: list[Path] = []
    for folder in map(Path, folders):
        if folder.is_file() and is_storage_file(folder.name):
            # One file of a bag would be read without the labels in the others.
            bags.append(folder.parent if _is_part_of_bag(folder) else folder)
            continue
        if folder.is_file() and folder.suffix == ".bag":
            raise _needs_converting(folder)
        if not folder.is_dir():
            raise PavError(f"{folder} is not a folder of bags", "Check the path")
        walk = os.walk(folder, onerror=lambda error: bags.append(Path(error.filename)), followlinks=True)
        for name, children, files in walk:
            path = Path(name)
            if path.resolve() in visited:
                children.clear()
                continue
            visited.add(path.resolve())
            children[:] = sorted(child for child in children if not child.startswith("."))
            if METADATA in files or any(map(is_storage_file, files)):
                bags.append(path)
            of_ros_1 += [path / file for file in files if file.endswith(".bag")]
    if of_ros_1 and not bags:
        raise _needs_converting(of_ros_1[0])
    if of_ros_1:
        logger.warning("Left out %d files of ROS 1. %s", len(of_ros_1), _needs_converting(of_ros_1[0]))
    return sorted(dict.fromkeys(bags), key=lambda bag: not os.path.exists(bag / METADATA))


def read_and_report(path: Path) -> Bag:
    """Read a bag, and log whatever of it is recovered or skipped."""
    bag = read_bag(path)
    if bag.damage:
        logger.warning("%s %s: %s", bag.status.capitalize(), path, bag.damage)
    for episode in bag.episodes:
        if (record := episode.record).damage:
            logger.warning("Skipped episode %r of %s: %s", record.info.episode_id, path, record.damage)
    return bag


def labelled_episodes(folders: Iterable[Path]) -> Iterator[EpisodeRecord]:
    """Each episode that counts as a success or a failure, once, without its images."""
    return (episode.record for _, episode in labelled_bags(folders))


def labelled_bags(folders: Iterable[Path]) -> Iterator[tuple[Bag, StoredEpisode]]:
    """As `labelled_episodes`, each with the bag that holds it."""
    folders = list(folders)
    outcomes: Counter[str] = Counter()
    originals: dict[bytes, tuple[Path, str | None]] = {}
    policies: dict[str, Path] = {}
    for path in find_bags(folders):
        bag = read_and_report(path)
        for episode in bag.episodes:
            record = episode.record
            outcomes[record.why_not_counted] += 1
            if record.counts_as and not _is_copy(record, path, originals):
                if any(boundary.context is not None for boundary in record.boundaries.values()):
                    _refuse_mixing(record.info.policy_fingerprint, path, policies)
                yield bag, episode
    if not originals:
        found = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.items()) or "no episode at all"
        raise PavError(
            f"No labelled episode in {', '.join(map(str, folders))} ({found})",
            "Record some, or give them an outcome with `pav label`",
        )
    if outcomes["unlabelled"]:
        logger.warning(
            "Left out %d unlabelled episodes; `pav label` gives them an outcome", outcomes["unlabelled"]
        )


def _needs_converting(bag: Path) -> PavError:
    command = shlex.join(["rosbags-convert", "--src", str(bag), "--dst", str(bag.with_suffix(""))])
    return PavError(f"{bag} is a bag of ROS 1", f"Convert it with `{command}`")


def _is_part_of_bag(file: Path) -> bool:
    return (file.parent / METADATA).exists() or any(file.parent.glob("pav-added*.mcap"))


def _is_copy(record: EpisodeRecord, path: Path, originals: dict[bytes, tuple[Path, str | None]]) -> bool:
    """A copy would count twice, and could fall on both sides of a held-out split."""
    digest = hashlib.sha256(repr(unpack_info(record.info)).encode())
    for step in record.steps:
        digest.update(step.target.tobytes())
    if digest.digest() not in originals:
        originals[digest.digest()] = path, record.counts_as
        return False
    original, outcome = originals[digest.digest()]
    if outcome != record.counts_as:
        raise PavError(
            f"The same episode is a {outcome} in {original} and a {record.counts_as} in {path}",
            "Remove one of the two copies",
        )
    logger.warning("Skipped episode %r of %s: it is a copy of %s", record.info.episode_id, path, original)
    return True


def _refuse_mixing(fingerprint: str, path: Path, policies: dict[str, Path]) -> None:
    policies.setdefault(fingerprint, path)
    if len(policies) > 1:
        sources = " and ".join(f"{name!r} in {bag}" for name, bag in policies.items())
        raise PavError(
            f"The contexts come from two policies: {sources}",
            "Use one policy's episodes, or run `pav encode --replace` with one policy on all of them",
        )
