"""Decides whether a goal may start or go on, from the status messages and time-outs of the other nodes.

The executor can run without any of them. Once the bridge, the recorder or a goal's sender has been heard, its
silence is a fault.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from pav_core.arm.robot.evidence import POSE_TOLERANCE
from pav_core.arm.robot.sensors import OVERDUE_SHARE, AgeLimits
from pav_core.records.arrays import Floats
from pav_core.records.episode import LABELLED, Outcome
from pav_core.records.errors import ErrorCode, PavError, coded

RECORDER_SILENCE = 5.0
JUDGE_SILENCE = 2.0
OPERATOR_SILENCE = 2.0
"""All in s."""
_FORGETTING = "ROS forgets a node that was killed within 20 s"


class Latest(Protocol):
    """A topic's newest message."""

    @property
    def message(self) -> Any: ...

    @property
    def silence(self) -> float:
        """s since it came."""

    def expect(self, sender: str) -> None:
        """Raise while a publisher is known or needed and has not been heard, as when nodes start together."""


class Bridge:
    def __init__(self, status: Latest, limits: AgeLimits) -> None:
        self._status = status
        self._overdue_after = OVERDUE_SHARE * limits.max_joint_age
        self._max_silence = max(limits.max_joint_age, limits.max_pause)

    @property
    def is_overdue(self) -> bool:
        if not (status := self._status.message):
            return False
        return bool(self._status.silence + status.state_age > self._overdue_after)

    def check_ready(self) -> None:
        with coded(ErrorCode.BRIDGE_LOST):
            self._status.expect("bridge")
        self.check()
        if self.is_overdue:
            raise PavError(
                "The robot's state has paused",
                "Read the logs of the driver and the bridge",
                ErrorCode.ROBOT_NOT_READY,
            )

    def confirm(self, joints: Floats, names: Sequence[str]) -> None:
        """Refuse to start from `joints`, (J,) rad, unless the driver measures the same."""
        if (status := self._status.message) and len(own := np.array(status.joints)) == len(joints):
            for index in np.flatnonzero(~(np.abs(own - joints) <= POSE_TOLERANCE)).tolist():
                raise false_joint(names[index], own[index], joints[index])

    def check(self) -> None:
        if not (status := self._status.message):
            return
        if (silence := self._status.silence) > self._max_silence:
            raise PavError(
                f"The bridge has been silent for {silence:.1f} s", "Start it again", ErrorCode.BRIDGE_LOST
            )
        if not status.ready:
            code = ErrorCode(status.error_code) if status.error_code in set(ErrorCode) else None
            raise PavError(status.cause, status.remedy, code or ErrorCode.ROBOT_NOT_READY)


def false_joint(name: str, measured: float, told: float) -> PavError:
    return PavError(
        f"The driver measures {name} at {measured:.3f} rad, but the joint states say {told:.3f}",
        "Let the arm come to rest; check that its joint_state_broadcaster is active and in the source_list "
        "of joint_state_publisher, and that nothing else publishes these joints",
        ErrorCode.JOINTS_FALSE,
    )


class Recorder:
    def __init__(self, status: Latest) -> None:
        self._status = status

    @coded(ErrorCode.RECORDER_FAILED)
    def check_ready(self, *, subscribed: bool) -> None:
        self._status.expect("recorder")
        if not (status := self._status.message):
            return
        self._check_alive()
        if not status.ready:
            raise _relayed(status.reason)
        if not subscribed:
            raise PavError("The recorder has not subscribed to the episode's topics", "See its log")

    @coded(ErrorCode.RECORDER_FAILED)
    def check(self, episode_id: str) -> None:
        if not (status := self._status.message):
            return
        self._check_alive()
        if status.episode_id == episode_id and status.state == status.FAILED:
            raise _relayed(status.fault)

    @coded(ErrorCode.RECORDER_FAILED)
    def settled_folder(self) -> Path:
        """Where the bags go. Raises without a recorder, and while it is still writing an episode."""
        if not (status := self._status.message):
            raise PavError(
                "The selector learn needs a recorder, because the bags are its memory",
                "Start PAV with a launch file, which runs one",
            )
        self._check_alive()
        if status.state == status.RECORDING:
            raise PavError(f"The recorder is still writing episode {status.episode_id}", "See its log")
        return Path(status.folder)

    @property
    def last_saved(self) -> tuple[str, str] | None:
        """The id and present outcome of the newest episode, once its bag is closed."""
        status = self._status.message
        return (status.episode_id, status.outcome) if status and status.state == status.SAVED else None

    def _check_alive(self) -> None:
        if (silence := self._status.silence) > RECORDER_SILENCE:
            raise PavError(
                f"The recorder has been silent for {silence:.0f} s",
                "Start it again, or restart the executor to run without it",
            )


