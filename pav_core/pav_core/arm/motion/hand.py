"""From a stream of gripper targets to one goal for each change, for a hand whose goals take their time."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic
from typing import Protocol

# The gap between the two keeps a command that wobbles around 0.5 from opening and closing the gripper.
CLOSE_ABOVE = 0.6
OPEN_BELOW = 0.4
_STREAM_GAP = 1.0
"""s without a target, after which somebody else may have moved the fingers."""
_FRESH = 0.25
"""s after a target in which the hand may start to close. Later, its episode may have been aborted."""
# s to wait for a cancelled goal to end. The hand's stop is unreliable, and letting go must not wait for it.
_PATIENCE_TO_OPEN = 0.3
_PATIENCE_TO_CLOSE = 3.0


class Hand(Protocol):
    @property
    def found(self) -> bool: ...

    @property
    def is_open(self) -> bool: ...

    def start(self, closed: bool, on_end: Callable[[], None]) -> Callable[[], None]:
        """Send a goal without waiting. Returns what cancels it."""


@dataclass
class _Goal:
    cancel: Callable[[], None] = lambda: None
    superseded_at: float | None = None


class HandGoals:
    """Never waits. A goal that is still pending is cancelled before the next, and the newest wish wins."""

    def __init__(self, hand: Hand, clock: Callable[[], float] = monotonic) -> None:
        self._hand = hand
        self._clock = clock
        self._wish: bool | None = None
        """Here and in `_sent`, true is closed."""
        self._sent: bool | None = None
        self._pending: _Goal | None = None
        self._heard_at = -math.inf

    def command(self, target: float) -> None:
        """0 is open and 1 closed. A value near 0.5 changes nothing."""
        if self._clock() - self._heard_at > _STREAM_GAP:
            self._look_at_fingers()
        self._heard_at = self._clock()
        if not OPEN_BELOW <= target <= CLOSE_ABOVE:
            self._wish = target > CLOSE_ABOVE
            self.update()

    def update(self) -> None:
        """Call often: it also ends the wait for a goal that ignores its cancellation."""
        now = self._clock()
        if self._wish is None or self._wish == self._sent or (self._wish and now - self._heard_at > _FRESH):
            return
        if not self._hand.found:
            self._wish = self._sent = self._pending = None  # A gripper that comes back must not move unasked.
            return
        if self._pending:
            self._sent = None  # Once cancelled, the fingers may be anywhere.
            if self._pending.superseded_at is None:
                self._pending.superseded_at = now
                self._pending.cancel()
            if now - self._pending.superseded_at < (_PATIENCE_TO_CLOSE if self._wish else _PATIENCE_TO_OPEN):
                return
        self._sent, self._pending = self._wish, (goal := _Goal())
        goal.cancel = self._hand.start(self._wish, lambda: self._on_end(goal))

    def _look_at_fingers(self) -> None:
        """Keep `_sent` only where the measured width bears it out."""
        self._wish = None
        if self._pending:
            return
        if self._hand.is_open:
            self._sent = None if self._sent else False
        elif self._sent is False:
            self._sent = None

    def _on_end(self, goal: _Goal) -> None:
        if goal is self._pending:
            self._pending = None
            self.update()
