"""Faults that a user can act on."""


class PavError(Exception):
    """A fault told in one line: what went wrong, then what to do about it."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return " ".join(f"{self.cause.rstrip('. ')}. {self.remedy.rstrip('. ')}.".split())


class UnsafeMotion(PavError):
    """A chunk, or the arm's state, that must not lead to motion. The episode is aborted."""
