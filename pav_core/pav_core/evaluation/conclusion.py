"""The end of a series: the statistics, result file and report of `pav eval`, from the series' bags."""

from collections import Counter
from pathlib import Path

from pav_core.evaluation.analysis import analyse, write_json
from pav_core.evaluation.logbook import Logbook
from pav_core.evaluation.report import write_report
from pav_core.evaluation.timelines import Timeline, choose_examples
from pav_core.evaluation.wording import as_text
from pav_core.rollouts.bag import read_episode
from pav_core.workers.results import EpisodeResult


def conclude(logbook: Logbook, stem: Path, *, simulated: bool) -> None:
    """Print the statistics. A comparison also leaves `stem`.json and `stem`.html."""
    bags: dict[EpisodeResult, Path] = {}
    fingerprints = set()
    for _, attempt in sorted(logbook.counted().items()):
        record = read_episode(logbook.bag(attempt))
        bags[EpisodeResult.of(record)] = logbook.bag(attempt)
        fingerprints.add(record.info.policy_fingerprint)
    analysis = analyse(bags)
    print(f"\n{as_text(analysis)}\n")
    if len(fingerprints) > 1:
        print(f"Warning: the policy's weights changed during the series: {', '.join(sorted(fingerprints))}")
    if len(logbook.plan.selectors) == 1:
        print(f"The bags are in {stem.parent}")
        return
    # Discarding one selector's bad runs would flatter it, so the reader gets to see the counts.
    discards = Counter(attempt.selector for attempt in logbook.discarded())
    discarded = ", ".join(f"{discards[selector]} of {selector}" for selector in logbook.plan.selectors)
    about = {
        "source": f"blind trials on {'the simulator, over ROS' if simulated else 'a robot'}",
        "policy_fingerprint": ", ".join(sorted(fingerprints)),
        "bags": str(stem.parent),
        "discarded_and_repeated": discarded,
    }
    timelines = [Timeline.of(read_episode(bags[one], images=True)) for one in choose_examples(analysis)]
    write_json(Path(f"{stem}.json"), analysis, about)
    write_report(Path(f"{stem}.html"), analysis, about, timelines)
    print(f"Discarded and repeated: {discarded}\nResults: {stem}.json\nReport:  {stem}.html")
