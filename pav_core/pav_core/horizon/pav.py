"""PAV as a selector."""

from dataclasses import replace
from typing import Any

import numpy as np

from pav_core.horizon.base import Selector
from pav_core.policies.base import PolicyInfo
from pav_core.policies.contexts import prepare_source
from pav_core.records.arrays import Floats
from pav_core.records.episode import EpisodeInfo
from pav_core.records.errors import PavError
from pav_core.records.proposal import Choice, Needs, Proposal
from pav_core.verifier.checkpoint import AnyVerifier


class PavSelector(Selector):
    """Chooses by a trained verifier: a whole number of blocks, or the verifier's baseline."""

    needs = Needs(frozenset({"context"}))

    def __init__(
        self,
        verifier: AnyVerifier,
        policy: PolicyInfo,
        operating_point: float | None = None,
        *,
        device: str = "cpu",
    ) -> None:
        """`operating_point` replaces the one stored with the verifier."""
        verifier.check_policy(policy)
        self.operating_point = verifier.card.operating_point if operating_point is None else operating_point
        verifier.check_operating_point(self.operating_point)
        self.card = card = verifier.card
        self.stride = card.stride
        self.needs = replace(self.needs, context_source=card.context_source)
        prepare_source(card.context_source)
        self._recipe: Any = verifier.recipe
        self._scorer: Any = verifier.scorer(device)
        self._scorer.prepare(policy.chunk_length or card.chunk_length)
        self._task: int | None = None

    def start(self, info: EpisodeInfo) -> None:
        self._task = self._recipe.task_row(info.task)

    def select(self, proposal: Proposal, state: Floats) -> Choice:
        try:
            if proposal.context is None:
                raise ValueError("it has no context")
            outputs = self._scorer(proposal.context, proposal.actions, state, self._task)
            if isinstance(outputs, np.ndarray) and not np.isfinite(outputs).all():
                raise ValueError("its values are too large")
        except ValueError as error:
            raise PavError(
                f"The verifier cannot score the policy's reply: {error}",
                "Check that this is the policy that the verifier was trained for",
            ) from None
        choice = self._recipe.choose(outputs, self.stride, self.operating_point)
        return replace(choice, horizon=min(choice.horizon, len(proposal.actions)))
