"""LeRobot's own inference, with the policy's queue emptied wherever PAV's prefix ends.

Every action that reaches the robot comes out of LeRobot's `select_action` and its processors. PAV reads a
copy of each chunk, and decides only when the policy plans again.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from lerobot.inference import SyncInferenceEngine
from lerobot.processor import TransitionKey
from lerobot.rollout import RolloutContext

from pav_core.control.chooser_episode import Episode
from pav_core.records.arrays import Floats
from pav_core.serving.lerobot_queue import PolicyQueue

Frame = dict[str, Any]
"""An observation under the keys of a LeRobot data set."""


class PrefixEngine(SyncInferenceEngine):  # type: ignore[misc]
    def __init__(self, ctx: RolloutContext) -> None:
        cfg, parts = ctx.runtime.cfg, ctx.policy
        super().__init__(
            parts.policy,
            parts.preprocessor,
            parts.postprocessor,
            ctx.data.dataset_features,
            ctx.data.ordered_action_keys,
            task=cfg.task,
            device=cfg.device,
            robot_type=ctx.hardware.robot_wrapper.robot_type,
        )
        self.queue = PolicyQueue(parts.policy, parts.postprocessor)
        self._postprocess = parts.postprocessor
        self._postprocess.register_before_step_hook(self._keep_normalised)
        self._normalised: torch.Tensor
        """The action that `select_action` gave last."""
        self._episode: Episode
        self._prefix: Iterator[Floats] = iter(())

    def try_out(self, frame: Frame) -> Floats:
        """One chunk, (H, A), of which nothing is executed. It shows faults early, and warms the model up."""
        return self._plan(frame)[1]

    def follow(self, episode: Episode) -> None:
        self._episode, self._prefix = episode, iter(())

    def observe(self, frame: Frame) -> None:
        self._episode.observe(**_seen(frame))

    def get_action(self, obs_frame: Frame) -> Any:
        self.observe(obs_frame)
        if next(self._prefix, None) is not None:
            return super().get_action(obs_frame)
        action, chunk = self._plan(obs_frame)
        self._prefix = self._episode.prefix(chunk, **_seen(obs_frame))
        next(self._prefix)
        return action

    def _plan(self, frame: Frame) -> tuple[Any, Floats]:
        """The first action as LeRobot gives it, and the whole chunk in the robot's units."""
        self.queue.drop()
        action = super().get_action(frame)
        # LeRobot's postprocessors change their state only for single actions, never for a chunk.
        with torch.inference_mode():
            chunk = self._postprocess(self.queue.chunk(self._normalised))
        return action, np.asarray(chunk[0].float().cpu())

    def _keep_normalised(self, step: int, transition: Any) -> None:
        if step == 0:
            self._normalised = transition[TransitionKey.ACTION]


def _seen(frame: Frame) -> dict[str, Any]:
    """The state and the colour cameras, by the robot's names. Depth maps go to the policy alone."""
    vectors = [value for value in frame.values() if value.ndim == 1]
    return {
        "state": np.concatenate(vectors) if vectors else np.zeros(1),
        "images": {
            key.removeprefix("observation.images."): value
            for key, value in frame.items()
            if value.shape[2:] == (3,)
        },
    }
