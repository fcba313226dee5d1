"""The episode loop, driven by a user who asks the policy and steps the robot themselves."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from time import perf_counter
from typing import Any

import numpy as np

from pav_core.control.actuator import ActionQueue
from pav_core.control.asking import check_signals
from pav_core.control.loop import Due, EpisodeLoop
from pav_core.control.selectors.base import Selector
from pav_core.policies.base import PolicyInfo
from pav_core.policies.contexts import STATE, build_context, name_source
from pav_core.policies.python_callable import NATIVE, SIGNALS, read_context, read_reply
from pav_core.records.arrays import Floats, Image
from pav_core.records.episode import Boundary, Check, Decision, EpisodeInfo, EpisodeRecord
from pav_core.records.errors import AlarmStop, PavError
from pav_core.records.limits import check_size
from pav_core.records.observation import IMAGE_SIZE, Observation, pictures_in, state_in
from pav_core.records.proposal import Choice, Proposal


class OwnPolicy:
    """What is known of the user's policy. It holds every episode to the sizes of the first."""

    def __init__(self, fingerprint: str, *, joint_targets: bool) -> None:
        self.info = PolicyInfo("in your loop", fingerprint, frozenset(SIGNALS))
        if not joint_targets:
            self.info = replace(self.info, action_space=NATIVE)
        self.context_source: str | None = None
        self._sizes: dict[str, int] = {}

    def hold_to_size(self, name: str, size: int) -> None:
        if name not in self._sizes:
            check_size(f"{name} width", size)
            self._sizes[name] = size
        if size != self._sizes[name]:
            raise PavError(
                f"The {name} has changed its size from {self._sizes[name]} to {size}",
                "Keep it at one size, or make a Chooser with another folder for each",
            )


