"""A3 (arXiv 2605.11567): execute the actions that the policy decodes again when the others are held."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from pav_core.control.selectors.rival import Rival
from pav_core.records.arrays import Floats, Indices
from pav_core.records.errors import PavError
from pav_core.records.proposal import Choice, Needs, Pins, Proposal
from pav_core.records.settings import Settings

_LIBERO_TOLERANCES = np.array([0.33, 0.37, 0.45, 0.04, 0.06, 0.07])
_VARIANCE_FLOOR = 1e-8


class A3Settings(Settings):
    tolerance: float = Field(0.03, gt=0, description="rad by which a joint may differ when decoded again")
    drafts: int = Field(8, ge=2, le=64, description="chunks from which the most agreed one is taken")
    max_horizon: int = Field(25, ge=2, le=50, description="steps; each but the first costs two decodings")
    libero: bool = Field(
        False, description="actions are LIBERO's pose changes, judged by the authors' six tolerances"
    )


class A3(Rival[A3Settings]):
    """It needs a policy that can decode with some actions pinned. The gripper is not compared."""

    settings_type = A3Settings
    grid = ("a3:0.016", "a3:0.03,max_horizon=10", "a3:0.024", "a3:0.03,max_horizon=15", "a3:0.03", "a3:0.06")

    def __init__(self, settings: A3Settings) -> None:
        super().__init__(settings)
        self.needs = Needs(frozenset({"samples", "pinned"}), settings.drafts - 1)
        self._horizon = 1

    def consult(self, ask: Callable[[Needs], Proposal]) -> Proposal:
        proposal = ask(replace(self.needs, signals=frozenset({"samples"})))
        assert proposal.samples is not None
        drafts = np.concatenate([proposal.actions[None], proposal.samples])
        length = min(drafts.shape[1], self.settings.max_horizon)
        poses = self._poses(drafts[:, :length])
        best, agreement = most_agreed(poses.cumsum(axis=1) if self.settings.libero else poses)
        draft, self._horizon = drafts[best], 1
        if length > 1:
            orders = np.stack([np.arange(1, length), 1 + np.argsort(-agreement[1:], kind="stable")])
            decoded = ask(Needs(frozenset({"pinned"}), pins=Pins(draft, _held(orders, len(draft))))).pinned
            assert decoded is not None
            self._verify(draft, orders, decoded[np.arange(orders.size), orders.ravel()])
        return replace(proposal, actions=draft)

    def select(self, proposal: Proposal, state: Floats) -> Choice:
        return Choice(min(self._horizon, len(proposal.actions)))

    def _verify(self, draft: Floats, orders: Indices, decoded: Floats) -> None:
        """Set the horizon. A failure just after the accepted prefix joins it, as it was decoded again."""
        decoded = decoded.reshape(*orders.shape, -1)
        tolerance = _LIBERO_TOLERANCES if self.settings.libero else self.settings.tolerance
        passes = (np.abs(self._poses(decoded - draft[orders])) < tolerance).all(axis=-1)
        accepted = np.logical_and.accumulate(passes, axis=1)
        self._horizon = int(orders[~accepted].min(initial=orders.shape[1] + 1))
        for order, count, actions in zip(orders, accepted.sum(axis=1), decoded, strict=True):
            if count < len(order) and order[count] == self._horizon:
                draft[self._horizon] = actions[count]
                self._horizon += 1
                break

    def _poses(self, actions: Floats) -> Floats:
        if self.settings.libero and actions.shape[-1] != len(_LIBERO_TOLERANCES) + 1:
            raise PavError(
                f"The policy's actions are {actions.shape[-1]} wide, and LIBERO's 7", "Leave out libero=true"
            )
        return actions[..., : max(1, actions.shape[-1] - 1)]


def most_agreed(paths: Floats) -> tuple[int, Floats]:
    """Of `paths`, (N, H, D), the one that is most often near the others, and its agreement by step, (H,)."""
    distances = np.square(paths - paths.mean(axis=0)) / (paths.var(axis=0) + _VARIANCE_FLOOR)
    agreement = np.exp(-distances.sum(axis=-1) / 2)
    central = agreement >= np.median(agreement, axis=0)
    best = int(np.lexsort((-(agreement * central).sum(axis=1), -central.sum(axis=1)))[0])
    return best, agreement[best]


def _held(orders: Indices, length: int) -> NDArray[np.bool_]:
    """(orders.size, length): each test holds action 0, and those before it in its order."""
    tests = orders.shape[1]
    held = np.zeros((len(orders), tests, length), dtype=bool)
    held[..., 0] = True
    for rows, order in zip(held, orders, strict=True):
        rows[:, order] = np.tri(tests, k=-1, dtype=bool)
    return held.reshape(-1, length)
