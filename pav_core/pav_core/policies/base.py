"""What PAV asks of a policy."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from pav_core.records.arrays import Floats
from pav_core.records.framing import OPENPI_FRAMING, Framing
from pav_core.records.observation import CAMERAS, Observation
from pav_core.records.proposal import NO_NEEDS, Needs, Proposal, Signal


@dataclass(frozen=True)
class PolicyInfo:
    name: str
    fingerprint: str
    """Identifies the weights; empty when the policy does not say."""
    signals: frozenset[Signal] = frozenset()
    context_dim: int = 0
    """0 without a context."""
    chunk_length: int = 0
    """0 when the policy does not say."""
    action_space: str = "joint_positions (rad)"
    """What the policy itself emits, before conversion to absolute joint positions."""
    cameras: tuple[str, ...] = CAMERAS
    """Those that the policy looks at."""
    framing: Framing = OPENPI_FRAMING
    """How their pictures are brought to its size."""
    history: int = 0
    """Control steps before a query whose observations it also wants, in `Observation.earlier`."""
    state_dim: int = 0
    """0 when the policy does not say."""
    action_rate: float = 0.0
    """Hz at which its actions are meant to follow each other; 0 when the policy does not say."""

    @property
    def is_native(self) -> bool:
        """Whether its actions are a benchmark's own, and not the Franka's joint targets."""
        return self.action_space.startswith("native")


class Policy(ABC):
    info: PolicyInfo

    @abstractmethod
    def propose(
        self, observation: Observation, *, seed: int | None = None, needs: Needs = NO_NEEDS
    ) -> Proposal:
        """One query. `seed` fixes the sampling noise, where the policy allows that."""

    @abstractmethod
    def encode(self, observation: Observation) -> Floats:
        """The context alone, (C,), as `propose` would give it."""

    def environment_defaults(self, task: str) -> Mapping[str, Any]:
        """Arguments of `gymnasium.make` that the policy needs on this task, unless the user gives others."""
        return {}

    def check_link(self) -> None:  # noqa: B027 (a policy in this process has no link)
        """From any thread, without waiting: raise PavError if the policy's server has hung up."""

    def abandon(self) -> None:  # noqa: B027 (a policy in this process cannot be interrupted)
        """From any thread: make a pending query raise PavError at once. Later queries work as usual."""

    def close(self) -> None:  # noqa: B027 (most policies hold nothing)
        """From any thread: abandon a pending query, and release what the policy holds."""


class OtherContext(Policy):
    """A policy's actions, with whatever `encode` gives as the context."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        # The width depends on that of the robot's state.
        self.info = replace(policy.info, signals=policy.info.signals | {"context"}, context_dim=0)

    def propose(
        self, observation: Observation, *, seed: int | None = None, needs: Needs = NO_NEEDS
    ) -> Proposal:
        own_needs = replace(needs, signals=needs.signals - {"context"}, context_source="")
        proposal = self._policy.propose(observation, seed=seed, needs=own_needs)
        return replace(proposal, context=self.encode(observation) if "context" in needs.signals else None)

    def environment_defaults(self, task: str) -> Mapping[str, Any]:
        return self._policy.environment_defaults(task)

    def check_link(self) -> None:
        self._policy.check_link()

    def abandon(self) -> None:
        self._policy.abandon()

    def close(self) -> None:
        self._policy.close()
