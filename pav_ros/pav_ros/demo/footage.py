"""What the demo's video needs beside the bag, gathered while an episode runs."""

from collections.abc import Iterator

import numpy as np
from sensor_msgs.msg import Image

from pav_core.records.images import decode
from pav_core.rollouts.messages import DECISION_TOPIC, REASON_TOPIC, STEP_TOPIC
from pav_msgs.msg import Decision, Reason, Step
from pav_ros.common.rig import Rig
from pav_ros.common.running import nanoseconds
from pav_ros.demo.video import FRAME_RATE, Moment


class Footage:
    """The overview camera's frames, and when each decision and step came. Prints each decision."""

    def __init__(self, rig: Rig) -> None:
        self.frames: list[Image] = []
        self._queries: list[int] = []
        self._steps: list[int] = []
        self._reasons: dict[int, str] = {}
        self._unprinted: list[Decision] = []
        self._node = node = rig.node
        self._subscriptions = [
            node.create_subscription(Image, "/camera/overview/image_raw", self.frames.append, 10),
            node.create_subscription(Reason, REASON_TOPIC, self._on_reason, 100),
            node.create_subscription(Decision, DECISION_TOPIC, self._on_decision, 100),
            node.create_subscription(Step, STEP_TOPIC, self._on_step, 100),
        ]

    def close(self) -> None:
        for subscription in self._subscriptions:
            self._node.destroy_subscription(subscription)

    def moments(self) -> Iterator[Moment]:
        """At a steady rate from the first decision on, each with the frame nearest in time."""
        stamps = np.array([_stamp(frame) for frame in self.frames])
        # On the camera's own beat, so that jitter neither repeats a frame nor skips one.
        start = stamps[np.abs(stamps - self._queries[0]).argmin()]
        for moment in range(start, stamps[-1], 10**9 // FRAME_RATE):
            yield Moment(
                overview=decode(self.frames[np.abs(stamps - moment).argmin()]),
                query=max(int(np.searchsorted(self._queries, moment)) - 1, 0),
                step=float(np.interp(moment, self._steps, range(len(self._steps)))),
                over=moment > self._steps[-1],
            )

    def _on_reason(self, reason: Reason) -> None:
        self._reasons[reason.step] = reason.text

    def _on_decision(self, decision: Decision) -> None:
        self._queries.append(_stamp(decision))
        self._unprinted.append(decision)

    def _on_step(self, step: Step) -> None:
        """A decision is printed at a later step, since its reason comes on another topic and may trail it."""
        self._steps.append(_stamp(step))
        while self._unprinted:
            decision = self._unprinted.pop(0)
            reason = self._reasons.get(decision.step, "")
            print(f"  step {decision.step:3}: horizon {decision.horizon:2}  {reason}".rstrip(), flush=True)


def _stamp(message: Decision | Image | Step) -> int:
    return nanoseconds(message.header.stamp)
