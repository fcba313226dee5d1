"""The episode loop, driven by a user who asks the policy and steps the robot themselves."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from time import perf_counter
from typing import Any

import numpy as np

from pav_core.control.direct import DirectEpisode
from pav_core.control.selectors.base import Selector
from pav_core.policies.base import Policy, PolicyInfo
from pav_core.policies.contexts import STATE, name_source
from pav_core.policies.python_callable import NATIVE, SIGNALS, read_context, read_reply
from pav_core.records.arrays import Floats, Image
from pav_core.records.episode import Check, EpisodeInfo, EpisodeRecord
from pav_core.records.errors import AlarmStop, PavError
from pav_core.records.limits import check_size
from pav_core.records.observation import IMAGE_SIZE, Observation, pictures_in, state_in
from pav_core.records.proposal import NO_NEEDS, Choice, Needs, Proposal


class OwnPolicy(Policy):
    """Hands the loop the reply that the user got, and holds every episode to the sizes of the first."""

    reply: Proposal

    def __init__(self, fingerprint: str, *, joint_targets: bool) -> None:
        self.info = PolicyInfo("in your loop", fingerprint, frozenset(SIGNALS))
        if not joint_targets:
            self.info = replace(self.info, action_space=NATIVE)
        self.context_source: str | None = None
        self._sizes: dict[str, int] = {}

    def propose(
        self, observation: Observation, *, seed: int | None = None, needs: Needs = NO_NEEDS
    ) -> Proposal:
        return self.reply

    def encode(self, observation: Observation) -> Floats:
        raise PavError("PAV cannot ask this loop's policy for a context", "Pass it as `context`")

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
        self._loop: DirectEpisode | None = None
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
        self._policy.reply = replace(reply, context=given)
        decision = loop.query(observation, perf_counter)
        self.choice, self._seen = decision.choice, (loop.step, observation, given)
        if self._recording:
            decisions = self._record.decisions
            if decisions and decisions[-1].step == decision.step:  # None of that chunk was executed.
                decisions.pop()
            decisions.append(decision)
            self._keep_boundary(loop)
        try:
            loop.begin(decision)
        except AlarmStop as stop:
            self._record.outcome, self._record.reason = "aborted", str(stop)
            raise
        return self._actions(loop, loop.queries)

    def observe(self, *, state: Any, context: Any = None, images: Mapping[str, Image] | None = None) -> None:
        """What the last action led to."""
        observation, given = self._read(state, context, images)
        if (loop := self._loop) and self.choice and loop.step > loop.query_step:
            self._seen = loop.step, observation, given
            if self._recording and loop.at_boundary:
                self._keep_boundary(loop)

    def label(self, success: bool) -> None:
        self._check_open()
        if np.ndim(success) or success not in (True, False):
            raise PavError(f"The label is {success!r:.40}", "Give True for a success and False for a failure")
        self._record.outcome = "success" if success else "failure"

    def end(self) -> EpisodeRecord:
        """For the Chooser. Nothing can be added after it."""
        self._has_ended = True
        if self._recording and self._loop and self.choice and self._seen[0] == self._loop.step:
            self._keep_boundary(self._loop)
        return self._record

    def _start(self, observation: Observation, context: Floats | None, action_size: int) -> DirectEpisode:
        policy, needs = self._policy, self._selector.needs
        if policy.context_source is None:
            if "context" in needs.signals:
                policy.context_source = needs.context_source
            else:
                policy.context_source = name_source(observation.images) if context is None else ""
        self._record.info = replace(self._record.info, context_source=policy.context_source)
        return DirectEpisode(self._record.info, policy, self._selector, action_size)

    def _actions(self, loop: DirectEpisode, query: int) -> Iterator[Floats]:
        while loop.queries == query and not (loop.needs_query or loop.out_of_steps or self._has_ended):
            if loop.wants_check and self._is_cut(loop):
                return
            executed = loop.take(self._seen[1].state)
            if self._recording:
                self._record.steps.append(executed)
            yield executed.target.copy()

    def _is_cut(self, loop: DirectEpisode) -> bool:
        step, observation, given = self._seen
        source = loop.info.context_source or (self._selector.watch and self._selector.watch.source)
        is_seen = step == loop.step and (given is not None or source)
        context = None if loop.info.context_source else given
        check = loop.heed(loop.check(observation if is_seen else None, loop.step, context))
        self.checks.append(check)
        return check.cut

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

    def _keep_boundary(self, loop: DirectEpisode) -> None:
        step, observation, given = self._seen
        source = loop.info.context_source
        can_build = source == STATE or bool(source and observation.images)
        boundary = loop.boundary(
            observation, None if source else given, context_wanted=can_build, images_wanted=False
        )
        pictures = {camera: _shrunk(picture) for camera, picture in observation.images.items()}
        self._record.boundaries[step] = replace(boundary, images=pictures or None)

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
