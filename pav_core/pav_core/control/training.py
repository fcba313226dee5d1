"""From bags to a verifier folder."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from pav_core.control.blocks import BlockCollector
from pav_core.records.episode import EpisodeRecord
from pav_core.records.errors import PavError
from pav_core.records.settings import Settings, parse_settings
from pav_core.rollouts.folder import find_bags, labelled_bags, read_and_report
from pav_core.rollouts.summary import EpisodeSummary, summarize
from pav_core.verifier.card import Card, TaskRule, read_card
from pav_core.verifier.checkpoint import RECIPES, TrainedVerifier, model_type
from pav_core.verifier.fitting import fit_rules
from pav_core.verifier.interface import Model, TrainingRun
from pav_core.verifier.mixture import check_mixture


def train_verifier(
    bags: Sequence[Path], out: Path, *, baseline: int, seed: int, task: str | None = None
) -> Card:
    """Train the default recipe on the labelled episodes in `bags`, or on those of `task`, and save it."""
    kind = model_type(RECIPES[0])
    settings = parse_settings(kind.settings_type, {"seed": seed}, "Training")
    episodes = [one for one in survey(bags) if task in (None, one.info.task)]
    train(episodes, kind, settings, TrainingRun(baseline)).save(out)
    return read_card(out)


def survey(folders: Sequence[Path]) -> list[EpisodeSummary]:
    """Every episode at or under `folders`. A bag that holds none is named in a warning."""
    episodes = []
    for bag in find_bags(folders):
        if not (found := summarize(bag)):
            read_and_report(bag)
        episodes += found
    if not any(one.counts_as for one in episodes):
        next(labelled_bags(folders))  # It raises, and says what the folders hold instead.
    return episodes


def train(
    episodes: Sequence[EpisodeSummary], kind: type[Model], settings: Settings, run: TrainingRun
) -> TrainedVerifier:
    """Without `run.baseline`, each task has the baseline that its episodes were recorded with."""
    by_task = defaultdict(list)
    for episode in episodes:
        by_task[episode.info.task].append(episode)
    if not (tasks := sorted(task for task, own in by_task.items() if any(one.counts_as for one in own))):
        raise PavError(
            "There is no labelled episode of that task", "Record some, or label them with `pav label`"
        )
    baselines = {task: run.baseline or _recorded_baseline(by_task[task], kind) for task in tasks}
    rules: dict[str, tuple[TaskRule, Model | None]] = {}
    for group in [[task] for task in tasks] if kind.per_task else [tasks]:
        collector = BlockCollector()
        bags = list(dict.fromkeys(one.path for task in group for one in by_task[task]))
        records = _read(bags, group, collector if kind.per_task else None, run.progress)
        rules |= fit_rules(
            kind, records, settings, replace(run, baseline=baselines[group[0]], blocks=collector.blocks)
        )
    first = {task: next(one.info for one in by_task[task] if one.counts_as) for task in rules}
    check_mixture([replace(info, context_source="") for info in first.values()], any_stride=True)
    return TrainedVerifier.assemble(
        {
            task: (rule.model_copy(update={"baseline": baselines[task]}), model)
            for task, (rule, model) in rules.items()
        }
    )


def _recorded_baseline(episodes: Sequence[EpisodeSummary], kind: type[Model]) -> int:
    recorded = sorted({one.info.baseline for one in episodes if one.counts_as} - {0})
    if kind.per_task and len(recorded) != 1:
        task = episodes[0].info.task
        found = " and ".join(f"fixed:{one}" for one in recorded) or "none"
        raise PavError(
            f"Recipe {kind.name} needs one baseline, and the episodes of {task!r} name {found}",
            "Add --baseline fixed:N, with the horizon that you run today, or --recipe paper",
        )
    return recorded[0] if len(recorded) == 1 else 0


def _read(
    bags: Sequence[Path], tasks: Sequence[str], collector: BlockCollector | None, progress: bool
) -> Iterator[EpisodeRecord]:
    title = f"Reading {tasks[0]}" if len(tasks) == 1 else "Reading"
    hidden = None if progress else True
    for bag, episode in tqdm(
        labelled_bags(bags), title, len(bags), unit=" bags", leave=False, disable=hidden
    ):
        if episode.record.info.task in tasks:
            if collector:
                collector.add(bag, episode)
            yield episode.record
