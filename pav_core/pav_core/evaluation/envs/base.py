"""The two kinds of simulator: one takes the policy's actions as they are, the other is an arm."""

from abc import ABC, abstractmethod
from typing import Protocol

from pav_core.arm.motion.spline import Trajectory
from pav_core.arm.robot.description import Robot
from pav_core.records.arrays import Floats, Image
from pav_core.records.episode import Outcome
from pav_core.records.errors import PavError
from pav_core.records.observation import Observation


class BrokenEnvironment(PavError):
    """A fault of the simulator. It says nothing of the policy, so it ends the run and not just an episode."""


class NativeEnvironment(ABC):
    """One task of a benchmark. Its state and actions are in the benchmark's own units."""

    robot_name: str
    action_size: int
    control_rate: float
    """Hz."""
    max_steps: int
    is_large = True
    """Whether it holds a renderer of its own, so that a suite's dozens of tasks cannot all stay open."""

    @abstractmethod
    def instruction(self, seed: int) -> str:
        """For the scene that `reset(seed)` gives."""

    @abstractmethod
    def reset(self, seed: int) -> None: ...

    @abstractmethod
    def state(self) -> Floats: ...

    @abstractmethod
    def render(self) -> dict[str, Image]:
        """RGB pictures by camera name."""

    @abstractmethod
    def act(self, action: Floats) -> None:
        """Advance by one action, (action_size,)."""

    @abstractmethod
    def succeeded(self) -> bool: ...

    @abstractmethod
    def close(self) -> None: ...

    def observe(self, instruction: str) -> Observation:
        return Observation(self.render(), self.state(), instruction)

    def verdict(self) -> tuple[Outcome, str] | None:
        return ("success", "the benchmark's goal is met") if self.succeeded() else None


class Environment(Protocol):
    robot: Robot

    def reset(self, seed: int) -> None: ...

    def state(self) -> Floats:
        """Joints in rad, and the gripper from 0 (open) to 1 (closed)."""

    def render(self) -> dict[str, Image]: ...

    def follow(self, trajectory: Trajectory, gripper: float) -> None:
        """Advance by one tick, from the trajectory's first knot to its second."""

    def verdict(self) -> tuple[Outcome, str] | None:
        """The outcome and its reason, once the physical state settles it."""
