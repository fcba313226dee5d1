"""A3 against cases worked out by hand."""

import numpy as np
import pytest

from pav_core.control.selectors.registry import make_selector
from pav_core.plugins.rivals.a3 import most_agreed
from pav_core.policies.base import PolicyInfo
from pav_core.records.errors import PavError
from pav_core.records.proposal import Proposal

POLICY = PolicyInfo("any", "any", frozenset({"samples", "pinned"}))


def drafts(width=2):
    """The middle one wins. It lies closest to the mean at step 3, then at 1, 4 and 2."""
    chunks = np.zeros((3, 5, width))
    chunks[0, :, 0], chunks[2, :, 0] = -1, 1
    chunks[1, :, 0] = [0, 0.1, 0.3, 0, 0.2]
    return chunks


def consulted(spec, error, chunks=None):
    """`error` takes the set of held positions, and gives by position how far the decoding is off."""
    chunks, asked = drafts() if chunks is None else chunks, []

    def ask(needs):
        asked.append(needs)
        if not needs.pins:
            return Proposal(chunks[0], samples=chunks[1:])
        errors = np.array([error(set(np.flatnonzero(held))) for held in needs.pins.held])
        return Proposal(chunks[0], pinned=needs.pins.actions + errors[..., None])

    selector = make_selector(spec, POLICY)
    proposal = selector.consult(ask)
    return selector.select(proposal, np.zeros(2)).horizon, proposal.actions, asked


def test_the_draft_is_central_most_often_and_ties_go_to_the_closer():
    paths = np.array([[0, 0, 9], [1, 1, 0], [-1, -1, 0.5], [5, 5, 1.0], [-4, -5, 2.0]])[..., None]
    best, agreement = most_agreed(paths)
    assert best == 2
    assert agreement[1] == pytest.approx(np.exp(-0.5 / 10.4))
    assert most_agreed(paths[:, :2])[0] == 0


def test_each_test_holds_what_comes_before_it_in_time_or_in_agreement():
    horizon, actions, (first, second) = consulted("a3:drafts=3", lambda held: np.zeros(5))
    assert horizon == 5
    np.testing.assert_array_equal(actions, drafts()[1])
    assert [sorted(np.flatnonzero(held)) for held in second.pins.held] == [
        *([0], [0, 1], [0, 1, 2], [0, 1, 2, 3]),
        *([0], [0, 3], [0, 1, 3], [0, 1, 3, 4]),
    ]
    assert first.extra_calls + second.extra_calls == 2 + 2 * 4


def test_a_failure_just_after_the_prefix_is_executed_as_it_was_decoded_again():
    horizon, actions, _ = consulted("a3:0.05", lambda held: 0.06 * (np.arange(5) == 2))
    assert horizon == 3
    assert actions[:3, 0] == pytest.approx([0, 0.1, 0.36])
    assert consulted("a3:0.07", lambda held: 0.06 * (np.arange(5) == 2))[0] == 5


def test_a_failure_ends_its_order_so_that_earlier_steps_go_unconfirmed():
    horizon, actions, _ = consulted("a3:0.05", lambda held: 0.06 * (np.arange(5) == 4))
    assert horizon == 2
    np.testing.assert_array_equal(actions, drafts()[1])


def test_liberos_actions_are_judged_by_the_authors_tolerances():
    assert consulted("a3:libero=true", lambda held: np.full(5, 0.039), drafts(7))[0] == 5
    assert consulted("a3:libero=true", lambda held: np.full(5, 0.041), drafts(7))[0] == 2
    with pytest.raises(PavError, match="Leave out libero"):
        consulted("a3:libero=true", lambda held: np.zeros(5))


def test_a_chunk_of_one_action_is_not_decoded_again():
    horizon, _, asked = consulted("a3", None, drafts()[:, :1])
    assert (horizon, len(asked)) == (1, 1)


def test_a_policy_that_cannot_pin_is_refused():
    with pytest.raises(PavError, match="needs pinned"):
        make_selector("a3", PolicyInfo("any", "any", frozenset({"samples"})))
