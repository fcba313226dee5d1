"""The statistics against published examples and hand calculation."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scripted_world import results

from pav_core.control.confidence import Evidence
from pav_core.evaluation.analysis import analyse, read_results, write_json
from pav_core.evaluation.statistics import compare, summarise
from pav_core.evaluation.wording import as_text, verdict
from pav_core.records.errors import PavError


def test_summary():
    summary = summarise(results("a", "s" * 81 + "f" * 180 + "aa"))
    assert (summary.episodes, summary.successes, summary.aborted) == (263, 81, 2)
    assert summary.success_interval == pytest.approx((0.2553, 0.3662), abs=5e-5)  # Newcombe 1998, 81 of 263.


def test_mean_horizon_weighs_every_query_alike():
    summary = summarise(results("a", "s", queries=1, horizon=50) + results("a", "s", queries=3, horizon=10))
    assert (summary.mean_queries, summary.mean_horizon) == (2, 20)
    assert summary.queries_interval == pytest.approx((2 - 12.706, 2 + 12.706), abs=1e-3)


def test_paired_comparison():
    first, second = results("a", "ssssf" * 20, queries=3), results("b", "ssffs" * 20, queries=5)
    comparison = compare(first, second[::-1])
    assert (comparison.pairs, comparison.only_selector, comparison.only_other) == (100, 40, 20)
    assert (comparison.success_difference, comparison.queries_difference) == pytest.approx((0.2, -2))
    assert comparison.success_interval == Evidence.of_pairs([0, 0, 1, 1, -1] * 20).interval()


def test_each_of_many_comparisons_has_a_wider_interval_than_that_with_the_baseline():
    others = [one for horizon in (5, 10, 20) for one in results(f"fixed:{horizon}", "sf" * 30)]
    analysis = analyse(results("pav", "sss" * 20) + others, {"place_cube": "fixed:10"})
    lows = [comparison.success_interval[0] for comparison in analysis.tasks[0].comparisons]
    assert lows[1] > lows[0] == lows[2]


def test_episodes_without_common_scenes_are_matched_in_order():
    first = results("a", "sf" * 35, queries=3)
    second = results("b", "ssff" * 20, queries=7, first_scene=100)
    comparison = compare(first, second)
    assert (comparison.pairs, comparison.unpaired, comparison.queries_difference) == (0, 10, -4)
    assert comparison.success_difference == pytest.approx((35 - 36) / 70)


def test_a_missing_partner_is_left_out_and_said():
    episodes = results("pav", "ssss") + results("fixed:5", "fff")
    [comparison] = analyse(episodes).tasks[0].comparisons
    assert (comparison.pairs, comparison.unpaired) == (3, 1)
    assert "Left out for lack of a partner: 1" in as_text(analyse(episodes))


def test_the_verdict_claims_no_more_than_the_test_allows():
    few, many = (compare(results("a", "s" * n, queries=2), results("b", "f" * n, queries=5)) for n in (4, 12))
    assert verdict(few) == "a against b: no clear difference in success, and 3.0 fewer queries an episode."
    assert "clearly more success" in verdict(many)
    assert "clearly less success" in verdict(compare(results("a", "f" * 12), results("b", "s" * 12)))


def test_gain_over_the_fixed_curve():
    curve = results("fixed:5", "s" * 16 + "f" * 4, queries=30) + results(
        "fixed:25", "s" * 8 + "f" * 12, queries=10
    )
    inside, outside = results("pav", "s" * 18 + "ff", queries=15), results("pace", "s" * 20, queries=5)
    [gain] = analyse(curve + inside + outside).tasks[0].gains
    assert gain.success_difference == pytest.approx(0.9 - 0.5)
    assert 0.15 < gain.success_interval[0] < 0.4 < gain.success_interval[1] < 0.65


def test_aborted_episodes_are_shown_and_count_against_success():
    analysis = analyse(results("pav", "ssaa"))
    assert analysis.tasks[0].summaries[0].success_rate == 0.5
    assert "2 aborted: made up" in as_text(analysis)


@settings(derandomize=True, max_examples=30, deadline=None)
@given(
    st.text("sfa", min_size=1, max_size=8), st.text("sfa", min_size=1, max_size=8), st.sampled_from([0, 50])
)
def test_a_comparison_mirrors_when_its_sides_swap(one, other, first_scene):
    first, second = results("a", one), results("b", other, first_scene=first_scene)
    forward, backward = compare(first, second), compare(second, first)
    low, high = forward.success_interval
    assert -1 - 1e-9 <= low <= forward.success_difference <= high <= 1 + 1e-9
    assert backward.success_interval == pytest.approx((-high, -low), abs=1e-4)
    assert np.isfinite(forward.queries_interval or 0).all()


def test_result_files_round_trip_and_old_ones_open(tmp_path):
    episodes = results("pav", "sf") + results("pav", "a", task="stack_cubes")
    write_json(tmp_path / "results.json", analyse(episodes), {"source": "a test"})
    assert read_results(tmp_path / "results.json") == episodes
    written = json.loads((tmp_path / "results.json").read_text())
    assert [(row["task"], row["episodes"]) for row in written["results"]] == [
        ("place_cube", 2),
        ("stack_cubes", 1),
    ]
    assert read_results(Path(__file__).parents[1] / "samples" / "results-v1.json") == episodes


@pytest.mark.parametrize(
    ("content", "message"), [('{"format_version": 3, "episodes": []}', "Update PAV"), ("{", "no result file")]
)
def test_other_files_are_refused(tmp_path, content, message):
    (tmp_path / "results.json").write_text(content)
    with pytest.raises(PavError, match=message):
        read_results(tmp_path / "results.json")
