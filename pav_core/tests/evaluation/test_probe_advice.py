"""What the probe advises, given a sweep and the episodes of foresight."""

import pytest

from pav_core.control.results import EpisodeResult
from pav_core.evaluation.probe import Room, conclude_probe
from pav_core.evaluation.statistics import compare, summarise


def run(selector, successes, queries):
    outcomes = ["success"] * successes + ["failure"] * (40 - successes)
    return [EpisodeResult("task", selector, str(n), one, (1,) * queries) for n, one in enumerate(outcomes)]


@pytest.mark.parametrize(
    ("successes", "queries", "advice"),
    [
        (39, 30, "may bring more success"),
        (30, 10, "may bring fewer queries"),
        (30, 30, "keep fixed:6"),
        (16, 10, "keep fixed:6"),
    ],
)
def test_it_promises_only_what_foresight_achieved(successes, queries, advice):
    baseline, foresight = run("fixed:6", 30, 30), run("foresight", successes, queries)
    room = Room(summarise(foresight), compare(foresight, baseline), (1, 1, 1))
    assert advice in conclude_probe(baseline + run("fixed:32", 4, 8), room).advice
