"""PAV as a selector."""

from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import Field

from pav_core.control.selectors.base import Look, Selector, Watch
from pav_core.control.selectors.cut import CutMonitor
from pav_core.policies.base import PolicyInfo
from pav_core.policies.contexts import prepare_source
from pav_core.records.arrays import Floats
from pav_core.records.episode import Check, EpisodeInfo
from pav_core.records.errors import PavError
from pav_core.records.observation import Observation
from pav_core.records.proposal import Choice, Needs, Proposal
from pav_core.records.settings import Settings
from pav_core.verifier.anchored.recipe import AnchoredVerifier
from pav_core.verifier.checkpoint import AnyVerifier
from pav_core.verifier.monitor.alarm import MOST_FALSE_ALARMS, Alarm, no_alarm
from pav_core.verifier.monitor.dynamics import DynamicsModel


class WatchSettings(Settings):
    watch: bool | None = Field(
        None, description="whether a surprise cuts the prefix; by default, if the verifier has learnt to"
    )
    false_alarms: float | None = Field(
        None,
        ge=0,
        le=MOST_FALSE_ALARMS,
        description="share of successes that may raise the alarm; 0 for no alarm; by default as trained",
    )
    stop: bool = Field(False, description="whether the alarm ends the episode, as aborted")


AS_TRAINED = WatchSettings()  # type: ignore[call-arg]
UNWATCHED = WatchSettings(watch=False, false_alarms=0, stop=False)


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
        watching: WatchSettings = AS_TRAINED,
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

        self.watching, self.stops_on_alarm = watching, watching.stop
        dynamics = _dynamics_of(verifier, watching)
        self._dynamics = dynamics if self.operating_point else None  # At price 0 it is its baseline.
        if self._dynamics:
            prepare_source(card.watch_source)
            self.watch = Watch(card.watch_source)
        self._alarm, self._alarm_threshold = _alarm_of(verifier, watching)
        self._forget()

    def reset(self, rng: np.random.Generator) -> None:
        self._forget()

    def start(self, info: EpisodeInfo) -> None:
        self._task = self._recipe.task_row(info.task)

    def notice(self, step: int, observation: Observation) -> None:
        self._step = step
        if self._cut:
            self._cut.notice(step, observation)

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
        if self._alarm_state:
            value = self._alarm_state.assess(self._step, proposal.context, state, proposal.actions)
            choice = replace(choice, value=value, alarm=self._alarm_state.worst > self._alarm_threshold)
        return replace(choice, horizon=min(choice.horizon, len(proposal.actions)))

    def check(self, look: Look) -> Check:
        return self._cut.check(look) if self._cut else super().check(look)

    def _forget(self) -> None:
        self._step = 0
        self._cut = CutMonitor(self._dynamics, self.card) if self._dynamics else None
        self._alarm_state = self._alarm.follow(self.card.chunk_length) if self._alarm else None


def _dynamics_of(verifier: AnyVerifier, watching: WatchSettings) -> DynamicsModel | None:
    dynamics = verifier.dynamics if isinstance(verifier, AnchoredVerifier) else None
    if watching.watch and not dynamics:
        raise PavError(
            f"This verifier of recipe {verifier.card.recipe} has not learnt to cut",
            "Leave out watch=true, or train with --baseline on episodes that show each block's end",
        )
    return None if watching.watch is False else dynamics


def _alarm_of(verifier: AnyVerifier, watching: WatchSettings) -> tuple[Alarm | None, float]:
    """With the score past which it is raised."""
    rate = watching.false_alarms
    if rate == 0 and watching.stop:
        raise PavError("Selector pav is to stop on an alarm that is off", "Give false_alarms above 0")
    if isinstance(verifier, AnchoredVerifier) and verifier.alarm and rate != 0:
        return verifier.alarm, verifier.alarm.threshold(rate or verifier.recipe.settings.false_alarms)
    if rate or watching.stop:
        raise no_alarm(rate or getattr(verifier.recipe.settings, "false_alarms", 0))
    return None, np.inf
