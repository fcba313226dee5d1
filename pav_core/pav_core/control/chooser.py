"""PAV in the user's own control loop."""

import logging
import math
import os
import sys
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from numbers import Integral, Real
from pathlib import Path

import numpy as np

from pav_core.control.chooser_episode import Episode
from pav_core.control.chooser_inputs import Inputs
from pav_core.control.choosing import open_selector
from pav_core.control.selectors.registry import parse_spec
from pav_core.control.selectors.spec import parse_baseline
from pav_core.policies.base import PolicyInfo
from pav_core.policies.python_callable import NATIVE
from pav_core.policies.replies import SIGNALS
from pav_core.records.episode import CONTROL_RATE, EpisodeInfo
from pav_core.records.errors import PavError
from pav_core.records.files import remove_stale_drafts
from pav_core.records.limits import MAX_CHUNK_LENGTH, MAX_STRIDE
from pav_core.records.observation_reader import text_in

_log = logging.getLogger(__name__)


class Chooser:
    """Chooses how many actions of each chunk your loop executes, and records each episode as a bag.

    ```python
    chooser = Chooser("learn", baseline="fixed:50", rollouts="runs/bags")
    obs, done = robot.reset(), False
    with chooser.episode(task="fold_towel") as episode:
        while not done:
            for action in episode.prefix(policy(obs), state=obs):
                obs, done, success = robot.step(action)
                episode.observe(state=obs)
                if done:
                    break
        episode.label(success)
    print(chooser.verdict)
    ```

    It never changes an action and applies no limits, so your loop has to keep the robot safe.

    Args:
        selector: How to choose: "learn", "pav" for a trained verifier, "fixed:N", or any other name that
            `--selector` takes.
        verifier: The folder that `pav train` wrote. "pav" runs it, and "learn" adds it to its candidates.
        rollouts: The folder for the bags. "learn" needs it. Without it nothing is written.
        baseline: The horizon that you run today, as "fixed:N" or N. "learn" needs it.
        tolerance: For "learn": the success that you would give up for fewer queries, as a share: 0.03 is
            three points.
        max_queries: For "learn": the most queries that an episode may take on average.
        control_rate: Actions a second. By default it is the verifier's own rate, or else 15. A verifier
            refuses a rate that it was not trained at.
        fingerprint: Any text that names the policy's weights, which PAV cannot see from here. A verifier
            refuses another fingerprint than that of its training episodes.
        ignore: Keys of the observation to leave out of the state and the cameras. Write a nested key as
            "outer/inner".
        chunk_length: The number of actions in a chunk, if you know it. A horizon that is too long is then
            refused at once.
        robot: A name for the robot, which is stored in the bags.
        stride: The steps between two recorded observations. "learn" and a verifier choose their own.
        seed: Fixes the selector's random draws.
        joint_targets: Whether states and actions are a Franka's joints and gripper, as some rivals need.

    Raises:
        PavError: An argument is invalid, or `rollouts` cannot be written to.
    """

    def __init__(
        self,
        selector: str,
        *,
        verifier: str | os.PathLike[str] | None = None,
        rollouts: str | os.PathLike[str] | None = None,
        baseline: str | int | None = None,
        tolerance: float | None = None,
        max_queries: float | None = None,
        control_rate: float | None = None,
        fingerprint: str = "",
        ignore: str | Iterable[str] = (),
        chunk_length: int | None = None,
        robot: str = "",
        stride: int | None = None,
        seed: int | None = None,
        joint_targets: bool = False,
    ) -> None:
        if control_rate is not None and not (isinstance(control_rate, Real) and 0 < control_rate < math.inf):
            raise PavError(f"The control rate is {control_rate!r:.40}", "Give the actions a second, above 0")
        if baseline is not None:
            baseline = parse_baseline(baseline if isinstance(baseline, str) else f"fixed:{baseline}")
        chunk_length = _whole_number("chunk length", chunk_length, MAX_CHUNK_LENGTH)
        policy = PolicyInfo(
            "in your loop", str(fingerprint), frozenset(SIGNALS), chunk_length=chunk_length or 0
        )
        if not joint_targets:
            policy = replace(policy, action_space=NATIVE)
        self._folder = None if rollouts is None else Path(rollouts).expanduser().resolve()
        self._selector = open_selector(
            selector,
            policy,
            None if verifier is None else Path(verifier),
            baseline=baseline,
            stride=_whole_number("stride", stride, MAX_STRIDE),
            rollouts=self._folder,
            seed=seed,
            tolerance=tolerance,
            max_queries=max_queries,
        )
        self._close = weakref.finalize(self, self._selector.close)
        if self._folder:
            _make_writable_folder(self._folder)
            remove_stale_drafts(self._folder)
            from pav_core.control.chooser_bag import ChooserBag  # Only recording needs its slow imports.

            self._open_bag = ChooserBag
        spec = parse_spec(selector)
        self._runs_a_verifier, self._learns = spec.name == "pav", spec.name == "learn"
        self._warnings: set[str] = set()
        self._warn_unless_deployed("")
        self._inputs = Inputs([ignore] if isinstance(ignore, str) else ignore)
        self._rng = np.random.default_rng(seed)
        self._episode: Episode | None = None
        self._info = EpisodeInfo(
            episode_id="",
            task="",
            instruction="",
            selector=str(spec),
            max_steps=sys.maxsize,
            seed=0,
            initial_state_id="",
            policy_fingerprint=policy.fingerprint,
            action_space=policy.action_space,
            robot=str(robot),
            control_rate=float(control_rate or self._selector.control_rate or CONTROL_RATE),
            stride=self._selector.stride,
            baseline=getattr(self._selector, "baseline", baseline) or 0,
        )

    @property
    def verdict(self) -> str | None:
        """What measured episodes say, in words, or None for a selector that has no verdict.

        With "learn" it is about the task of the latest episode, and includes the last labelled episode. So
        reading it after `label` completes that episode, even inside its block. With "pav" it is the verdict
        that is stored with the verifier.
        """
        return self.verdict_on("")

    def verdict_on(self, task: str) -> str | None:
        """As `verdict`, for one task."""
        if self._episode and self._learns:
            self._episode._close_bag_if_labelled()
        return self._selector.verdict(task)

    @contextmanager
    def episode(self, task: str = "task", *, instruction: str = "", scene: object = "") -> Iterator[Episode]:
        """Start an episode, in a `with` block. Its bag is written as it runs, and is complete afterwards.

        If an exception or a killed process ends an episode that has no label, it is recorded as aborted and
        counts as a failure. An episode that ends normally without a label does not count.

        Args:
            task: A name for the task. "learn" and verifiers treat each task on its own.
            instruction: The words that the policy is given, if any.
            scene: A name or number that is equal for episodes with the same starting scene. Training keeps
                them on one side of its held-out split.
        """
        if self._episode:
            raise PavError(
                "This Chooser is in an episode already", "End that one, or make a Chooser for each"
            )
        if not self._close.alive:
            raise PavError("This Chooser is closed", "Make a new one; it goes on from the same bags")
        if not (isinstance(instruction, str | None) or text_in(instruction)):
            raise PavError(f"The instruction is {instruction!r:.60}", "Give it as a str")
        info = replace(
            self._info,
            episode_id=f"{task}-{datetime.now():%Y%m%d-%H%M%S-%f}-{os.urandom(2).hex()}",
            task=str(task),
            instruction=text_in(instruction),
            seed=int(self._rng.integers(2**31)),
            initial_state_id=str(scene),
        )
        selector, info = self._selector.assign(info)
        info = replace(info, stride=selector.stride)
        self._warn_unless_deployed(info.task)
        bag = self._open_bag(self._folder, info) if self._folder else None
        episode = self._episode = Episode(info, selector, self._inputs, bag)
        try:
            yield episode
        except BaseException as error:
            try:
                episode._end(error)
            except PavError as fault:  # It must not hide the user's own exception.
                if fault is not error:
                    _log.warning("%s", fault)
            raise
        else:
            episode._end(None)
            self._warn_of_skipped_checks(episode)
        finally:
            self._episode = None

    def close(self) -> None:
        """Stop any training that "learn" runs in the background. The end of the program does this too."""
        self._close()

    def __enter__(self) -> "Chooser":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _warn_unless_deployed(self, task: str) -> None:
        verdict = self._selector.verdict(task) if self._runs_a_verifier else None
        if verdict and not verdict.startswith("Verdict: deploy"):
            self._warn_once(verdict, about=verdict)

    def _warn_of_skipped_checks(self, episode: Episode) -> None:
        if episode.checks and all(check.skipped for check in episode.checks):
            self._warn_once(
                f"All {len(episode.checks)} checks in mid-prefix were skipped. Call `observe` after each "
                "action, with the cameras of the recorded episodes, or write pav:watch=false.",
                about="checks",
            )

    def _warn_once(self, text: str, *, about: str) -> None:
        if about not in self._warnings:
            self._warnings.add(about)
            _log.warning("%s", text)


def _whole_number(name: str, value: int | None, most: int) -> int | None:
    if value is not None and not (isinstance(value, Integral) and 1 <= value <= most):
        raise PavError(f"The {name} is {value!r:.40}", f"Give a whole number from 1 to {most}")
    return None if value is None else int(value)


def _make_writable_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        fault = "" if os.access(folder, os.W_OK) else "Permission denied"
    except OSError as error:
        fault = str(error.strerror)
    if fault:
        raise PavError(f"Cannot record in {folder}: {fault}", "Give a folder that you can write to")
