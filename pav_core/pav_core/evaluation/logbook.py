"""A series of trials: its order, and which bag each attempt left. The outcomes stand in the bags alone."""

import secrets
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from pav_core.records import files
from pav_core.records.episode import LABELLED, Outcome
from pav_core.records.errors import ErrorCode, PavError
from pav_core.rollouts.labels import set_label
from pav_core.rollouts.summary import summarize

FORMAT_VERSION = 1
_POLICYS_DOING = {ErrorCode.UNSAFE_CHUNK, ErrorCode.OUTSIDE_WORKSPACE, ErrorCode.UNREACHABLE_POSE}
_EITHERS_DOING = {ErrorCode.ARM_NOT_FOLLOWING, ErrorCode.HAND_STUCK, ErrorCode.ROBOT_NOT_READY}


def label_advice(code: int) -> str:
    """How to label an episode that ended with this error code. Discarding failures flatters a selector."""
    if code in (ErrorCode.NONE, ErrorCode.UNKNOWN, ErrorCode.CANCELLED):
        return ""
    if code == ErrorCode.ALARM:
        return "The selector gave up, so it is a failure."
    if code in _POLICYS_DOING:
        return "The policy asked for that, so it is a failure."
    if code in _EITHERS_DOING:
        return "If the policy's motion led to that, it is a failure; otherwise discard it."
    return "That is a fault of the rig, so discard it."


class Plan(BaseModel):
    """What must stay the same for a series to resume."""

    task: str
    instruction: str
    selectors: list[str]
    max_steps: int
    seed: int
    verifier: str = ""
    speed_scale: float | None = None
    """These two matter only in a comparison."""


class Trial(NamedTuple):
    scene: int
    """Counts from 0. Each selector has one trial in each scene."""
    selector: str


class Attempt(BaseModel, frozen=True):
    scene: int
    selector: str
    bag: str = Field(pattern=r"^\w[\w.-]*$")
    """Its folder's name, beside the logbook."""

    @property
    def trial(self) -> Trial:
        return Trial(self.scene, self.selector)


class _Stored(BaseModel):
    format_version: int = FORMAT_VERSION
    plan: Plan
    order_seed: int = Field(ge=0)
    attempts: list[Attempt] = []


class Logbook:
    def __init__(self, path: Path, plan: Plan, scenes: int) -> None:
        """Resume the series in `path`, or begin it. `scenes` may differ from last time."""
        self.path = path
        self.plan = plan
        self.scenes = scenes
        # The order comes from a seed that the operator does not know.
        self._stored = (
            _read(path, plan) if path.exists() else _Stored(plan=plan, order_seed=secrets.randbits(32))
        )
        self.outcomes: dict[Attempt, Outcome] = {}
        """In the order of running."""
        self.read_outcomes()

    @property
    def total(self) -> int:
        return self.scenes * len(self.plan.selectors)

    @property
    def last(self) -> Attempt | None:
        return next(reversed(self.outcomes), None)

    def bag(self, attempt: Attempt) -> Path:
        return self.path.parent / attempt.bag

    def read_outcomes(self) -> None:
        for attempt in self._stored.attempts:
            if attempt.scene < self.scenes:
                self.read_outcome(attempt)

    def read_outcome(self, attempt: Attempt) -> Outcome:
        """`aborted` stands for discarded, or for a bag that is damaged or gone.

        An episode that ran and was then stopped reads as `unlabelled`. Repeating it unasked would flatter a
        selector whose horizons led to the stop.
        """
        episode = next(iter(summarize(self.bag(attempt))), None)
        outcome = episode.outcome if episode else "aborted"
        is_open = episode and outcome == "aborted" and episode.counts_as
        self.outcomes[attempt] = "unlabelled" if is_open else outcome
        return self.outcomes[attempt]

    def add(self, trial: Trial, bag: Path) -> Attempt:
        """Note an attempt as soon as it starts, so that no crash can part a bag from its series."""
        attempt = Attempt(scene=trial.scene, selector=trial.selector, bag=bag.name)
        if attempt not in self.outcomes:
            self._stored.attempts.append(attempt)
            self.outcomes[attempt] = "unlabelled"
            self._write()
        return attempt

    def label(self, attempt: Attempt, label: str) -> None:
        self.outcomes[attempt] = set_label(self.bag(attempt), label)

    def counted(self) -> dict[Trial, Attempt]:
        """The first labelled attempt at each trial."""
        counted: dict[Trial, Attempt] = {}
        for attempt, outcome in self.outcomes.items():
            if outcome in LABELLED:
                counted.setdefault(attempt.trial, attempt)
        return counted

    def has_seen(self, scene: int) -> bool:
        return any(attempt.scene == scene for attempt in self.outcomes)

    def unlabelled(self) -> Attempt | None:
        return next((attempt for attempt, outcome in self.outcomes.items() if outcome == "unlabelled"), None)

    def discarded(self) -> list[Attempt]:
        return [attempt for attempt, outcome in self.outcomes.items() if outcome == "aborted"]

    def next_trial(self) -> Trial | None:
        """Scene by scene, with the selectors in a new random order in each. A discarded trial comes again."""
        counted = self.counted()
        for scene in range(self.scenes):
            order = np.random.default_rng([self._stored.order_seed, scene]).permutation(self.plan.selectors)
            for selector in order.tolist():
                if Trial(scene, selector) not in counted:
                    return Trial(scene, selector)
        return None

    def tally(self) -> str:
        """Over all selectors together, so that it gives none away."""
        counts = Counter(self.outcomes[attempt] for attempt in self.counted().values())
        return (
            f"{counts.total()} of {self.total} done: {counts['success']} success, "
            f"{counts['failure']} failure, {len(self.discarded())} discarded"
        )

    def _write(self) -> None:
        files.replace_file(self.path, self._stored.model_dump_json(indent=1) + "\n")


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep a second `trials` out of the logbook's folder: it would take this one's episodes for its own."""
    lock = path.with_name(".trials")  # The recorder holds the lock on the folder itself.
    try:
        lock.mkdir(exist_ok=True)
    except FileNotFoundError:
        raise PavError(
            f"The recorder's folder {path.parent} is not on this computer",
            "Run trials where the recorder runs",
        ) from None
    with ExitStack() as stack:
        try:
            stack.enter_context(files.locked(lock, "Quit that one first"))
        except PavError as error:
            raise PavError(f"Another trials is at work: {error.cause}", error.remedy) from None
        yield


def _read(path: Path, plan: Plan) -> _Stored:
    another = "give another name:= to begin a new series"
    try:
        stored = _Stored.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise PavError(
            f"{path} is damaged ({error.errors()[0]['msg']})", f"Restore it, or {another}"
        ) from None
    if stored.format_version > FORMAT_VERSION:
        raise PavError(f"{path} has format version {stored.format_version}", "Update PAV")
    for key, before in stored.plan:
        if before != getattr(plan, key):
            raise PavError(
                f"The series in {path} began with {key} {before!r}, not {getattr(plan, key)!r}",
                f"Use the same to resume it, or {another}",
            )
    return stored
