"""Each rival against cases worked out by hand from its published rule."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import bernoulli, multivariate_normal

from pav_core.control.selectors import registry
from pav_core.control.selectors.registry import candidates, make_selector
from pav_core.plugins.rivals.aac import step_entropy
from pav_core.policies.base import PolicyInfo
from pav_core.records.proposal import Proposal

POLICY = PolicyInfo("any", "any", frozenset({"context", "attention", "estimates", "samples", "pinned"}))
RIVALS = [name for name in registry.RIVALS if name != "corrector"]  # That needs a model: see its own tests.
STILL = np.zeros((50, 8))


def horizons(spec, *proposals, seed=0, **options):
    selector = make_selector(spec, POLICY, **options)
    selector.reset(np.random.default_rng(seed))
    return [selector.select(proposal, np.zeros(8)).horizon for proposal in proposals]


def moving_at(speeds):
    """Joints 1 and 2 together move at these speeds, in rad/s at 15 Hz. The gripper must not count."""
    path = np.concatenate([[0], np.cumsum(speeds)]) / 15
    chunk = np.zeros((len(path), 8))
    chunk[:, 0], chunk[:, 1], chunk[:, 7] = 0.6 * path, -0.8 * path, path > path[len(path) // 4]
    return Proposal(chunk)


class TestPace:
    # A cubic passes the smoothing unchanged. v_j = 1 + (x^3 - 300 x) / 4000 with x = j - 20 has
    # v_1 = 0.71025, its peak 1.5 at j = 10 and its valley 0.5 at j = 30: a contrast of 1.5 - 0.71025.
    X = np.arange(1, 50) - 20
    CUBIC = moving_at(1 + (X**3 - 300 * X) / 4000)

    @pytest.mark.parametrize(
        ("spec", "expected"), [("pace:0.789", 30), ("pace:0.790", 50), ("pace:0.1,max_horizon=20", 20)]
    )
    def test_cuts_at_a_valley_of_enough_contrast(self, spec, expected):
        assert horizons(spec, self.CUBIC) == [expected]

    def test_passes_a_shallow_valley_for_a_deep_one(self):
        j = np.arange(1, 50)
        speeds = np.interp(j, [1, 8, 16, 24, 36, 48], [0.1, 1, 0.8, 1, 0.1, 1])
        assert horizons("pace:0.1", moving_at(speeds)) == [16]
        assert horizons("pace:0.5", moving_at(speeds)) == [36]

    def test_a_chunk_that_only_slows_at_first_has_no_contrast(self):
        assert horizons("pace:0.01", moving_at(0.1 + (np.arange(1, 50) - 20) ** 2 / 400)) == [50]


class TestDvac:
    @staticmethod
    def with_variances(variances):
        """Of the last five estimates, in two dimensions that each carry half. The first is wild."""
        pattern = np.array([99, -2, -1, 0, 1, 2]) / np.sqrt(2)  # The last five have variance 1.
        estimates = np.zeros((6, len(variances), 8))
        estimates[..., 0] = estimates[..., 7] = pattern[:, None] * np.sqrt(np.array(variances) / 2)
        return Proposal(np.zeros((len(variances), 8)), estimates=estimates)

    def test_stops_before_the_first_variance_above_earlier_queries(self):
        earlier = self.with_variances([1, 3, 1, 3, 1, 3])  # Mean 2, deviation 1: the threshold is 4.
        assert horizons("dvac:2,min_horizon=1", earlier, self.with_variances([1, 2, 3.9, 4.1, 0, 50])) == [
            6,
            3,
        ]
        assert horizons("dvac:2,min_horizon=1", earlier, self.with_variances([9, 0, 0, 0, 0, 0]))[1] == 1
        assert horizons("dvac:2,min_horizon=2", earlier, self.with_variances([9, 0, 0, 0, 0, 0]))[1] == 2

    def test_remembers_five_queries_and_none_of_another_episode(self):
        wild, calm = self.with_variances([100] * 4), self.with_variances([1, 1.2, 1, 1.2])
        probe = self.with_variances([1, 1, 5, 1])
        assert horizons("dvac:2,min_horizon=1", wild, *[calm] * 4, probe)[-1] == 4
        assert horizons("dvac:2,min_horizon=1", wild, *[calm] * 5, probe)[-1] == 2
        selector = make_selector("dvac:1,min_horizon=1", POLICY)
        for proposal in (wild, probe):
            selector.reset(np.random.default_rng(0))
            choice = selector.select(proposal, np.zeros(8))
        assert choice.horizon == 2  # By its own variances: 2 + 1.73 < 5.

    def test_runs_to_its_limit_without_a_crossing(self):
        assert horizons("dvac:2,max_horizon=40", self.with_variances([1, 2] * 25)) == [40]


class TestAac:
    @staticmethod
    def spreading_after(steps, speed):
        noise = np.random.default_rng(0).normal(size=(19, 1, 7))
        chunks = np.zeros((20, 50, 8))
        chunks[:, :, 0] = speed * np.arange(1, 51)
        chunks[1:, :, :7] += noise * np.where(np.arange(50) < steps, 0.01, 0.1)[:, None]
        return Proposal(chunks[0], samples=chunks[1:])

    def test_entropy_is_gaussian_plus_bernoulli(self):
        chunks = np.random.default_rng(1).random((20, 3, 8))
        expected = [
            multivariate_normal(cov=np.cov(step[:, :7].T) + 1e-6 * np.eye(7)).entropy()
            + bernoulli((step[:, 7] >= 0.5).mean()).entropy()
            for step in chunks.swapaxes(0, 1)
        ]
        assert step_entropy(chunks) == pytest.approx(expected)

    def test_stops_where_the_entropy_jumps(self):
        assert horizons("aac:0.1", self.spreading_after(12, speed=0.03)) == [12]

    def test_goes_on_until_the_arm_has_moved_enough(self):
        assert horizons("aac:0.5", self.spreading_after(12, speed=0.03)) == [
            17
        ]  # 16 * 0.03 < 0.5 < 17 * 0.03
        assert horizons("aac:0.5", self.spreading_after(12, speed=0)) == [50]

    def test_a_gripper_change_counts_as_movement(self):
        proposal = self.spreading_after(4, speed=0.03)
        proposal.actions[8:, 7] = proposal.samples[:, 8:, 7] = 1
        assert horizons("aac:0.51", proposal) == [11]  # 10 * 0.03 + 0.2 < 0.51

    def test_asks_for_nineteen_more_chunks(self):
        assert make_selector("aac", POLICY).needs.samples == 19


class TestAutoHorizon:
    @staticmethod
    def pointing_at(keys):
        """Row i attends to `keys[i]` alone, and is not normalised."""
        return Proposal(np.zeros((len(keys), 8)), attention=3 * np.eye(len(keys))[keys])

    @pytest.mark.parametrize(
        ("keys", "expected"),
        [
            ([0, 1, 2, 3], 4),  # N_f = 1, N_b = 4, and the pointers meet.
            ([0, 0, 0, 0], 1),  # N_f = 1, N_b = 1.
            ([1, 2, 2, 2, 2, 2, 2, 2], 3),  # N_f = 3, N_b = 3: together short of 8.
            ([1, 2, 3, 3, 3, 3, 3, 3], 8),  # N_f = 4, N_b = 4.
            ([2, 1, 0, 5, 5, 3, 3, 3, 3, 3], 3),  # The pointer never falls, so it stops at 2; N_b = 4.
        ],
    )
    def test_pointers(self, keys, expected):
        assert horizons("autohorizon:0.3,quantile=0.9", self.pointing_at(keys)) == [expected]

    def test_ignores_a_stop_on_the_row_of_highest_entropy(self):
        proposal = self.pointing_at([1, 1, 2, 3, 3, 3, 3, 3, 3, 3])
        assert horizons("autohorizon:0.3,quantile=0.9", proposal) == [2]
        proposal.attention[1] = np.eye(10)[[0, 2]].sum(axis=0)  # The same pointer, with entropy.
        assert horizons("autohorizon:0.3,quantile=0.9", proposal) == [4]

    def test_the_forward_pointer_alone(self):
        assert horizons("autohorizon:0.3,backward=false", self.pointing_at([1, 2, 3, 3, 3, 3, 3, 3])) == [4]

    def test_a_longer_run_passes_a_single_stop(self):
        assert horizons("autohorizon:0.3,run=2", self.pointing_at([1, 1, 2, 3, 3, 3, 3, 3, 3, 3])) == [4]


def test_gripper_rule_stops_short_of_each_event():
    def closing_at(step):
        return Proposal(np.column_stack([STILL[:, :7], np.arange(50) >= step]))

    spec = "gripper:lead=4,min_horizon=3,max_horizon=30"
    chunks = closing_at(99), closing_at(20), closing_at(4), closing_at(1), closing_at(0), closing_at(99)
    assert horizons(spec, *chunks) == [30, 16, 3, 3, 30, 3]


def test_random_draws_whole_blocks_evenly():
    drawn = horizons("random", *[Proposal(STILL)] * 2000)
    values, counts = np.unique(drawn, return_counts=True)
    assert list(values) == list(range(5, 51, 5))
    assert 150 < counts.min() <= counts.max() < 250
    assert set(horizons("random:stride=4", *[Proposal(STILL[:32])] * 200)) == set(range(4, 33, 4))


def test_shuffled_keeps_the_horizons_and_loses_their_order():
    own = [5] * 10 + [20] * 6 + [50] * 4
    first, second = (
        horizons("shuffled", *[Proposal(STILL)] * 20, horizons=own, seed=seed) for seed in (0, 1)
    )
    assert sorted(first) == sorted(second) == own
    assert own != first != second


@pytest.mark.parametrize("name", RIVALS)
def test_every_rival_has_six_settings_to_tune_over(name):
    specs = candidates(name, POLICY)
    assert len({make_selector(spec, POLICY).settings for spec in specs}) == 6


@settings(derandomize=True, max_examples=40, deadline=None)
@given(length=st.integers(1, 60), width=st.sampled_from([7, 8, 14]), scale=st.sampled_from([0, 1e-3, 1]))
def test_every_horizon_lies_within_the_chunk(length, width, scale):
    rng = np.random.default_rng(length)
    chunks = scale * rng.normal(size=(25, length, width))
    proposal = Proposal(chunks[0], None, rng.dirichlet(np.ones(length), length), chunks[1:6], chunks[6:])
    policy = replace(POLICY, chunk_length=length)
    for spec in (spec for name in RIVALS for spec in candidates(name, policy)):
        selector = make_selector(spec, policy)
        selector.reset(rng)
        assert 1 <= selector.select(proposal, np.zeros(width)).horizon <= length, spec
