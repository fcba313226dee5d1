"""The episode loop on a benchmark, whose simulator takes the policy's actions as they are."""

from abc import ABC, abstractmethod
from typing import Protocol

from pav_core.motion.spline import Trajectory
from pav_core.records.arrays import Floats, Image
from pav_core.records.episode import Outcome
from pav_core.robot.description import Robot


class NativeEnvironment(ABC):
    """One task of a benchmark. Its state and actions are in the benchmark's own units."""

    robot_name: str
    action_size: int
    control_rate: float
    """Hz."""
    max_steps: int

    @abstractmethod
    def instruction(self, seed: int) -> str:
        """For the scene that `reset(seed)` gives."""

    @abstractmethod
    def reset(self, seed: int) -> None: ...

    @abstractmethod
    def state(self) -> Floats: ...

    @abstractmethod
    def render(self) -> dict[str, Image]:
        """Under PAV's camera names; RGB (224, 224, 3)."""

    @abstractmethod
    def act(self, action: Floats) -> None:
        """Advance by one action, (action_size,)."""

    @abstractmethod
    def succeeded(self) -> bool: ...

    @abstractmethod
    def close(self) -> None: ...

    def verdict(self) -> tuple[Outcome, str] | None:
        return ("success", "the benchmark's goal is met") if self.succeeded() else None


class Environment(Protocol):
    robot: Robot

    def reset(self, seed: int) -> None: ...

    def state(self) -> Floats:
        """(8,): joints in rad, and the gripper from 0 (open) to 1 (closed)."""

    def render(self) -> dict[str, Image]: ...

    def follow(self, trajectory: Trajectory, gripper: float) -> None:
        """Advance by one tick, from the trajectory's first knot to its second."""

    def verdict(self) -> tuple[Outcome, str] | None:
        """The outcome and its reason, once the physical state settles it."""
