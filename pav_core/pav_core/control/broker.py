"""A `Chooser` in the place of openpi's ActionChunkBroker."""

import atexit
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from types import TracebackType
from typing import Any

import numpy as np

from pav_core.control.chooser import Chooser
from pav_core.control.own_episode import OwnEpisode
from pav_core.records.errors import PavError
from pav_core.records.observation import text_in


class ActionChunkBroker:
    """Takes and gives what openpi's does, and by default executes `action_horizon` steps of each chunk too.

    The state is every number in an observation, the cameras are its RGB uint8 arrays, and the instruction is
    its text. An episode starts with `infer`, and ends with `label`, with `reset` or with the program.
    """

    def __init__(
        self,
        policy: Any,
        action_horizon: int,
        selector: str | None = None,
        *,
        task: str = "task",
        **options: Any,
    ) -> None:
        """`options` go to a `Chooser` with `action_horizon` as its baseline. A `verifier` implies `pav`."""
        self._policy = policy
        self._task = task
        card = {"signals": ["context"]}
        if hasattr(policy, "get_server_metadata"):
            # Another server may mean something else by `context`, so it counts only where it was announced.
            card = policy.get_server_metadata().get("pav", {})
        self._takes_context = "context" in card.get("signals", ())
        self._chooser = Chooser(
            selector or ("pav" if options.get("verifier") else f"fixed:{action_horizon}"),
            **{"baseline": action_horizon, "fingerprint": card.get("fingerprint", ""), **options},
        )
        self._block = ExitStack()
        self._episode: OwnEpisode | None = None
        self._results: Iterator[dict[str, Any]] = iter(())

    def infer(self, obs: dict[str, Any]) -> dict[str, Any]:
        """The policy's reply for the next step. It is asked only when the chosen prefix is used up."""
        if not self._episode:
            self._episode = self._block.enter_context(
                self._chooser.episode(self._task, instruction=text_in(obs))
            )
            atexit.register(self._end_with_program)
        self._episode.observe(state=obs)
        if (result := next(self._results, None)) is None:
            reply = self._policy.infer(obs)
            chunk = reply if self._takes_context else {**reply, "context": None}
            actions = self._episode.prefix(chunk, state=obs)
            self._results = (_at(reply, step, len(reply["actions"])) for step, _ in enumerate(actions))
            result = next(self._results)
        return result

    def label(self, success: bool, obs: dict[str, Any] | None = None) -> None:
        """End the episode with this outcome. `obs` is what its last action led to."""
        if not self._episode:
            raise PavError("There is no episode to label", "Call `label` once, before `reset`")
        if obs is not None:
            self._episode.observe(state=obs)
        self._episode.label(success)
        self._end(None)

    def reset(self) -> None:
        self._end(None)
        self._policy.reset()

    def __enter__(self) -> "ActionChunkBroker":
        return self

    def __exit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> None:
        """An exception aborts the episode that is under way."""
        self._end(error)

    def _end(self, error: BaseException | None) -> None:
        atexit.unregister(self._end_with_program)
        self._episode, self._results = None, iter(())
        self._block.__exit__(type(error) if error else None, error, error.__traceback__ if error else None)

    def _end_with_program(self) -> None:
        self._end(getattr(sys, "last_value", None))  # Set by an exception that nothing caught.


def _at(part: Any, step: int, length: int) -> Any:
    """Of each array that runs along the chunk, one step."""
    if isinstance(part, Mapping):
        return {key: one if key == "context" else _at(one, step, length) for key, one in part.items()}
    return part[step, ...] if isinstance(part, np.ndarray) and part.shape[:1] == (length,) else part
