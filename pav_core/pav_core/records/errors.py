"""Faults that a user can act on."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum


class ErrorCode(IntEnum):
    """The kind of a fault, for programs. pav_msgs/action/ExecuteTask.action explains each."""

    NONE = 0
    UNKNOWN = 1
    CANCELLED = 2
    INTERRUPTED = 3
    INVALID_GOAL = 4
    CLOCK_FAULT = 5
    CAMERA_LOST = 10
    CAMERA_FROZEN = 11
    BAD_IMAGE = 12
    JOINTS_LOST = 20
    JOINTS_FALSE = 21
    POLICY_LOST = 30
    POLICY_FAILED = 31
    POLICY_SLOW = 32
    UNSAFE_CHUNK = 40
    OUTSIDE_WORKSPACE = 41
    UNREACHABLE_POSE = 42
    ARM_NOT_FOLLOWING = 43
    HAND_STUCK = 44
    ROBOT_NOT_READY = 50
    BRIDGE_LOST = 51
    OTHER_MASTER = 52
    OPERATOR_LOST = 53
    RECORDER_FAILED = 60
    SCENE_NOT_READY = 61
    ALARM = 70


class PavError(Exception):
    """A fault told in one line: what went wrong, then what to do about it."""

    code = ErrorCode.UNKNOWN

    def __init__(self, cause: str, remedy: str, code: ErrorCode | None = None) -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy
        if code is not None:
            self.code = code

    def __str__(self) -> str:
        return " ".join(f"{self.cause.rstrip('. ')}. {self.remedy.rstrip('. ')}.".split())


class UnsafeMotion(PavError):
    """A chunk, or the arm's state, that must not lead to motion. The episode is aborted."""

    code = ErrorCode.UNSAFE_CHUNK


class AlarmStop(PavError):
    """The verifier's alarm has ended the episode, as `pav:stop=true` asks."""

    code = ErrorCode.ALARM

    @classmethod
    def at(cls, step: int) -> "AlarmStop":
        return cls(
            f"The alarm stopped the episode at step {step}, where it looked lost",
            "Set the scene up again, or leave out stop=true to let such episodes go on",
        )


@contextmanager
def coded(code: ErrorCode) -> Iterator[None]:
    """Give `code` to a fault that leaves the block without one."""
    try:
        yield
    except PavError as error:
        if error.code is ErrorCode.UNKNOWN:
            error.code = code
        raise
