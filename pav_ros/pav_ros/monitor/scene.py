"""The running episode, as far as it is drawn. Only finite values get in, and nothing in it grows."""

from collections import deque

import numpy as np

from pav_core.arm.robot.description import Robot
from pav_core.records.arrays import Floats
from pav_core.records.episode import STRIDE, Check, Decision, EpisodeInfo, ExecutedStep, Outcome
from pav_core.records.limits import MAX_CHUNK_LENGTH

TRAIL_STEPS = 450
HISTORY_QUERIES = 40


class Scene:
    def __init__(self, robot: Robot) -> None:
        self.robot = robot
        self.state: Floats | None = None
        """(J + 1,): the arm's newest pose."""
        self._clear("")

    def _clear(self, episode_id: str) -> None:
        self._episode_id = episode_id
        self.hidden = False
        """Whether the episode is part of a blind comparison. It stays so when that pauses."""
        self.info: EpisodeInfo | None = None
        self.outcome: Outcome | None = None
        self.steps = 0
        self.decision: Decision | None = None
        self.trail: deque[Floats] = deque(maxlen=TRAIL_STEPS)
        """(3,) m each: where the fingertips were."""
        self.horizons: deque[int] = deque(maxlen=HISTORY_QUERIES)
        self.surprises: deque[Floats] = deque(maxlen=HISTORY_QUERIES)
        """(3,) m each: where the fingertips were when a prefix was cut short."""
        self.value: float | None = None
        self.alarm = False
        self._reason = -1, ""
        """The newest, with its decision's step. It may come before or after that decision."""

    def _follow(self, episode_id: str) -> None:
        """Topics overtake one another, so any message may be the first of an episode."""
        if episode_id != self._episode_id:
            self._clear(episode_id)

    @property
    def stride(self) -> int:
        return max(1, self.info.stride) if self.info else STRIDE

    @property
    def reason(self) -> str:
        """Why the shown decision has its horizon."""
        step, text = self._reason
        return text if self.decision and self.decision.step == step else ""

    @property
    def looks(self) -> tuple[object, ...]:
        """Equal for scenes that a viewer could not tell apart."""
        pose = () if self.state is None else self.state.round(2).tolist()
        choice = self.decision and self.decision.step, len(self.surprises), self.value, self.alarm
        return self.info, self.outcome, self.steps, self.hidden, self.reason, *choice, *pose

    def hide(self) -> None:
        """For the rest of the episode. Decisions give the selector away, so a blind scene keeps none."""
        self.hidden = True
        self.decision = None
        self.horizons.clear()
        self.value, self.alarm = None, False

    def start(self, info: EpisodeInfo) -> None:
        if self.outcome:  # Also when the same bag plays again.
            self._clear(info.episode_id)
        self._follow(info.episode_id)
        self.info = info

    def decide(self, episode_id: str, decision: Decision) -> None:
        self._follow(episode_id)
        self.decision = decision if _drawable(decision, self.robot) and not self.hidden else None
        if self.decision:
            self.horizons.append(decision.choice.horizon)

    def explain(self, episode_id: str, step: int, text: str) -> None:
        self._follow(episode_id)
        self._reason = step, text

    def assess(self, episode_id: str, value: float, alarm: bool) -> None:
        """`value` is the verifier's chance of success, or NaN."""
        self._follow(episode_id)
        if not self.hidden:
            self.value, self.alarm = value if np.isfinite(value) else None, alarm

    def check(self, episode_id: str, check: Check) -> None:
        self._follow(episode_id)
        if check.cut and self.state is not None:
            self.surprises.append(self.robot.chain.position(self.state[:-1]))

    def advance(self, episode_id: str, step: ExecutedStep) -> None:
        self._follow(episode_id)
        self.steps = step.step + 1
        if self.pose(step.measured):
            self.trail.append(self.robot.chain.position(step.measured[:-1]))

    def end(self, episode_id: str, outcome: Outcome) -> None:
        if episode_id == self._episode_id:
            self.outcome = outcome

    def pose(self, state: Floats) -> bool:
        """Take `state` if it is J + 1 finite values, and say whether it was."""
        valid = state.shape == (self.robot.joints + 1,) and bool(np.isfinite(state).all())
        if valid:
            self.state = state
        return valid


def _drawable(decision: Decision, robot: Robot) -> bool:
    actions, choice = decision.actions, decision.choice
    return (
        actions.shape[1:] == (robot.joints + 1,)
        and 1 <= choice.horizon <= len(actions) <= MAX_CHUNK_LENGTH
        and len(choice.scores) <= len(actions)
        and bool(np.isfinite(actions).all() and np.isfinite([*choice.scores, choice.threshold]).all())
    )