def _relayed(line: str) -> PavError:
    """The recorder's line holds the cause and then the remedy."""
    cause, _, remedy = line.rpartition(". ")
    return PavError(f"The recorder: {cause or remedy}", remedy if cause else "See its log")


class Judge:
    """The simulator, or a detector. A verdict counts if it is stamped at `since` (ns) or later."""

    def __init__(self, verdicts: Latest) -> None:
        self._verdicts = verdicts

    @property
    def is_present(self) -> bool:
        return bool(self._verdicts.message) and self._verdicts.silence <= JUDGE_SILENCE

    @property
    def initial_state_id(self) -> str:
        return str(self._verdicts.message.initial_state_id) if self.is_present else ""

    def has_looked(self, since: int) -> bool:
        if not self.is_present:
            return False
        stamp = self._verdicts.message.header.stamp
        return not 0 < stamp.sec * 10**9 + stamp.nanosec < since

    @coded(ErrorCode.SCENE_NOT_READY)
    def check_ready(self, since: int) -> None:
        if self.is_present and not self.has_looked(since):
            raise PavError("The verdicts on /pav/verdict have old stamps", "Check their sender's clock")
        if verdict := self.verdict(since):
            raise PavError(f"The scene is judged a {verdict[0]} already", "Reset the scene")

    def verdict(self, since: int) -> tuple[Outcome, str] | None:
        if not self.has_looked(since):
            return None
        message = self._verdicts.message
        if not (said := message.outcome.strip().lower()):
            return None
        for outcome in LABELLED:
            if said == outcome:
                return outcome, message.reason
        raise PavError(
            f"/pav/verdict says {said[:40]!r}",
            "Send success, failure or an empty outcome",
            ErrorCode.SCENE_NOT_READY,
        )

    def out_of_steps(self, steps: int) -> tuple[Outcome, str]:
        if self.is_present:
            return "failure", f"not done after {steps} steps"
        return "unlabelled", f"all {steps} steps were executed"


class Operator:
    """The tool that sent one goal, if it sends heartbeats. It has `patience` s before the arm brakes."""

    def __init__(self, heartbeats: Latest | None, patience: float) -> None:
        self._heartbeats = heartbeats
        self._patience = patience

    @property
    def is_overdue(self) -> bool:
        beats = self._heartbeats
        return bool(beats and beats.message and beats.silence > self._patience)

    def check(self) -> None:
        if (beats := self._heartbeats) and self.is_overdue and beats.silence > OPERATOR_SILENCE:
            raise PavError(
                f"{beats.message.tool[:60]}, which sent the goal, has been silent for {beats.silence:.0f} s",
                "Start it again",
                ErrorCode.OPERATOR_LOST,
            )


def check_sole_master(rivals: Mapping[str, Sequence[str]], bridges: int) -> None:
    """`rivals` are the other nodes that publish on each of the executor's command topics."""
    for topic, nodes in rivals.items():
        if nodes:
            raise PavError(
                f"{', '.join(nodes)} also publishes on {topic}",
                f"Stop it, since the arm can have only one master; {_FORGETTING}",
                ErrorCode.OTHER_MASTER,
            )
    if bridges > 1:
        raise PavError(
            f"{bridges} bridges publish on /pav/robot_status",
            f"Stop the other launch, or give it another ROS_DOMAIN_ID; {_FORGETTING}",
            ErrorCode.OTHER_MASTER,
        )


def check_first_executor(own: Any, other: Any) -> None:
    """Raise if the executor of the status `own` has to give way to that of `other`."""
    if (-other.state, other.started, other.process) < (-own.state, own.started, own.process):
        role = "simulated" if other.simulated else f"commanding {other.command_topic}"
        raise other_executor(f"{other.process}, {role}")


def other_executor(which: str) -> PavError:
    return PavError(
        f"Another executor is running in this ROS domain ({which})",
        "Stop that one, or give this launch another ROS_DOMAIN_ID",
        ErrorCode.OTHER_MASTER,
    )
