"""PAV in the user's own control loop."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import numpy as np

from pav_core.control.own_episode import OwnEpisode, OwnPolicy
from pav_core.control.selectors.registry import make_selector, parse_spec, verdict_line
from pav_core.control.selectors.spec import parse_baseline
from pav_core.records.episode import CONTROL_RATE, STRIDE, EpisodeInfo, EpisodeRecord
from pav_core.records.errors import PavError
from pav_core.records.limits import MAX_STRIDE
from pav_core.records.plugins import tell_exception
from pav_core.rollouts.layout import MAX_EPISODE_STEPS

_log = logging.getLogger(__name__)


class Chooser:
    """Chooses how much of each chunk to execute, and records the episodes as bags.

    ```python
    chooser = Chooser("random", rollouts="runs/bags")  # Later: Chooser("pav", verifier="runs/verifier")
    with chooser.episode(task="fold_towel") as episode:
        while not done:
            for action in episode.prefix(policy(obs), state=obs):
                obs, done, success = robot.step(action)
                episode.observe(state=obs)
                if done:
                    break
        episode.label(success)
    ```

    It applies no limit to the actions: they come back as the policy gave them.
    """

    def __init__(
        self,
        selector: str,
        *,
        verifier: str | os.PathLike[str] | None = None,
        rollouts: str | os.PathLike[str] | None = None,
        baseline: str | int | None = None,
        stride: int = STRIDE,
        seed: int | None = None,
        fingerprint: str = "",
        control_rate: float = CONTROL_RATE,
        joint_targets: bool = False,
    ) -> None:
        """`selector` is any name that `--selector` takes. Without `rollouts`, a folder, nothing is written.

        `baseline` is the horizon that you run today, as `fixed:N` or N. `stride` is the number of steps in a
        block; a verifier brings its own. `seed` fixes the selector's draws. `fingerprint` is any text that
        names the policy's weights: a verifier then refuses others. `control_rate`, in Hz, times the bags.
        `joint_targets` says that states and actions are a Franka's joints and gripper, as some rivals need.
        """
        if not isinstance(stride, int | np.integer) or not 1 <= stride <= MAX_STRIDE:
            raise PavError(f"The stride is {stride!r:.40}", f"Give a whole number from 1 to {MAX_STRIDE}")
        if not 0 < control_rate < np.inf:
            raise PavError(f"The control rate is {control_rate}", "Give the steps a second, above 0")
        if baseline is not None:
            baseline = parse_baseline(baseline if isinstance(baseline, str) else f"fixed:{baseline}")
        self._policy = OwnPolicy(fingerprint, joint_targets=joint_targets)
        self._selector = make_selector(
            selector,
            self._policy.info,
            None if verifier is None else Path(verifier),
            baseline=baseline,
            stride=int(stride),
        )
        self.verdict = verdict_line(self._selector)
        """What `pav train` concluded about the verifier, in words; None without a verifier."""
        if self.verdict and not self.verdict.startswith("Verdict: deploy"):
            _log.warning("%s", self.verdict)
        self._folder = None if rollouts is None else _writable_folder(Path(rollouts))
        self._rng = np.random.default_rng(seed)
        self._in_episode = self._has_warned = False
        self._info = EpisodeInfo(
            episode_id="",
            task="",
            instruction="",
            selector=str(parse_spec(selector)),
            max_steps=MAX_EPISODE_STEPS if self._folder else sys.maxsize,
            seed=0,
            initial_state_id="",
            policy_fingerprint=fingerprint,
            action_space=self._policy.info.action_space,
            robot="",
            control_rate=float(control_rate),
            stride=self._selector.stride,
            baseline=getattr(self._selector, "baseline", baseline) or 0,
        )

    @contextmanager
    def episode(
        self, task: str = "task", *, instruction: str = "", scene: object = ""
    ) -> Iterator[OwnEpisode]:
        """One episode, whose bag is written when the block ends: `aborted` if that is by an exception.

        Episodes with the same `scene` started alike, and stay on one side of a held-out split.
        """
        if self._in_episode:
            raise PavError(
                "This Chooser is in an episode already", "End that one, or make a Chooser for each"
            )
        info = replace(
            self._info,
            episode_id=f"{task}-{datetime.now():%Y%m%d-%H%M%S-%f}-{os.urandom(2).hex()}",
            task=str(task),
            instruction=instruction,
            seed=int(self._rng.integers(2**31)),
            initial_state_id=str(scene),
        )
        episode = OwnEpisode(info, self._policy, self._selector, recording=self._folder is not None)
        self._in_episode = True
        try:
            yield episode
        except BaseException as error:
            reason = str(error) if isinstance(error, PavError) else tell_exception(error)
            try:
                self._write(replace(episode.end(), outcome="aborted", reason=" ".join(reason.split())))
            except PavError as fault:  # It must not hide the user's own exception.
                _log.warning("%s", fault)
            raise
        else:
            self._write(episode.end())
            self._warn_of_blindness(episode)
        finally:
            self._in_episode = False

    def _warn_of_blindness(self, episode: OwnEpisode) -> None:
        if episode.checks and all(check.skipped for check in episode.checks) and not self._has_warned:
            self._has_warned = True
            _log.warning(
                "All %d checks in mid-prefix were skipped. Call `observe` after each action, with the "
                "cameras of the recorded episodes, or write pav:watch=false.",
                len(episode.checks),
            )

    def _write(self, record: EpisodeRecord) -> None:
        if self._folder:
            from pav_core.rollouts.bag import write_episode  # Its imports would delay the first decision.

            try:
                write_episode(self._folder, record)
            except OSError as error:
                raise PavError(
                    f"Cannot write the episode to {self._folder}: {error.strerror}",
                    "Free some space, or give another folder as `rollouts`",
                ) from None


def _writable_folder(path: Path) -> Path:
    folder = path.expanduser().resolve()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        fault = "" if os.access(folder, os.W_OK) else "Permission denied"
    except OSError as error:
        fault = str(error.strerror)
    if fault:
        raise PavError(f"Cannot record in {folder}: {fault}", "Give a folder that you can write to")
    return folder
