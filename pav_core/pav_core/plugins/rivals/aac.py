"""AAC (arXiv 2604.04161): stop where the entropy of sampled chunks rises fastest.

This is the form for joint targets that PACE's authors use: one Gaussian over the arm's joints, and movement
measured from the current state.
"""

import numpy as np
from pydantic import Field
from scipy.special import entr

from pav_core.control.selectors.rival import Rival
from pav_core.records.arrays import Floats
from pav_core.records.proposal import Choice, Needs, Proposal
from pav_core.records.settings import Settings

_COVARIANCE_FLOOR = 1e-6
_GRIPPER_MOVEMENT = 0.2
_SHORTEST = 2


class AacSettings(Settings):
    movement: float = Field(0.2, ge=0, description="rad: how far a prefix must move the joints")
    samples: int = Field(20, ge=2, le=64, description="chunks for each query, the executed one included")
    max_horizon: int | None = Field(None, ge=_SHORTEST, description="steps; the chunk's length by default")


class Aac(Rival[AacSettings]):
    reads_joint_targets = True
    settings_type = AacSettings
    grid = (
        "aac:0.15",
        "aac:0.2",
        "aac:0.3",
        "aac:0.4",
        "aac:0.6,max_horizon=25",
        "aac:0.8",
    )

    def __init__(self, settings: AacSettings) -> None:
        super().__init__(settings)
        self.needs = Needs(frozenset({"samples"}), settings.samples - 1)

    def select(self, proposal: Proposal, state: Floats) -> Choice:
        assert proposal.samples is not None
        chunks = np.concatenate([proposal.actions[None], proposal.samples])[:, : self.settings.max_horizon]
        length = chunks.shape[1]
        if length <= _SHORTEST:
            return Choice(length)
        prefix_entropy = np.cumsum(step_entropy(chunks)) / np.arange(1, length + 1)
        elbow = int(np.argmax(np.diff(prefix_entropy))) + 1
        return Choice(max(elbow, self._shortest_that_moves(chunks[0], state)))

    def _shortest_that_moves(self, chunk: Floats, state: Floats) -> int:
        closed = chunk[:, -1] >= 0.5
        toggled = np.logical_or.accumulate(closed != closed[0])
        movement = np.linalg.norm(chunk[:, :-1] - state[:-1], axis=1) + _GRIPPER_MOVEMENT * toggled
        far = np.flatnonzero(movement[_SHORTEST - 1 :] > self.settings.movement)
        return int(far[0]) + _SHORTEST if len(far) else len(chunk)


def step_entropy(chunks: Floats) -> Floats:
    """(N, H, D) -> (H,) nats: a Gaussian over the joints plus a Bernoulli over the gripper."""
    joints = chunks[..., :-1].astype(np.float64)
    centred = joints - joints.mean(axis=0)
    covariance = np.einsum("nhi,nhj->hij", centred, centred) / (len(chunks) - 1)
    floored = covariance + _COVARIANCE_FLOOR * np.eye(joints.shape[-1])
    closed = (chunks[..., -1] >= 0.5).mean(axis=0)
    return np.linalg.slogdet(2 * np.pi * np.e * floored)[1] / 2 + entr(closed) + entr(1 - closed)
