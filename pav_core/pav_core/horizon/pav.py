"""PAV as a selector."""

from dataclasses import replace

import numpy as np

from pav_core.horizon.base import Selector
from pav_core.policies.base import PolicyInfo
from pav_core.records.arrays import Floats
from pav_core.records.errors import PavError
from pav_core.records.proposal import Choice, Needs, Proposal
from pav_core.verifier.checkpoint import TrainedVerifier
from pav_core.verifier.scorer import Scorer


class PavSelector(Selector):
    """Executes whole blocks only, so actions left over at the end of a chunk never run."""

    needs = Needs(frozenset({"context"}))

    def __init__(
        self,
        verifier: TrainedVerifier,
        policy: PolicyInfo,
        operating_point: float | None = None,
        *,
        device: str = "cpu",
    ) -> None:
        """`operating_point` replaces the one stored with the verifier."""
        verifier.check_policy(policy)
        self.operating_point = verifier.card.operating_point if operating_point is None else operating_point
        verifier.check_operating_point(self.operating_point)
        self.stride = verifier.card.stride
        self._recipe = verifier.recipe
        self._scorer = Scorer(verifier.network, device=device)
        self._scorer.prepare(policy.chunk_length or verifier.card.chunk_length)

    def select(self, proposal: Proposal, state: Floats) -> Choice:
        try:
            if proposal.context is None:
                raise ValueError("it has no context")
            outputs = self._scorer(proposal.context, proposal.actions, state)
            if not np.isfinite(outputs).all():
                raise ValueError("its values are too large")
        except ValueError as error:
            raise PavError(
                f"The verifier cannot score the policy's reply: {error}",
                "Check that this is the policy that the verifier was trained for",
            ) from None
        choice = self._recipe.choose(outputs, self.stride, self.operating_point)
        return replace(choice, horizon=min(choice.horizon, len(proposal.actions)))
