"""All the statistics of a set of episodes, and the result file that holds them."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError

from pav_core.control.choosing import plain_horizon
from pav_core.control.results import ALL_TASKS, EpisodeResult, by_selector, by_task
from pav_core.evaluation.curve import CurveGain, gain_over_curve, selector_kind
from pav_core.evaluation.statistics import Comparison, Summary, compare, summarise
from pav_core.records.errors import PavError
from pav_core.records.files import replace_file
from pav_core.verifier.verdict import Verdict

FORMAT_VERSION = 2


@dataclass(frozen=True)
class Section:
    """One task, or all of them pooled."""

    task: str
    summaries: list[Summary]
    comparisons: list[Comparison]
    """The reference against each other selector."""
    gains: list[CurveGain]


@dataclass(frozen=True)
class Analysis:
    episodes: list[EpisodeResult]
    reference: str
    """The first `pav` selector, or without one the first selector."""
    tasks: list[Section]
    overall: Section | None
    """None with one task."""
    verdict: Verdict | None = None
    """On the reference, if that is a verifier."""

    @property
    def sections(self) -> list[Section]:
        return [self.overall, *self.tasks] if self.overall else self.tasks


def analyse(results: Iterable[EpisodeResult], baselines: Mapping[str, str] | None = None) -> Analysis:
    """`baselines` names, by task, the selector against which the verdict is given.

    That comparison was chosen beforehand, so its interval stands alone. The others of a task hold together.
    """
    episodes = list(results)
    if not episodes:
        raise PavError("There is no episode to analyse", "Run at least one")
    selectors = list(by_selector(episodes))
    reference = next((name for name in selectors if selector_kind(name) == "pav"), selectors[0])
    tasks = [
        _section(task, group, reference, (baselines or {}).get(task))
        for task, group in by_task(episodes).items()
    ]
    overall = _section(ALL_TASKS, episodes, reference, None) if len(tasks) > 1 else None
    return Analysis(episodes, reference, tasks, overall)


def _section(task: str, results: Sequence[EpisodeResult], reference: str, baseline: str | None) -> Section:
    groups = by_selector(results)
    others = [name for name in groups if name != reference and reference in groups]
    stakes = {name: 1 if name == baseline else 1 / len(set(others) - {baseline}) for name in others}
    gains = [gain_over_curve(groups, name) for name in groups if not plain_horizon(name)]
    return Section(
        task,
        summaries=[summarise(group) for group in groups.values()],
        comparisons=[compare(groups[reference], groups[name], stake) for name, stake in stakes.items()],
        gains=[gain for gain in gains if gain],
    )


def write_json(path: Path, analysis: Analysis, about: Mapping[str, object]) -> None:
    """`about` says how the episodes came about; its values must be plain data."""
    content = {
        "format_version": FORMAT_VERSION,
        "about": about,
        "verdict": analysis.verdict and analysis.verdict.answer,
        "verdict_reason": analysis.verdict and analysis.verdict.reason,
        "results": [asdict(summary) for section in analysis.tasks for summary in section.summaries],
        "overall": [asdict(summary) for summary in analysis.overall.summaries] if analysis.overall else [],
        "comparisons": [asdict(one) for section in analysis.sections for one in section.comparisons],
        "above_fixed_curve": [asdict(gain) for section in analysis.sections for gain in section.gains],
        "episodes": [asdict(result) for result in analysis.episodes],
    }
    replace_file(path, json.dumps(content, allow_nan=False) + "\n")


class _ResultFile(BaseModel):
    format_version: int
    episodes: list[EpisodeResult]


def read_results(path: Path) -> list[EpisodeResult]:
    """The episodes of a file that `write_json` wrote."""
    try:
        content = _ResultFile.model_validate_json(path.read_bytes())
    except ValidationError as error:
        problem = error.errors()[0]["msg"]
        raise PavError(f"{path} is no result file ({problem})", "Name one from `pav eval --json`") from None
    if content.format_version > FORMAT_VERSION:
        raise PavError(f"{path} has format version {content.format_version}", "Update PAV")
    return content.episodes
