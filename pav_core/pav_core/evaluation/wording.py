"""The statistics as a table and in plain words, for the terminal and the report."""

from pav_core.control.learn.advice import Record
from pav_core.control.learn.course import Lesson
from pav_core.control.results import abort_lines
from pav_core.control.verdict import in_points
from pav_core.evaluation.analysis import Analysis, Section
from pav_core.evaluation.curve import CurveGain
from pav_core.evaluation.statistics import Comparison, Summary

COLUMNS = (
    "selector",
    "succeeded",
    "success (95 % CI)",
    "queries",
    "horizon",
    "extra calls",
    "time",
    "idle",
    "aborted",
)
LESSON_COLUMNS = ("candidate", "succeeded", "success", "queries", "against the baseline")


def cells(summary: Summary) -> tuple[str, ...]:
    """One for each of `COLUMNS`."""
    low, high = summary.success_interval
    return (
        summary.selector,
        f"{summary.successes}/{summary.episodes}",
        f"{100 * summary.success_rate:.1f} % ({100 * low:.0f}-{100 * high:.0f})",
        f"{summary.mean_queries:.1f}",
        f"{summary.mean_horizon:.1f}",
        f"{summary.mean_extra_calls:.0f}",
        f"{summary.mean_seconds_to_success:.1f} s" if summary.mean_seconds_to_success else "-",
        f"{100 * summary.idle_share:.1f} %",
        str(summary.aborted),
    )


def record_cells(record: Record) -> tuple[str, ...]:
    """One for each of `LESSON_COLUMNS`."""
    return (
        record.candidate,
        f"{record.successes}/{record.episodes}",
        f"{100 * record.successes / record.episodes:.0f} %",
        f"{record.mean_queries:.1f}",
        in_points(record.gain or 0.0, record.gain_interval) if record.gain_interval else "-",
    )


def lesson_text(lesson: Lesson) -> str:
    return (
        f"{lesson.task}\n{aligned([LESSON_COLUMNS, *map(record_cells, lesson.records)])}\n\n{lesson.advice}"
    )


def aligned(rows: list[tuple[str, ...]]) -> str:
    """A table with its first column to the left and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip() for row in rows
    )


def verdict(comparison: Comparison) -> str:
    """What a reader may conclude, in one sentence."""
    if comparison.success_interval[0] <= 0 <= comparison.success_interval[1]:
        success = "no clear difference in success"
    else:
        success = f"clearly {'more' if comparison.success_difference > 0 else 'less'} success"
    low, high = comparison.queries_interval or (0, 0)
    if low <= 0 <= high:
        queries = "no clear difference in queries"
    else:
        queries = (
            f"{abs(comparison.queries_difference):.1f} {'more' if low > 0 else 'fewer'} queries an episode"
        )
    return f"{comparison.selector} against {comparison.other}: {success}, and {queries}."


def evidence(comparison: Comparison) -> str:
    """The figures behind `verdict`."""
    figures = f"Success {_points(comparison)}"
    left_out = f" Left out for lack of a partner: {comparison.unpaired}." if comparison.unpaired else ""
    if not comparison.pairs:
        return f"{figures}; they met different scenes, and were matched in the order of running.{left_out}"
    return (
        f"{figures}; of {comparison.pairs} paired scenes, only the first succeeded in "
        f"{comparison.only_selector} and only the second in {comparison.only_other}.{left_out}"
    )


def curve_sentence(gain: CurveGain) -> str:
    return f"{gain.selector} against the fixed-horizon curve at equal queries: {_points(gain)}."


def as_text(analysis: Analysis) -> str:
    """A table for each task, then the comparisons over all of them."""
    headline = analysis.sections[0]
    sections = [*analysis.tasks, headline] if analysis.overall else analysis.tasks
    findings = [
        *(f"{verdict(comparison)}\n  {evidence(comparison)}" for comparison in headline.comparisons),
        *map(curve_sentence, headline.gains),
        *abort_lines(analysis.episodes),
        *([f"\n{analysis.verdict}"] if analysis.verdict else []),
    ]
    return "\n\n".join([*map(_table, sections), "\n".join(findings)]).rstrip()


def _table(section: Section) -> str:
    return f"{section.task}\n{aligned([COLUMNS, *map(cells, section.summaries)])}"


def _points(difference: Comparison | CurveGain) -> str:
    return in_points(difference.success_difference, difference.success_interval)
