"""Readings that come with fresh stamps may still be false. Each class here tests them against other evidence.

Times are in ns.
"""

from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pav_core.records.arrays import Floats

POSE_TOLERANCE = 0.01
"""rad by which two sources may differ on a joint."""
GRACE = 500_000_000
"""For a picture, or a joint, to show a motion."""
_AT_REST = 1e-3
_VISIBLE = 0.02
_JITTER = 1e-4
"""All in rad."""
_RUN = 3
"""Readings in a row that are no accident."""
_NOISE_SHARE = 0.01
"""Of a frame's bytes. A rendered arm that settles, or leaves the view, changes about 0.002."""
_SAMPLED_BYTES = 4096


class Agreement:
    """Whether a copy, which may trail, tells the same as its source. Call `compare` at a steady rate."""

    def __init__(self, tolerance: float, lag: int, patience: int = _RUN) -> None:
        """The copy may trail by `lag` calls. It is false once `patience` recent calls have found it so."""
        self._tolerance = tolerance
        self._patience = patience
        self._truths: deque[Floats] = deque(maxlen=lag + 2)
        self._copies: list[Floats] = []
        self._findings: deque[tuple[int, float, float] | None] = deque(maxlen=2 * patience + 2)

    @property
    def difference(self) -> tuple[int, float, float] | None:
        """While the copy is false: the index, the source's value and the copy's."""
        found = [finding for finding in self._findings if finding]
        return found[-1] if len(found) >= self._patience else None

    def compare(self, truth: Floats, copies: list[Floats]) -> None:
        """The source's newest values, and what has come of the copy since the last call."""
        self._truths.append(truth)
        # A copy may be newer than the source's last word, so it is judged one call later.
        due, self._copies = np.array(self._copies), copies
        if due.size:
            excess = np.abs(due - np.clip(due, np.min(self._truths, axis=0), np.max(self._truths, axis=0)))
            row, index = divmod(int(excess.argmax()), len(truth))
            finding = index, float(truth[index]), float(due[row, index])
            self._findings.append(None if excess.max() <= self._tolerance else finding)


class Liveliness:
    """Whether a camera's picture follows the arm's motion.

    A real sensor's noise changes much of every frame, so repeated bytes mean that it has frozen. A rendered
    picture repeats whenever nothing moves in its view. It is known by standing still while the arm does, or
    by changing in only a few pixels before it repeats.
    """

    def __init__(self) -> None:
        self.frozen_for = 0.0
        """s, or 0 while the picture is believed."""
        self._bytes = np.zeros(0, np.uint8)
        self._is_rendered = False
        self._noisy_changes = self._repeats = self._repeats_at_rest = 0
        self._changed: tuple[int, Floats] | None = None
        self._resting: tuple[int, Floats] | None = None
        """When, and in which pose, the arm came to rest, or else the picture last showed no noise."""

    def see(self, data: Any, pose: Floats, now: int) -> None:
        """A frame's bytes, and the joints at about that time."""
        last, self._bytes = self._bytes, np.frombuffer(data, np.uint8)
        resting = self._resting if self._resting and _distance(pose, self._resting[1]) < _AT_REST else None
        share = _changed_share(last, self._bytes)
        if self._changed and share == 0 and np.array_equal(last, self._bytes):
            self._repeats += 1
            self._repeats_at_rest += resting is not None
            since, then = self._changed
            is_suspect = not self._is_rendered and min(self._noisy_changes, self._repeats) >= _RUN
            if is_suspect and now - since > GRACE and _distance(pose, then) > _VISIBLE:
                self.frozen_for = (now - since) / 1e9
            self._resting = now, pose
            return
        is_in_a_run = self._changed and now - self._changed[0] < GRACE
        if is_in_a_run and share >= _NOISE_SHARE:
            self._noisy_changes += 1
        else:
            self._noisy_changes, resting = 0, None
        if self._repeats_at_rest >= _RUN:
            self._is_rendered = True
        elif resting and now - resting[0] > GRACE:
            self._is_rendered = False
        self._changed, self._resting = (now, pose), resting or (now, pose)
        self._repeats = self._repeats_at_rest = 0
        self.frozen_for = 0.0


class Response:
    """Whether the measured joints answer the commands at all. Even an arm that is blocked gives a little."""

    def __init__(self, limit: float) -> None:
        """`limit` is the motion, in rad, that must show."""
        self._limit = limit
        self._measured: Floats | None = None
        self._command: Floats | None = None
        self._answered: Floats | None = None
        """The command when the joints last moved."""
        self._due: int | None = None
        self._asked = 0.0

    def command(self, joints: Floats, now: int) -> None:
        """Where the arm has been told to go."""
        self._command = joints
        self._asked = max(self._asked, _distance(joints, self._answered) if self._answered is not None else 0)
        if self._due is None and self._asked > self._limit:
            self._due = now + GRACE

    def unanswered(self, measured: Floats, stamp: int) -> float:
        """rad of commanded motion that should have shown in `measured`, and has not; otherwise 0."""
        if self._measured is None or _distance(measured, self._measured) > _JITTER:
            self._measured, self._answered = measured, measured if self._command is None else self._command
            self._due, self._asked = None, 0.0
        return self._asked if self._due is not None and stamp > self._due else 0.0


def _changed_share(one: NDArray[np.uint8], other: NDArray[np.uint8]) -> float:
    """Of the bytes, from a sample. Compressed frames that differ in length differ throughout."""
    if one.size != other.size or not one.size:
        return 1.0
    stride = one.size // _SAMPLED_BYTES | 1  # An even one might meet only the alpha channel.
    return float(np.mean(one[::stride] != other[::stride]))


def _distance(one: Floats, other: Floats) -> float:
    return float(np.abs(one - other).max())
