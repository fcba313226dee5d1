"""Each candidate's chance in the next draw."""

import numpy as np

from pav_core.control.learn.standing import Standing
from pav_core.records.arrays import Floats

# The baseline's share of the episodes.
_WHILE_SEARCHING, _WHILE_LEADING, _WHILE_PROVING, _WHEN_SETTLED = 0.12, 0.3, 0.47, 0.05
# The search's share of the others.
_BESIDE_A_FAVOURITE, _BESIDE_THE_ANSWER = 0.15, 0.03
_TRIAL_EPISODES, _NEWCOMERS_SHARE = 3, 0.3
"""Each operating point of a verifier gets a few episodes, whatever its neighbours suggest."""
_BOLDNESS = 0.8
"""Scales the posterior's uncertainty. Under 1, fewer episodes go to long shots."""
_PROVABLE_GAIN = 0.09
"""A smaller gain takes too many episodes to prove, and so is not worth running the baseline more for."""
_SEARCH_BEFORE_PROVING, _PROOF_EPISODES = 40, 150
_LEAST_MARGIN = -6.0
"""The log wealth that a candidate with no evidence would soon have from new stakes."""


def chances(standing: Standing) -> Floats:
    """(K,), summing to 1.

    The search is Thompson sampling: each open candidate runs as often as it is likely to be the best. While
    a large gain awaits its proof, its candidate and the baseline share most episodes.
    Where a saving could be shown, the cheaper challenger gets most of them.
    """
    leader, only = standing.leader, np.eye(len(standing.candidates))
    sampled = np.where(standing.open, standing.belief.success(_BOLDNESS), -1)
    search = np.bincount(sampled.argmax(axis=1), minlength=len(only)) / len(sampled)
    if is_proving(standing):
        share, others = _WHILE_PROVING, _mixed(search, _BESIDE_A_FAVOURITE, only[_contender(standing)])
    elif standing.is_settled:
        share = _WHILE_SEARCHING if _is_unproven(standing) else _WHEN_SETTLED
        others = _mixed(search, _BESIDE_THE_ANSWER, only[leader])
    elif standing.challenger is not None:
        share, others = _WHILE_SEARCHING, _mixed(search, _BESIDE_A_FAVOURITE, only[standing.challenger])
    else:
        share, others = _WHILE_SEARCHING if leader else _WHILE_LEADING, search
    is_verifier = [candidate.verifier is not None for candidate in standing.candidates]
    if (newcomers := standing.open & is_verifier & (standing.episodes < _TRIAL_EPISODES)).any():
        others = _mixed(newcomers / newcomers.sum(), _NEWCOMERS_SHARE, others)
    return _mixed(only[0], share, others)


def is_proving(standing: Standing) -> bool:
    """Whether the leader's gain is large enough to prove, and not proven yet."""
    return (
        len(standing.ledger) >= _SEARCH_BEFORE_PROVING and _is_far_ahead(standing) and _is_unproven(standing)
    )


def proof_variance(standing: Standing) -> float:
    """Of the estimate of the leader's gain from one further episode, at the shares that the two will get."""
    baseline_share = _WHILE_PROVING if _is_far_ahead(standing) else _WHILE_SEARCHING
    own_share = (1 - baseline_share) * (1 - _BESIDE_A_FAVOURITE) ** 2
    own, baseline = standing.expected[[standing.leader, 0]]
    return float(own * (1 - own) / own_share + baseline * (1 - baseline) / baseline_share)


def _is_far_ahead(standing: Standing) -> bool:
    return bool(standing.expected[standing.leader] - standing.expected[0] >= _PROVABLE_GAIN)


def _is_unproven(standing: Standing) -> bool:
    return standing.leader > 0 and not standing.contest(standing.leader).is_won


def _contender(standing: Standing) -> int:
    """The candidate whose gain is nearest to being proven, by its evidence so far and that to be expected."""
    gains, variances = standing.expected - standing.expected[0], standing.expected * (1 - standing.expected)
    growth = gains**2 / (4 * (variances + variances[0]))

    def prospect(index: int) -> float:
        margin = standing.contest(index).evidence.log_margin(0)
        return max(margin, _LEAST_MARGIN) + _PROOF_EPISODES * float(growth[index])

    hopeful = np.flatnonzero(standing.open & (gains >= _PROVABLE_GAIN) & (standing.episodes > 0)).tolist()
    return max((int(index) for index in hopeful if not standing.contest(index).is_won), key=prospect)


def _mixed(first: Floats, share: float, second: Floats) -> Floats:
    return share * first + (1 - share) * second
