"""A `Chooser` in the place of openpi's ActionChunkBroker."""

import atexit
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from types import TracebackType
from typing import Any

import numpy as np

from pav_core.control.chooser import Chooser
from pav_core.control.chooser_episode import Episode
from pav_core.control.selectors.spec import Spec
from pav_core.records.arrays import Floats
from pav_core.records.errors import PavError
from pav_core.records.observation_reader import text_in


class ActionChunkBroker:
    """Replaces openpi's `ActionChunkBroker`: it returns one action at a time, and PAV decides when to query.

    ```python
    broker = ActionChunkBroker(client, action_horizon=8, selector="learn", rollouts="runs/bags")
    while not done:
        obs, done, success = robot.step(broker.infer(obs)["actions"])
    broker.label(success, obs)
    print(broker.verdict)
    ```

    An episode starts with `infer`, and ends with `label`, with `reset` or with the program. Inside a
    `with broker:` block, an exception ends it as aborted. Given only a policy and `action_horizon`, it
    executes that many actions of each chunk, and passes observations on without reading them.

    Args:
        policy: An object whose `infer(obs)` returns a mapping with the chunk under "actions", such as
            openpi's `WebsocketClientPolicy`.
        action_horizon: The horizon that you run today. It is the baseline.
        selector: As for `Chooser`. The default is "pav" with a `verifier`, and else the fixed horizon.
        task: A name for the task.
        **options: Further arguments of `Chooser`, such as `rollouts`, `verifier` and `ignore`.

    Attributes:
        task: The task of the next episode. Set it between episodes when the task changes.
        episode: The episode under way or the last one, for correcting its label. None before the first.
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
        self.task = task
        self.episode: Episode | None = None
        self._policy = policy
        card = {"signals": ["context"]}
        if hasattr(policy, "get_server_metadata"):
            # Another server may mean something else by `context`, so it counts only where it was announced.
            card = policy.get_server_metadata().get("pav", {})
        selector = selector or ("pav" if options.get("verifier") else f"fixed:{action_horizon}")
        self._chooser = Chooser(
            selector, **{"baseline": action_horizon, "fingerprint": card.get("fingerprint", ""), **options}
        )
        is_plain = Spec.parse(selector).name == "fixed" and not options.get("verifier")
        self._reads_observations = not is_plain or options.get("rollouts") is not None
        self._takes_context = self._reads_observations and "context" in card.get("signals", ())
        self._block = ExitStack()
        self._running: Episode | None = None
        self._results: Iterator[Any] = iter(())

    @property
    def verdict(self) -> str | None:
        """As `Chooser.verdict`."""
        return self._chooser.verdict

    def infer(self, obs: dict[str, Any]) -> dict[str, Any]:
        """The policy's reply, cut down to the next step. The policy is asked when a prefix is used up."""
        state = self._state_in(obs)
        if not self._running:
            block = self._chooser.episode(self.task, instruction=text_in(state))
            self.episode = self._running = self._block.enter_context(block)
            atexit.register(self._end_with_program)
        self._running.observe(state=state)
        if (result := next(self._results, None)) is None:
            chunk = reply = self._policy.infer(obs)
            if isinstance(reply, Mapping) and not self._takes_context:
                chunk = {**reply, "context": None}
            self._results = _results(reply, self._running.prefix(chunk, state=state))
            result = next(self._results)
        return result  # type: ignore[no-any-return]

    def label(self, success: Any, obs: dict[str, Any] | None = None) -> None:
        """End the episode with this outcome.

        Args:
            success: As for `Episode.label`.
            obs: The observation that the last action led to, if you have it.
        """
        if not (episode := self._running):
            raise PavError("There is no episode to label", "Call `label` once, before `reset`")
        try:
            if obs is not None:
                episode.observe(state=self._state_in(obs))
        finally:  # A faulty last observation must not cost the label.
            episode.label(success)
            self._end(None)

    def reset(self) -> None:
        """End the episode under way, and reset the policy.

        The episode has no label. It is aborted if an exception is being handled, as in `except` or `finally`:
        a collision that the program survives must still count against the horizon that led to it.
        """
        self._end(sys.exc_info()[1])
        self._policy.reset()

    def close(self) -> None:
        """End the episode under way as `reset` does, and close the Chooser. The program's end does so too."""
        self._end(sys.exc_info()[1])
        self._chooser.close()

    def __enter__(self) -> "ActionChunkBroker":
        return self

    def __exit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> None:
        self._end(error)

    def _state_in(self, obs: dict[str, Any]) -> dict[str, Any]:
        return obs if self._reads_observations else {}

    def _end(self, error: BaseException | None) -> None:
        atexit.unregister(self._end_with_program)
        self._running, self._results = None, iter(())
        self._block.__exit__(type(error) if error else None, error, error.__traceback__ if error else None)

    def _end_with_program(self) -> None:
        self._end(getattr(sys, "last_value", None))  # Set by an exception that nothing caught.


def _results(reply: Any, actions: Iterator[Floats]) -> Iterator[Any]:
    """For each action, the reply with one step of every array that runs along the chunk."""
    for step, action in enumerate(actions):
        if not isinstance(reply, Mapping):
            yield action
        elif isinstance(chunk := reply["actions"], np.ndarray) and chunk.ndim == 2:
            yield _at(reply, step, len(chunk))
        else:
            yield {**reply, "actions": action}


def _at(part: Any, step: int, length: int) -> Any:
    if isinstance(part, Mapping):
        return {key: one if key == "context" else _at(one, step, length) for key, one in part.items()}
    return part[step, ...] if isinstance(part, np.ndarray) and part.shape[:1] == (length,) else part
