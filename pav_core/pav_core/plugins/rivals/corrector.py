"""VLA-Corrector (arXiv 2607.01804): drop the queued actions when the scene changes otherwise than predicted.

The authors watch the policy's visual tokens. Here it is the policy's context, which pools those.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from pydantic import Field

from pav_core.control.selectors.base import Look, Watch
from pav_core.control.selectors.rival import Rival
from pav_core.plugins.rivals.change_model import ChangeModel, cosine
from pav_core.records.arrays import Floats
from pav_core.records.episode import Check, EpisodeInfo
from pav_core.records.errors import PavError
from pav_core.records.proposal import Choice, Needs, Proposal
from pav_core.records.settings import Settings

_SMOOTHING = 0.35
_WINDOW = 15
_MARGIN, _COOLDOWN_MARGIN, _JUMP = 0.02, 0.08, 0.06
_PATIENCE, _COOLDOWN_PATIENCE, _CALM_STEPS = 5, 3, 5


class CorrectorSettings(Settings):
    floor: float = Field(0.25, ge=0, le=2, description="lowest threshold on 1 - cos of the two changes")
    max_horizon: int = Field(25, ge=1, description="steps executed when nothing interrupts")
    cooldown: int = Field(10, ge=0, description="steps after an interrupt in which another takes more")
    guidance: float = Field(1.0, ge=0, description="strength with which the next query is steered back")
    model: str = Field("", description="the folder that `pav train-corrector` wrote")


class Corrector(Rival[CorrectorSettings]):
    """It encodes the scene at every step. Only a policy in PAV's own process can be steered."""

    settings_type = CorrectorSettings
    grid = (
        "corrector:0,max_horizon=10",
        "corrector:0,max_horizon=15",
        "corrector:0.1,max_horizon=15",
        "corrector:0",
        "corrector:0.25",
        "corrector:0.1,max_horizon=50",
    )

    def __init__(self, settings: CorrectorSettings) -> None:
        super().__init__(settings)
        if not settings.model:
            raise PavError(
                "Selector corrector needs its model of the scene's changes",
                "Run `pav train-corrector`, and write corrector:model=FOLDER",
            )
        self._model = ChangeModel.load(Path(settings.model).expanduser())
        self.card = card = self._model.card
        self.needs = Needs(frozenset({"context"}), context_source=card.context_source)
        self.watch = Watch(card.context_source, every=1)

    def reset(self, rng: np.random.Generator) -> None:
        self._detector = Detector(self.settings.floor, self.settings.cooldown)
        self._seen: dict[int, tuple[Floats, Floats, Floats]] = {}
        """By step: the context, the state, and the action that followed."""
        self._steer: Callable[[Floats], Floats] | None = None

    def start(self, info: EpisodeInfo) -> None:
        self.card.check_contexts("this episode", info.policy_fingerprint, 0)

    def consult(self, ask: Callable[[Needs], Proposal]) -> Proposal:
        steer, self._steer = self._steer, None
        return ask(replace(self.needs, steer=steer))

    def select(self, proposal: Proposal, state: Floats) -> Choice:
        assert proposal.context is not None
        self._model.check_sizes(proposal.context, state, proposal.actions[0])
        return Choice(min(self.settings.max_horizon, len(proposal.actions)))

    def check(self, look: Look) -> Check:
        model, decision, state = self._model, look.decision, look.observation.state
        assert decision.context is not None
        self._seen[decision.step] = decision.context, decision.state, decision.actions[0]
        self._seen[look.step] = look.context, state, decision.actions[look.step - decision.step]
        self._seen = {step: seen for step, seen in self._seen.items() if step >= look.step - model.lag}
        if not (before := self._seen.get(look.step - model.lag)):
            return Check(look.step, 0.0, self.settings.floor)
        predicted, observed = model.predict(*before), model.change(before[0], look.context)
        surprise, threshold, cut = self._detector.update(1 - cosine(predicted, observed))
        if cut and self.settings.guidance:
            gradient = partial(model.gradient, predicted - observed, look.context, state)
            self._steer = lambda action: self.settings.guidance * gradient(action)
        return Check(look.step, surprise, threshold, cut)


class Detector:
    """The authors' rule for when the smoothed error has left its recent range."""

    def __init__(self, floor: float, cooldown: int) -> None:
        self._floor, self._cooldown = floor, cooldown
        self._recent: deque[float] = deque(maxlen=_WINDOW)
        self._smoothed: float | None = None
        self._above = self._cooling = 0
        self._calm = _CALM_STEPS
        """Steps for which the error has been low since the last interrupt."""

    def update(self, error: float) -> tuple[float, float, bool]:
        """The smoothed error, its threshold, and whether to interrupt."""
        previous = error if self._smoothed is None else self._smoothed
        self._smoothed = smoothed = previous + _SMOOTHING * (error - previous)
        if len(self._recent) < _WINDOW:
            self._recent.append(smoothed)
            return smoothed, self._floor, False
        median = float(np.median(self._recent))
        spread = float(np.median(np.abs(np.subtract(self._recent, median))))
        on, off = max(self._floor, median + 3 * spread), max(self._floor, median + 2 * spread)
        self._above = (
            self._above + 1 if smoothed > on + (_COOLDOWN_MARGIN if self._cooling else _MARGIN) else 0
        )
        if self._cooling:
            cut = self._above >= _COOLDOWN_PATIENCE
        else:
            cut = self._above >= _PATIENCE or (smoothed - previous > _JUMP and smoothed > on)
        self._cooling = self._cooldown if cut else max(self._cooling - 1, 0)
        if cut:
            self._above = self._calm = 0
        elif self._calm < _CALM_STEPS:
            self._calm = self._calm + 1 if smoothed < off else 0
        # An error that lasts must not pass for the usual one.
        self._recent.append(min(smoothed, on) if self._calm < _CALM_STEPS else smoothed)
        return smoothed, on, cut
