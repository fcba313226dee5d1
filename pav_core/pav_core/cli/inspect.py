"""`pav inspect`."""

import argparse
import json
from collections import Counter, defaultdict
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pav_core.records.episode import HINDSIGHT
from pav_core.records.files import replace_file
from pav_core.rollouts.assembler import StoredEpisode
from pav_core.rollouts.bag import Bag, read_bag
from pav_core.rollouts.folder import find_bags
from pav_core.rollouts.messages import tell_losses
from pav_core.verifier.dataset import why_unusable
from pav_core.verifier.mixture import conditions

FORMAT_VERSION = 1
_COLUMNS = ("path", "episode_id", "task", "outcome", "steps", "queries", "trainable")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folders", nargs="+", type=Path, metavar="DIR", help="bags, or folders of bags")
    parser.add_argument("--json", type=Path, metavar="F", help="write everything to this file too")


def run(arguments: argparse.Namespace) -> None:
    episodes: list[dict[str, Any]] = []
    skipped = []
    bags: Counter[str] = Counter()
    for path in sorted(find_bags(arguments.folders)):
        bag = read_bag(path)
        bags[bag.status] += 1
        episodes += [_describe(bag, episode) for episode in bag.episodes]
        if not bag.episodes:
            skipped.append({"path": str(path), "reason": bag.damage})
    if arguments.json:
        report = {"format_version": FORMAT_VERSION, "episodes": episodes, "skipped": skipped}
        replace_file(arguments.json, json.dumps(report, indent=2) + "\n")
    for line in [*_table(episodes), *_notes(episodes, skipped), *_kinds(episodes)]:
        # A bag's text must not reach the terminal as control codes.
        print("".join(letter if letter.isprintable() else "?" for letter in line))
    outcomes = Counter(episode["outcome"] for episode in episodes)
    print(f"{bags.total()} bags{_shares(bags)}. {len(episodes)} episodes{_shares(outcomes)}.")


def _describe(bag: Bag, episode: StoredEpisode) -> dict[str, Any]:
    record, info = episode.record, episode.record.info
    return {
        "path": str(bag.path),
        "episode_id": info.episode_id,
        "status": bag.status,
        "damage": "; ".join(filter(None, [bag.damage, episode.record.damage])),
        "outcome": record.outcome,
        "reason": record.reason,
        "counts_as": record.counts_as,
        "task": info.task,
        "instruction": info.instruction,
        "selector": info.selector,
        "assignment": info.assignment and asdict(info.assignment),
        "initial_state_id": info.initial_state_id,
        "policy_fingerprint": info.policy_fingerprint,
        "action_space": info.action_space,
        "conditions": conditions(info),
        "unrecorded": episode.unrecorded,
        "baseline": info.baseline,
        "context_source": info.context_source,
        "cuts": [check.step for check in record.checks if check.cut],
        "alarms": [decision.step for decision in record.decisions if decision.choice.alarm],
        "steps": len(record.steps),
        "queries": len(record.decisions),
        "horizons": [decision.choice.horizon for decision in record.decisions],
        "has_images": episode.has_images,
        "has_contexts": episode.has_contexts,
        "trainable": _trainable(episode),
        "lost": episode.lost,
    }


def _trainable(episode: StoredEpisode) -> str:
    """By training's own tests, so that the two cannot disagree."""
    record = episode.record
    if not record.may_count:
        return f"no: {record.why_not_counted}"
    is_imported = record.info.selector == HINDSIGHT
    obstacle = None if is_imported else why_unusable(record)
    needs_contexts = not episode.has_contexts and (is_imported or "context" in getattr(obstacle, "cause", ""))
    if obstacle and not needs_contexts:
        return f"no: training leaves out episodes that {obstacle.cause}"
    needed = " and ".join(["label"] * (not record.counts_as) + ["encode"] * needs_contexts)
    if is_imported:
        return "only with --recipe paper" + (needed and f", after {needed}")
    if needed:
        return f"after {needed}"
    return "yes, as a failure" if record.outcome == "aborted" else "yes"


def _table(episodes: list[dict[str, Any]]) -> list[str]:
    if not episodes:
        return []
    named_by_bag = all(Path(episode["path"]).name == episode["episode_id"] for episode in episodes)
    columns = [column for column in _COLUMNS if not (named_by_bag and column == "episode_id")]
    rows = [columns, *([f"{episode[column]!s:.200}" for column in columns] for episode in episodes)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _notes(episodes: list[dict[str, Any]], skipped: list[dict[str, str]]) -> list[str]:
    notes = [f"Recovered {each['path']}: {each['damage']}" for each in episodes if each["damage"]]
    notes += [
        f"Aborted {each['path']}: {each['reason']:.300}"
        for each in episodes
        if each["outcome"] == "aborted" and each["reason"] and not each["damage"]
    ]
    notes += [f"Skipped {each['path']}: {each['reason']}" for each in skipped]
    notes += [
        f"The replay of {each['path']} lacks {tell_losses(each['lost'])}" for each in episodes if each["lost"]
    ]
    notes += [
        f"{each['path']} was recorded without {', '.join(each['unrecorded'])}"
        for each in episodes
        if each["unrecorded"]
    ]
    return list(dict.fromkeys(notes))


def _kinds(episodes: list[dict[str, Any]]) -> list[str]:
    """Where episodes differ in what a step means, which keeps them from being trained on together."""
    lines = []
    for name in dict.fromkeys(name for episode in episodes for name in episode["conditions"]):
        paths = defaultdict(list)
        for episode in episodes:
            if value := episode["conditions"].get(name):
                paths[value].append(episode["path"])
        if len(paths) > 1:
            kinds = "; ".join(f"{len(bags)} have {value}, as {bags[0]}" for value, bags in paths.items())
            lines.append(f"The episodes differ in {name}: {kinds}")
    return lines


def _shares(counts: Counter[str]) -> str:
    return ": " + ", ".join(f"{count} {name}" for name, count in counts.most_common()) if counts else ""
