"""The cut and the alarm, around any selector."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from pydantic import Field

from pav_core.control.selectors.base import Look, Selector, Watch
from pav_core.control.selectors.cut import CutMonitor
from pav_core.control.selectors.pav import PavSelector
from pav_core.policies.contexts import prepare_source
from pav_core.records.arrays import Floats
from pav_core.records.episode import Check, EpisodeInfo
from pav_core.records.errors import PavError
from pav_core.records.observation import Observation
from pav_core.records.proposal import Choice, Needs, Proposal
from pav_core.records.settings import Settings
from pav_core.verifier.checkpoint import TrainedVerifier
from pav_core.verifier.interface import Model
from pav_core.verifier.monitor.alarm import MOST_FALSE_ALARMS, AlarmState, no_alarm
from pav_core.verifier.monitor.monitor import Monitor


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
    task: str | None = Field(
        None, description="use this task's rule and monitor, whatever the episode's task"
    )
    monitor: str | None = Field(
        None, description="the verifier folder that has the cut and the alarm; by default the verifier"
    )


class Watched(Selector):
    """`inner` chooses the horizons, and the task's monitor in `verifier` may cut them or raise the alarm."""

    def __init__(self, inner: Selector, verifier: TrainedVerifier, settings: WatchSettings) -> None:
        if settings.false_alarms == 0 and settings.stop:
            raise PavError("The selector is to stop on an alarm that is off", "Give false_alarms above 0")
        self.inner, self.verifier, self.settings = inner, verifier, settings
        self.stops_on_alarm, self.stride, self.needs = settings.stop, inner.stride, inner.needs
        self.control_rate = inner.control_rate or verifier.card.control_rate or None
        models = list(verifier.models.values())
        if settings.false_alarms != 0 and any(model.monitor.alarm for model in models):
            source = verifier.card.context_source
            if "context" in inner.needs.signals and inner.needs.context_source != source:
                raise PavError(
                    "The alarm and the selector need contexts from different sources",
                    "Train both on the same bags, or give false_alarms=0",
                )
            self.needs = replace(
                inner.needs, signals=inner.needs.signals | {"context"}, context_source=source
            )
            prepare_source(source)
        for model in models if settings.watch is not False else ():
            prepare_source(model.card.watch_source)
        # What no task can meet is refused now, and what only some cannot when their episode starts.
        self._enter(
            max(models, key=lambda one: (bool(one.monitor.alarm), bool(one.monitor.dynamics)), default=None)
        )

    def assign(self, info: EpisodeInfo) -> tuple[Selector, EpisodeInfo]:
        return self, self.inner.assign(info)[1]

    def verdict(self, task: str = "") -> str | None:
        return self.inner.verdict(task)

    def close(self) -> None:
        self.inner.close()

    def reset(self, rng: np.random.Generator) -> None:
        self.inner.reset(rng)
        self._enter(self._model)

    def start(self, info: EpisodeInfo) -> None:
        self.inner.start(info)
        self.verifier.card.check_episode(info)
        self._enter(self.verifier.model(self.settings.task or info.task))

    def consult(self, ask: Callable[[Needs], Proposal]) -> Proposal:
        def ask_with_context(needs: Needs) -> Proposal:
            signals = needs.signals | (self.needs.signals & {"context"})
            return ask(replace(needs, signals=signals, context_source=self.needs.context_source))

        return self.inner.consult(ask_with_context)

    def notice(self, step: int, observation: Observation) -> None:
        self.inner.notice(step, observation)
        self._step = step
        if self._cut:
            self._cut.notice(step, observation)

    def select(self, proposal: Proposal, state: Floats) -> Choice:
        choice = self.inner.select(proposal, state)
        if not self._alarm or proposal.context is None:
            return choice
        try:
            value = self._alarm.assess(self._step, proposal.context, state, proposal.actions)
        except ValueError:
            raise PavError(
                "The policy's reply has other sizes than the alarm was trained on",
                "Check that this is the policy that the verifier was trained for",
            ) from None
        return replace(choice, value=value, alarm=self._alarm.worst > self._threshold)

    def check(self, look: Look) -> Check:
        return self._cut.check(look) if self._cut else self.inner.check(look)

    def _enter(self, model: Model | None) -> None:
        """Start following an episode with the monitor of `model`."""
        inner, settings, monitor = self.inner, self.settings, model.monitor if model else Monitor()
        if settings.watch and not monitor.dynamics:
            raise PavError(
                "The verifier has not learnt to cut in this task",
                "Leave out watch=true, or train recipe anchored on episodes that show each block's end",
            )
        if (settings.false_alarms or settings.stop) and not monitor.alarm:
            raise no_alarm(settings.false_alarms or monitor.false_alarms)
        self._model, self._step, self.stride, self.watch = model, 0, inner.stride, inner.watch
        self._cut: CutMonitor | None = None
        self._alarm: AlarmState | None = None
        # A verifier that stays at its baseline is that baseline, step for step, unless the cut is asked for.
        stays = isinstance(inner, PavSelector) and not inner.running.operating_point
        if model and monitor.dynamics and (not stays if settings.watch is None else settings.watch):
            self._cut = CutMonitor(monitor.dynamics, model.card.watch_source, model.card.baseline)
            self.watch = Watch(model.card.watch_source, monitor.dynamics.stride)
        if model and monitor.alarm and settings.false_alarms != 0:
            self._threshold = monitor.alarm.threshold(settings.false_alarms or monitor.false_alarms)
            self._alarm = monitor.alarm.follow(model.card.chunk_length)
