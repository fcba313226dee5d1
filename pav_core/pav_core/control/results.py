"""What is kept of an episode for statistics, from simulation and from a robot alike."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from pav_core.records.episode import LABELLED, EpisodeRecord, Outcome

ALL_TASKS = "all tasks"
_REASONS_SHOWN = 5


@dataclass(frozen=True)
class EpisodeResult:
    task: str
    selector: str
    scene: str
    """Equal for episodes that form a pair: an initial state, or a block of trials. May be empty."""
    outcome: Outcome
    horizons: tuple[int, ...]
    """The horizon chosen at each query."""
    steps: int = 0
    extra_calls: int = 0
    reason: str = ""
    seconds: float = 0.0
    """On the arm's clock, from the first query to the last step."""
    idle_seconds: float = 0.0
    """The part of `seconds` in which the arm waited for a chunk."""

    @classmethod
    def of(cls, record: EpisodeRecord) -> "EpisodeResult":
        waited = sum(step.waited_ticks for step in record.steps)
        return cls(
            task=record.info.task,
            selector=record.info.selector,
            scene=record.info.initial_state_id,
            outcome=record.outcome,
            horizons=tuple(int(decision.choice.horizon) for decision in record.decisions),
            steps=len(record.steps),
            extra_calls=sum(decision.extra_calls for decision in record.decisions),
            reason=record.reason,
            seconds=(sum(1 + step.slowed_ticks for step in record.steps) + waited) / record.info.control_rate,
            idle_seconds=waited / record.info.control_rate,
        )

    @property
    def queries(self) -> int:
        return len(self.horizons)

    @property
    def succeeded(self) -> bool:
        return self.outcome == "success"

    @property
    def aborted(self) -> bool:
        """Whether it ended with no verdict. It then counts as an episode without success."""
        return self.outcome not in LABELLED


def by_selector(results: Iterable[EpisodeResult]) -> dict[str, list[EpisodeResult]]:
    """In order of first appearance."""
    groups = defaultdict(list)
    for result in results:
        groups[result.selector].append(result)
    return dict(groups)


def by_task(results: Iterable[EpisodeResult]) -> dict[str, list[EpisodeResult]]:
    """In order of first appearance."""
    groups = defaultdict(list)
    for result in results:
        groups[result.task].append(result)
    return dict(groups)


def abort_lines(results: Iterable[EpisodeResult]) -> list[str]:
    """Accounts for every aborted episode, the commonest reason first."""
    reasons = Counter(result.reason or result.outcome for result in results if result.aborted).most_common()
    lines = [f"{count} aborted: {reason}" for reason, count in reasons[:_REASONS_SHOWN]]
    if others := sum(count for _, count in reasons[_REASONS_SHOWN:]):
        lines.append(f"{others} aborted for other reasons.")
    return lines