class OwnEpisode:
    """What `Chooser.episode` gives.

    In its methods `state` is a vector, or an observation that holds arrays and pictures under any keys.
    `context` is a vector of the policy's own features, and `images` maps camera names to RGB uint8 arrays.
    Without a context, PAV builds one from the state, the pictures and the instruction.
    """

    def __init__(self, info: EpisodeInfo, policy: OwnPolicy, selector: Selector, *, recording: bool) -> None:
        self.choice: Choice | None = None
        """The latest: the horizon, and with a verifier its scores, value and alarm."""
        self.checks: list[Check] = []
        """The looks in mid-prefix so far, of a verifier that watches."""
        self._record = EpisodeRecord(info, checks=self.checks)
        self._policy = policy
        self._selector = selector
        self._recording = recording
        self._loop: EpisodeLoop[Floats] | None = None
        self._prefixes = 0
        self._has_ended = False
        self._seen: tuple[int, Observation, Floats | None]
        """The latest step that was observed, with its observation and context."""

    def prefix(
        self, chunk: Any, *, state: Any, context: Any = None, images: Mapping[str, Image] | None = None
    ) -> Iterator[Floats]:
        """The actions to execute of `chunk`: (H, A), or a mapping with `actions` and perhaps `context`.

        An action counts as executed once it has been yielded. You may stop early, and a surprise ends the
        prefix early too. With `pav:stop=true`, an episode that looks lost raises `AlarmStop`.
        """
        reply = read_reply(chunk)
        context = reply.context if context is None else context
        observation, given = self._read(state, context, images, keep=bool(self._selector.watch))
        self._policy.hold_to_size("action", reply.actions.shape[1])
        loop = self._loop = self._loop or self._start(observation, given, reply.actions.shape[1])
        if loop.out_of_steps:
            raise PavError(
                f"The episode has reached {loop.step} steps, the most that a bag holds", "End episodes sooner"
            )
        if given is None and not loop.info.context_source:
            raise PavError(
                "No context came with this chunk, but the verifier or earlier chunks had the policy's own",
                "Pass `context` to every `prefix`",
            )
        source, context = loop.info.context_source, given
        if source:
            needed = "context" in self._selector.needs.signals
            context = build_context(source, observation) if needed else None
        self._seen = loop.step, observation, given
        self._prefixes += 1
        loop.ask_again()
        try:
            self._serve(loop, replace(reply, context=context))
        except AlarmStop as stop:
            self._record.outcome, self._record.reason = "aborted", str(stop)
            raise
        return self._actions(loop, self._prefixes)

    def observe(self, *, state: Any, context: Any = None, images: Mapping[str, Image] | None = None) -> None:
        """What the last action led to."""
        observation, given = self._read(state, context, images)
        if (loop := self._loop) and loop.running and loop.step > loop.running.step:
            self._seen = loop.step, observation, given

    def label(self, success: bool) -> None:
        self._check_open()
        if np.ndim(success) or success not in (True, False):
            raise PavError(f"The label is {success!r:.40}", "Give True for a success and False for a failure")
        self._record.outcome = "success" if success else "failure"

    def end(self) -> EpisodeRecord:
        """For the Chooser. Nothing can be added after it."""
        self._has_ended = True
        if self._loop and self.choice:
            self._keep_boundary(self._loop)
            self._store(self._loop, at_end=True)
        return self._record

    def _start(
        self, observation: Observation, context: Floats | None, action_size: int
    ) -> EpisodeLoop[Floats]:
        policy, needs = self._policy, self._selector.needs
        if policy.context_source is None:
            if "context" in needs.signals:
                policy.context_source = needs.context_source
            else:
                policy.context_source = name_source(observation.images) if context is None else ""
        self._record.info = replace(self._record.info, context_source=policy.context_source)
        return EpisodeLoop(self._record.info, self._selector, ActionQueue(action_size))

    def _actions(self, loop: EpisodeLoop[Floats], prefix: int) -> Iterator[Floats]:
        while prefix == self._prefixes and not (loop.out_of_steps or self._has_ended) and self._serve(loop):
            action = loop.tick(self._seen[1].state)
            self._store(loop)
            yield action.copy()

    def _serve(self, loop: EpisodeLoop[Floats], proposal: Proposal | None = None) -> bool:
        step, observation, given = self._seen
        try:
            for due in loop.due():
                if due is Due.CHECK:
                    loop.heed(loop.check(loop.step, observation if step == loop.step else None, given))
                elif due is Due.BOUNDARY:
                    self._keep_boundary(loop)
                elif due is Due.QUERY:
                    if proposal is None:
                        return False
                    check_signals(proposal, self._selector.needs, loop.info.selector)
                    loop.receive(decision := loop.decide(step, observation, proposal, perf_counter))
                    self.choice = decision.choice
        finally:
            self._store(loop)
        return True

    def _store(self, loop: EpisodeLoop[Floats], *, at_end: bool = False) -> None:
        record = self._record
        for event in loop.take_events(at_end=at_end):
            if isinstance(event, Check):
                self.checks.append(event)
            elif not self._recording:
                continue
            elif isinstance(event, Boundary):
                record.boundaries[event.step] = event
            elif isinstance(event, Decision):
                if record.decisions and record.decisions[-1].step == event.step:  # None of it was executed.
                    record.decisions.pop()
                record.decisions.append(event)
            else:
                record.steps.append(event)

    def _read(
        self, state: Any, context: Any, images: Mapping[str, Image] | None, *, keep: bool = False
    ) -> tuple[Observation, Floats | None]:
        """Copies, since a driver may fill the same arrays again. Of pictures, only those that are kept."""
        self._check_open()
        vector, given = state_in(state), read_context(context)
        self._policy.hold_to_size("state", len(vector))
        if given is not None:
            self._policy.hold_to_size("context", len(given))
        pictures = pictures_in(state) if images is None else _checked_pictures(images)
        if keep or self._recording:
            pictures = {camera: picture.copy() for camera, picture in pictures.items()}
        return Observation(pictures, vector, self._record.info.instruction), given

    def _keep_boundary(self, loop: EpisodeLoop[Floats]) -> None:
        step, observation, context = self._seen
        if not self._recording or step != loop.step:
            return
        if source := loop.info.context_source:
            context = build_context(source, observation) if source == STATE or observation.images else None
        pictures = {camera: _shrunk(picture) for camera, picture in observation.images.items()}
        loop.keep(Boundary(step, observation.state, pictures or None, context))

    def _check_open(self) -> None:
        if self._has_ended:
            raise PavError("The episode has ended", "Make this call inside its `with` block")


def _checked_pictures(images: Mapping[str, Image]) -> dict[str, Image]:
    if not isinstance(images, Mapping):
        raise PavError(f"`images` is a {type(images).__name__}", 'Name the cameras, as in {"front": picture}')
    pictures = {str(camera): np.asarray(picture) for camera, picture in images.items()}
    for camera, picture in pictures.items():
        if picture.dtype != np.uint8 or picture.shape[2:] != (3,) or not picture.size:
            raise PavError(
                f"The picture of {camera!r:.40} is {picture.dtype} with shape {picture.shape}",
                "Give RGB as uint8, with shape (height, width, 3)",
            )
    return pictures


def _shrunk(picture: Image) -> Image:
    """By a whole factor, to no less than policies look at: they stay in memory until the episode ends."""
    if (factor := max(picture.shape) // IMAGE_SIZE) < 2:
        return picture
    import PIL.Image

    return np.asarray(PIL.Image.fromarray(picture).reduce(factor))
