"""The messages of an episode that Python ran, with their times, as far as a bag has room for them."""

import logging

from pav_core.records.episode import EpisodeInfo, ExecutedStep, Outcome
from pav_core.rollouts import messages
from pav_core.rollouts.layout import MAX_EPISODE_STEPS, Allowance
from pav_core.rollouts.storage import RawMessage

_log = logging.getLogger(__name__)


class StepClock:
    """Stamps for an episode that ran on no clock of PAV's: one period of the control rate for each tick."""

    def __init__(self, start: int, control_rate: float) -> None:
        self.now = start
        """ns."""
        self._period = round(1e9 / control_rate)

    def stamp(self, event: messages.Event) -> int:
        """Ask once for each event, in order."""
        if not isinstance(event, ExecutedStep):
            return self.now
        stamp = self.now + event.waited_ticks * self._period
        self.now = stamp + (1 + event.slowed_ticks) * self._period
        return stamp


class Packer:
    """An event that would pass a size limit is left out, with all later ones. The outcome still fits."""

    def __init__(self, info: EpisodeInfo, start_time: int) -> None:
        """`start_time` is in ns since 1970."""
        messages.check_sizes(info)
        self._episode_id = info.episode_id
        self._narrator = messages.Narrator(info, start_time)
        self._clock = StepClock(start_time, info.control_rate)
        self._allowance = Allowance()
        self.is_full = False

    def start(self) -> list[RawMessage]:
        return self._counted(self._narrator.start(self._clock.now), self._clock.now)

    def add(self, event: messages.Event) -> list[RawMessage]:
        if self.is_full:
            return []
        messages.check_sizes(event)
        stamp, pixels = self._clock.stamp(event), messages.picture_bytes(event)
        told = self._narrator.pack(event, stamp)
        steps, size = event.step + isinstance(event, ExecutedStep), sum(len(data) for _, data in told)
        if steps > MAX_EPISODE_STEPS or not self._allowance.has_room(self._episode_id, size, pixels):
            self.is_full = True
            _log.warning(
                "Episode %s has reached a bag's size limit. Its first %d steps and its outcome are kept.",
                self._episode_id,
                self._narrator.counts.steps,
            )
            return []
        self._narrator.count(event, told)
        return self._counted(told, stamp, pixels)

    def label(self, outcome: Outcome, reason: str) -> list[RawMessage]:
        told = [(messages.LABELS_TOPIC, messages.pack_label(self._episode_id, outcome, reason))]
        return self._counted(told, self._clock.now)

    def end(self, outcome: Outcome, reason: str) -> list[RawMessage]:
        return self._counted(self._narrator.end(outcome, reason, self._clock.now), self._clock.now)

    def _counted(self, told: messages.Told, stamp: int, pixels: int = 0) -> list[RawMessage]:
        for topic, data in told:
            self._allowance.count(self._episode_id, topic, len(data), pixels)
        return [RawMessage.of_pav(topic, stamp, data) for topic, data in told]
