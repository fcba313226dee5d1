import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pav_core import prefix_scores, select_horizon
from pav_core.verifier.paper.rule import spanning_betas

validities = st.lists(st.floats(0, 1), min_size=1, max_size=12)


@pytest.mark.parametrize(
    ("eta", "expected"),
    [
        (0, [0.9, 0.72, 0.36, 0.36]),
        (0.5, [0.9, 0.72 ** (1 / math.sqrt(2)), 0.36 ** (1 / math.sqrt(3)), 0.6]),
        (1, [0.9, math.sqrt(0.72), 0.36 ** (1 / 3), math.sqrt(0.6)]),
    ],
)
def test_scores_by_hand(eta, expected):
    assert prefix_scores([0.9, 0.8, 0.5, 1.0], eta=eta) == pytest.approx(expected)


def test_validities_are_clipped():
    assert prefix_scores([[0.0], [1.5]])[:, 0] == pytest.approx([1e-12, 1], rel=1e-9, abs=0)


@pytest.mark.parametrize(("beta", "horizon"), [(0.88, 30), (0.89, 25), (0.90, 20), (0.91, 15), (0.92, 10)])
def test_constant_validity_is_a_fixed_horizon(beta, horizon):
    assert select_horizon([0.95] * 10, beta=beta) == horizon


def test_a_later_recovery_does_not_override_a_violation():
    q = [1, 0.85, 1, 1]
    assert list(prefix_scores(q) >= 0.9) == [True, False, True, True]
    assert select_horizon(q) == 5


def test_one_block_runs_when_none_passes():
    assert select_horizon([0.1, 1, 1], stride=4) == 4


def test_a_score_equal_to_beta_passes():
    assert select_horizon([1, 1, 0.99], beta=1) == 10


@settings(derandomize=True, deadline=None, max_examples=50)
@given(validities, st.floats(0, 1), st.floats(0, 1))
def test_a_higher_threshold_never_lengthens_the_horizon(q, one, other):
    low, high = sorted([one, other])
    assert 5 <= select_horizon(q, beta=high) <= select_horizon(q, beta=low) <= 5 * len(q)


@pytest.mark.parametrize(
    ("q", "options", "cause"),
    [
        ([], {}, "at least one block"),
        ([np.nan], {}, "not finite"),
        ([[0.9]], {}, "one chunk"),
        ([0.9], {"beta": 90}, "beta"),
        ([0.9], {"eta": 2}, "eta"),
        ([0.9], {"stride": 0}, "stride"),
    ],
)
def test_bad_input_is_refused(q, options, cause):
    with pytest.raises(ValueError, match=cause):
        select_horizon(q, **options)


@pytest.mark.parametrize(("low", "high"), [(0.3, 0.7), (0.9, 1.0), (0.9990, 0.9999)])
@pytest.mark.parametrize("eta", [0, 0.5, 1])
def test_the_betas_span_the_horizons_wherever_the_scores_lie(low, high, eta):
    outputs = np.random.default_rng(0).uniform(low, high, (100, 10))
    betas = spanning_betas(outputs, eta=eta, count=6)
    means = [np.mean([select_horizon(q, beta=beta, eta=eta) for q in outputs]) for beta in betas]
    assert means == pytest.approx(np.geomspace(5, 50, 6), rel=0.05)


def test_chunks_of_one_block_have_no_betas_to_try():
    assert spanning_betas([[0.9], [0.5]]) == spanning_betas([]) == []
