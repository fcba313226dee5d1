"""One episode in memory, and the rule for how it counts in training and in comparisons."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from pav_core.records.arrays import Floats, Image
from pav_core.records.proposal import Choice

CONTROL_RATE = 15.0
"""Hz."""

STRIDE = 5
"""Control steps in a block."""

Outcome = Literal["success", "failure", "unlabelled", "aborted"]
Result = Literal["success", "failure"]
"""What an episode counts as."""
LABELLED: tuple[Outcome, ...] = ("success", "failure")
HINDSIGHT = "hindsight"
"""The selector of an imported episode, whose chunks are what was commanded next and not what was proposed."""
DRY_RUN = "dry run: "
"""Starts the reason of an episode whose steps never reached the arm."""
DISCARDED = "discarded"
"""The reason of an aborted episode that the user wants left out."""


def counts_as(outcome: str, reason: str, queries: int) -> Result | None:
    """How an episode counts in training and in every comparison; None if it does not.

    An episode that ran and was then aborted is a failure, whatever stopped it. Aborts can follow the horizon,
    as when a stale plan collides, and leaving them out would make that horizon look better than it is.
    """
    if why_not_counted(outcome, reason, queries):
        return None
    return "success" if outcome == "success" else "failure"


def why_not_counted(outcome: str, reason: str, queries: int) -> str:
    """In a few words; empty for an episode that counts."""
    if reason.startswith(DRY_RUN):
        return "a dry run"
    if outcome == "aborted" and reason == DISCARDED:
        return "discarded"
    if outcome == "aborted":
        return "" if queries else "aborted before its first query"
    return "" if outcome in LABELLED else "unlabelled"


@dataclass(frozen=True)
class Assignment:
    """The draw by which `learn` chose an episode's candidate, before the episode began."""

    candidate: str
    """The one that ran, written as a selector."""
    chances: Mapping[str, float]
    """Each candidate's probability in that draw. They sum to 1."""


@dataclass(frozen=True)
class EpisodeInfo:
    episode_id: str
    task: str
    instruction: str
    selector: str
    max_steps: int
    seed: int
    """Fixes the policy's noise and the selector's draws."""
    initial_state_id: str
    """Equal for episodes that start from the same scene. In simulation, the scene's seed in decimal."""
    policy_fingerprint: str
    action_space: str = "joint_positions (rad)"
    robot: str = "panda"
    control_rate: float = CONTROL_RATE
    stride: int = STRIDE
    speed_scale: float | None = None
    """The share of the policy's speed at which an arm moved. Here and below, None when it is not known."""
    prefetch: float | None = None
    """s by which queries were made early; 0 for none."""
    latency: float | None = None
    """s that each query was made to take, in simulation."""
    baseline: int = 0
    """The fixed horizon that the user runs without PAV; 0 for none."""
    context_source: str = ""
    """What built the contexts; empty for the policy itself."""
    joining: str = ""
    """With prefetch, its other settings where they are not the defaults."""
    assignment: Assignment | None = None
    """None unless the selector is `learn`."""
    robot_description: str = field(default="", repr=False)
    """The arm's joints, limits and kinematics, as `arm.robot.recorded` writes them; empty when unknown."""


@dataclass(frozen=True)
class Decision:
    """One query, made after `step` executed actions."""

    step: int
    state: Floats
    """(S,), as the policy saw it."""
    actions: Floats
    """(H, A): the whole proposed chunk."""
    choice: Choice
    context: Floats | None = None
    extra_calls: int = 0
    """Further chunks that the selector drew from the policy."""
    policy_seconds: float = 0.0
    selector_seconds: float = 0.0


@dataclass(frozen=True)
class ExecutedStep:
    step: int
    """Counts from 0."""
    target: Floats
    """(A,): the action. For an arm, the joint target after the safety limits, and the gripper command."""
    measured: Floats
    """(S,): the state when the target went out."""
    waited_ticks: int = 0
    """Ticks that the arm held for a chunk before this step."""
    slowed_ticks: int = field(default=0, compare=False)
    """Further ticks that this step took while the arm moved. Bags show it only in their stamps."""


@dataclass(frozen=True)
class Boundary:
    """The scene after `step` executed actions: at each query, after each whole block, and at the end."""

    step: int
    state: Floats
    images: Mapping[str, Image] | None = None
    context: Floats | None = None


@dataclass(frozen=True)
class Check:
    """The scene after `step` executed actions, in mid-chunk, against what the verifier predicted."""

    step: int
    surprise: float
    threshold: float
    """The surprise past which the prefix is cut."""
    cut: bool = False
    skipped: bool = False
    """The observation was late or missing, and `surprise` means nothing."""


@dataclass
class EpisodeRecord:
    info: EpisodeInfo
    decisions: list[Decision] = field(default_factory=list)
    steps: list[ExecutedStep] = field(default_factory=list)
    boundaries: dict[int, Boundary] = field(default_factory=dict)
    """By step."""
    outcome: Outcome = "unlabelled"
    reason: str = ""
    checks: list[Check] = field(default_factory=list)
    damage: str = ""
    """What its bag has lost of it, or holds that cannot be right; empty if nothing."""
    is_being_written: bool = False
    """Whether a live process was still recording it when its bag was read."""

    @property
    def counts_as(self) -> Result | None:
        """As the function `counts_as`. An episode that is damaged or still being written does not count."""
        return None if self.why_not_counted else counts_as(self.outcome, self.reason, len(self.decisions))

    @property
    def may_count(self) -> bool:
        """Whether it counts, or lacks only a label to."""
        return self.why_not_counted in ("", "unlabelled")

    @property
    def why_not_counted(self) -> str:
        if self.is_being_written:
            return "still being written"
        return "damaged" if self.damage else why_not_counted(self.outcome, self.reason, len(self.decisions))

    @property
    def is_dry_run(self) -> bool:
        return self.reason.startswith(DRY_RUN)


def add_hindsight(record: EpisodeRecord, chunk_length: int) -> None:
    """Give an episode of steps alone its decisions: each chunk is what was executed next."""
    targets = np.array([step.target for step in record.steps])
    for step in range(0, len(targets), chunk_length):
        executed = targets[step : step + chunk_length]
        chunk = np.pad(executed, [(0, chunk_length - len(executed)), (0, 0)], mode="edge")
        record.decisions.append(Decision(step, record.steps[step].measured, chunk, Choice(len(executed))))
