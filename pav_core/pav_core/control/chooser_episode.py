"""Feeds the episode loop from a user's own loop, which asks the policy and steps the robot itself."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any, NamedTuple

from pav_core.control.actuator import ActionQueue
from pav_core.control.asking import check_signals
from pav_core.control.chooser_inputs import Inputs
from pav_core.control.loop import Due, EpisodeLoop
from pav_core.control.selectors.base import Selector
from pav_core.policies.contexts import build_context, name_source, require_cameras
from pav_core.records.arrays import Floats
from pav_core.records.episode import DISCARDED, LABELLED, Boundary, Check, EpisodeInfo, Outcome
from pav_core.records.errors import AlarmStop, PavError
from pav_core.records.observation import Observation
from pav_core.records.plugins import tell_exception
from pav_core.records.proposal import Choice, Proposal
from pav_core.records.user_values import read_success

if TYPE_CHECKING:
    from pav_core.control.chooser_bag import ChooserBag


class _Seen(NamedTuple):
    """The latest observation, made after `step` actions."""

    step: int
    observation: Observation
    context: Floats | None
    """From the episode's context source, if the user gave it or a query needed it."""


class Episode:
    """One episode of your loop. `Chooser.episode` makes it.

    Pass each chunk to `prefix` and execute the actions that it yields. Call `observe` after each action, and
    `label` when you know the outcome. Call all of them from one thread.

    Attributes:
        choice: The latest choice, or None before the first. It has `horizon`, `reason` and, from a verifier,
            `scores`, `value` and `alarm`.
        checks: The checks in mid-prefix so far, each with `step`, `surprise`, `threshold`, `cut` and
            `skipped`. It stays empty unless the selector watches for surprises.
    """

    def __init__(
        self, info: EpisodeInfo, selector: Selector, inputs: Inputs, bag: "ChooserBag | None"
    ) -> None:
        self.choice: Choice | None = None
        self.checks: list[Check] = []
        self._info, self._selector, self._inputs, self._bag = info, selector, inputs, bag
        self._loop: EpisodeLoop[Floats] | None = None
        """Made at the first query, which shows the size of an action."""
        self._seen: _Seen
        self._prefixes = 0
        self._outcome: Outcome = "unlabelled"
        self._reason = ""
        self._has_ended = False

    @property
    def candidate(self) -> str:
        """The selector that runs this episode. With `learn` it is the one drawn, such as "fixed:25"."""
        return self._info.assignment.candidate if self._info.assignment else self._info.selector

    @property
    def step(self) -> int:
        """The number of actions executed so far."""
        return self._loop.step if self._loop else 0

    @property
    def bag(self) -> Path | None:
        """The folder of this episode's bag, or None if the Chooser has no `rollouts`."""
        return self._bag.path if self._bag else None

    def prefix(
        self, chunk: Any, *, state: Any, context: Any = None, images: Mapping[str, Any] | None = None
    ) -> Iterator[Floats]:
        """Choose a horizon for a chunk, and yield that many of its actions, unchanged.

        An action counts as executed once it has been yielded, so you may stop early. A selector that watches
        for surprises may also end the prefix early.

        Args:
            chunk: H actions of A numbers each, as an (H, A) or (1, H, A) array or tensor. It may also be a
                mapping with the chunk under "actions" and a context under "context".
            state: The observation that the policy saw: a vector, or a mapping of arrays and pictures. Its
                keys and shapes must be the same in every call.
            context: A vector of the policy's own features. Give it with every chunk or with none. Without
                it, PAV builds a context from the state, the pictures and the instruction.
            images: Pictures by camera name, if `state` does not hold them.

        Returns:
            An iterator over NumPy arrays of shape (A,). The next call of `prefix` ends it.

        Raises:
            PavError: An input has the wrong shape, holds NaN, or does not fit the verifier.
            AlarmStop: The selector is `pav:stop=true`, and the episode looks lost.
        """
        self._check_open()
        if self._bag and self._bag.is_closed:
            raise PavError(
                "This episode was completed when the verdict was read after its label",
                "Read `verdict` only once the episode is over",
            )
        reply = self._inputs.reply(chunk)
        given = self._inputs.context(reply.context if context is None else context)
        observation = self._inputs.observation(state, images, self._info.instruction, pictures=True)
        self._inputs.announce(has_images=images is not None)
        loop = self._loop = self._loop or self._start(observation, given, reply.actions.shape[1])
        reply = replace(reply, context=self._context_of_query(observation, given))
        check_signals(reply, self._selector.needs, self.candidate)
        self._seen = _Seen(loop.step, observation, reply.context)
        self._prefixes += 1
        loop.ask_again()
        try:
            self._answer(loop, reply)
        except AlarmStop as stop:
            self._outcome, self._reason = "aborted", str(stop)
            raise
        return self._actions(loop, self._prefixes)

    def observe(self, *, state: Any, context: Any = None, images: Mapping[str, Any] | None = None) -> None:
        """Tell PAV what the last action led to. The arguments are those of `prefix`.

        PAV copies what it keeps, so you may fill the same arrays again.
        """
        self._check_open()
        given = self._inputs.context(context)
        wanted = bool(self._bag or self._selector.watch)
        observation = self._inputs.observation(state, images, self._info.instruction, pictures=wanted)
        if (loop := self._loop) and loop.running and loop.step > loop.running.step:
            self._seen = _Seen(loop.step, observation, None if self._info.context_source else given)

    def label(self, success: Any) -> None:
        """Say whether the episode succeeded. The label is on the disk when this returns.

        You can call it inside the `with` block or after it, and call it again to correct the label.

        Args:
            success: True or False, 1 or 0, an array or tensor that holds one of them, or robomimic's
                `{"task": ...}`. Anything else is refused.
        """
        self._set_outcome("success" if read_success(success, "The label") else "failure")

    def unlabel(self) -> None:
        """Take back `label` or `discard`. An episode without a label does not count."""
        self._set_outcome("unlabelled")

    def discard(self) -> None:
        """Leave the episode out of learning and of every comparison. Its bag is kept.

        Use it only when the policy is not to blame, as when the scene was set up wrongly. Discarding the
        policy's failures makes their candidate look better than it is.
        """
        self._set_outcome("aborted", DISCARDED)

    def _set_outcome(self, outcome: Outcome, reason: str = "") -> None:
        self._outcome, self._reason = outcome, reason
        if self._bag:
            self._store_last_look()
            self._bag.label(outcome, reason)

    def _end(self, error: BaseException | None) -> None:
        """For the Chooser, when the block ends. An exception aborts an episode that has no outcome yet."""
        self._has_ended = True
        if error and self._outcome == "unlabelled":
            reason = str(error) if isinstance(error, PavError) else tell_exception(error)
            self._outcome, self._reason = "aborted", " ".join(reason.split())
        self._close_bag()

    def _close_bag_if_labelled(self) -> None:
        """For the Chooser, before it reads the bags: one that is still open does not count."""
        if self._outcome in LABELLED:
            self._close_bag()

    def _close_bag(self) -> None:
        if self._bag:
            try:
                self._store_last_look()
            finally:
                self._bag.close(self._outcome, self._reason)

    def _start(self, observation: Observation, given: Floats | None, action_size: int) -> EpisodeLoop[Floats]:
        needs, inputs = self._selector.needs, self._inputs
        if inputs.context_source is None:
            inputs.context_source = name_source(observation.images) if given is None else ""
        usual_source = self._info.context_source or inputs.context_source
        source = needs.context_source if "context" in needs.signals else usual_source
        self._info = replace(self._info, context_source=source)
        loop = EpisodeLoop(self._info, self._selector, ActionQueue(action_size))
        if self._bag:
            self._bag.open(self._info)
        return loop

    def _context_of_query(self, observation: Observation, given: Floats | None) -> Floats | None:
        if source := self._info.context_source:
            require_cameras(source, observation)
            return build_context(source, observation) if "context" in self._selector.needs.signals else None
        if given is None:
            raise PavError(
                "No context came with this chunk, but the verifier or earlier chunks had the policy's own",
                "Pass `context` to every `prefix`",
            )
        return given

    def _actions(self, loop: EpisodeLoop[Floats], prefix: int) -> Iterator[Floats]:
        while prefix == self._prefixes and not self._has_ended and self._answer(loop):
            action = loop.tick(self._seen.observation.state).copy()
            self._store(loop)  # Last, so that the writing thread works while the robot moves.
            yield action
        self._store(loop)

    def _answer(self, loop: EpisodeLoop[Floats], reply: Proposal | None = None) -> bool:
        """Do what the loop asks for. False if it asks for a query, and the user has yet to make it."""
        step, observation, context = self._seen
        for due in loop.due():
            if due is Due.CHECK:
                loop.heed(loop.check(loop.step, observation if step == loop.step else None, context))
            elif due is Due.BOUNDARY:
                self._keep_boundary(loop)
            elif due is Due.QUERY:
                if reply is None:
                    return False
                loop.receive(decision := loop.decide(step, observation, reply, perf_counter))
                self.choice = decision.choice
        return True

    def _keep_boundary(self, loop: EpisodeLoop[Floats]) -> None:
        step, observation, context = self._seen
        if self._bag and step == loop.step:
            loop.keep(Boundary(step, observation.state, observation.images, context))

    def _store_last_look(self) -> None:
        if self._loop and self.choice:
            self._keep_boundary(self._loop)
            self._store(self._loop, at_end=True)

    def _store(self, loop: EpisodeLoop[Floats], *, at_end: bool = False) -> None:
        for event in loop.take_events(at_end=at_end):
            if isinstance(event, Check):
                self.checks.append(event)
            if self._bag:
                self._bag.add(event)

    def _check_open(self) -> None:
        if self._has_ended:
            raise PavError("The episode has ended", "Make this call inside its `with` block")
