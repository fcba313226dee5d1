"""A LeRobot checkpoint with its processors, and requests in the form that its policy takes."""

import re
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lerobot.configs.policies import PreTrainedConfig
from lerobot.policies.factory import make_pre_post_processors
from lerobot.processor import (
    NormalizerProcessorStep,
    RenameObservationsProcessorStep,
    UnnormalizerProcessorStep,
)
from lerobot.utils.import_utils import register_third_party_plugins

from pav_core.policies.backend import MAX_HISTORY
from pav_core.policies.requests import read_image, read_prompt, read_state
from pav_core.policies.wire import Message
from pav_core.records.arrays import Floats
from pav_core.records.errors import PavError
from pav_core.serving.flow import loading
from pav_core.serving.lerobot_weights import COPY_AGAIN, load_policy, weights_fingerprint

FLOW_KINDS = ("pi0", "pi05", "smolvla")
"""The types whose context PAV can read."""
STATE = "observation.state"
ENVIRONMENT_STATE = "observation.environment_state"
_KINDS_WITHOUT_LANGUAGE = ("act", "diffusion", "tdmpc", "vqbet")
_MEMORY_SETTINGS = ("use_visual_memory", "use_proprioceptive_memory", "condition_on_past_actions")


class Checkpoint:
    def __init__(self, folder: Path) -> None:
        self.config = config = _read_config(folder)
        if not (folder / "policy_preprocessor.json").is_file():
            raise PavError(
                f"{folder} holds no policy_preprocessor.json, like checkpoints from before LeRobot 0.4",
                "Convert it with `python -m lerobot.processor.migrate_policy_normalization`",
            )
        # LeRobot prints while it loads, and standard output is for results.
        with loading(folder, COPY_AGAIN), redirect_stdout(sys.stderr):
            self.policy = load_policy(config, folder)
            self._preprocess, self.postprocess = make_pre_post_processors(
                config, str(folder), preprocessor_overrides={"device_processor": {"device": config.device}}
            )
        _check_statistics(self.postprocess, folder)
        self.name = f"lerobot:{config.type}"
        self.fingerprint = weights_fingerprint(folder)
        self.takes_language = config.type not in _KINDS_WITHOUT_LANGUAGE
        self.state_sizes = _state_sizes(config, self._preprocess)
        self.cameras, self._needed_cameras = _input_cameras(config, self._preprocess)

    def reset(self) -> None:
        """Forget earlier requests."""
        for part in (self.policy, self._preprocess, self.postprocess):
            part.reset()

    def batch(self, request: Message) -> dict[str, Any]:
        """A batch of one, preprocessed. The request's state holds the robot's, then the environment's."""
        pictures = tuple(key for key, value in request.items() if getattr(value, "ndim", 0) == 3)
        keys = _match_cameras(self.cameras, pictures, self._needed_cameras) if self.cameras else {}
        frame: dict[str, Any] = {
            camera: torch.tensor(read_image(request, key)).permute(2, 0, 1) / 255
            for camera, key in keys.items()
        }
        if sizes := self.state_sizes:
            state = read_state(request, sum(sizes.values()), "observation/state", STATE)
            frame |= zip(sizes, torch.tensor(state).float().split(list(sizes.values())), strict=True)
        if self.takes_language:
            frame["task"] = read_prompt(request, "prompt", "task")
        return dict(self._preprocess(frame))

    def actions(self, chunks: torch.Tensor) -> Floats:
        """(N, H, D), from the model's normalised units, for the request that `batch` saw last."""
        return np.asarray(self.postprocess(chunks).float().cpu())


def history_of(config: Any) -> int:
    """The number of control steps before a query that the policy looks at."""
    prefixes = ("", "image_", "state_")
    offsets = [getattr(config, f"{prefix}observation_delta_indices", None) or [0] for prefix in prefixes]
    return int(max(config.n_obs_steps - 1, -min(map(min, offsets))))


def _read_config(folder: Path) -> Any:
    if not (folder / "config.json").is_file():
        raise PavError(
            f"{folder} holds no config.json",
            "Name a checkpoint's pretrained_model folder, or one that `hf download` filled",
        )
    register_third_party_plugins()
    with loading(folder, COPY_AGAIN):
        config = PreTrainedConfig.from_pretrained(folder)
    if any(getattr(config, name, False) for name in _MEMORY_SETTINGS) or history_of(config) > MAX_HISTORY:
        raise PavError(
            f"The policy in {folder} remembers earlier frames or actions that a request does not carry",
            "Run it with `lerobot-rollout --strategy.type=pav`, where it sees every step",
        )
    config.device = "cuda" if torch.cuda.is_available() else "cpu"
    config.compile_model = False  # The tap needs the model's Python code to run at each query.
    if hasattr(config, "pretrained_backbone_weights"):
        config.pretrained_backbone_weights = None  # The checkpoint holds them, so nothing is downloaded.
    return config


def _check_statistics(postprocess: Any, folder: Path) -> None:
    """Without statistics LeRobot passes the normalised chunk on as if it were in radians."""
    for step in postprocess.steps:
        is_normalised = isinstance(step, UnnormalizerProcessorStep) and step.norm_map.get("ACTION")
        if is_normalised and is_normalised != "IDENTITY" and "action" not in (step.stats or {}):
            raise PavError(
                f"{folder} holds no statistics of the actions",
                "Serve a fine-tuned checkpoint, not a base model",
            )


def _state_sizes(config: Any, preprocess: Any) -> dict[str, int]:
    """A fine-tuned config may keep its base model's state size; the statistics come from the data."""
    keys = (STATE,) if config.type in FLOW_KINDS else (STATE, ENVIRONMENT_STATE)
    sizes = {key: int(config.input_features[key].shape[0]) for key in keys if key in config.input_features}
    for step in preprocess.steps:
        if isinstance(step, NormalizerProcessorStep) and STATE in sizes and STATE in (step.stats or {}):
            sizes[STATE] = max(np.size(values) for values in step.stats[STATE].values())
    return sizes


def _input_cameras(config: Any, preprocess: Any) -> tuple[tuple[str, ...], frozenset[str]]:
    """The cameras by their names in the training data, and those of them that a request must fill.

    A fine-tuned flow policy may keep cameras of its base model that its data never had. Those have no
    statistics, and the policy masks them as it did in training.
    """
    steps = preprocess.steps
    renames = [step.rename_map for step in steps if isinstance(step, RenameObservationsProcessorStep)]
    original = {new: old for rename in renames for old, new in rename.items()}
    measured = {
        key for step in steps if isinstance(step, NormalizerProcessorStep) for key in step.stats or ()
    }
    cameras = {name: original.get(name, name) for name in config.image_features if "empty_camera" not in name}
    needed = [old for new, old in cameras.items() if config.type not in FLOW_KINDS or measured & {new, old}]
    return tuple(cameras.values()), frozenset(needed)


def _match_cameras(cameras: tuple[str, ...], keys: tuple[str, ...], needed: frozenset[str]) -> dict[str, str]:
    """The request key for each camera: its own name, or `observation/WORD_image` if it alone holds WORD."""
    matched = {camera: camera for camera in cameras if camera in keys}
    for key in keys:
        if word := re.fullmatch(r"observation/(\w+)_image", str(key)):
            candidates = [camera for camera in cameras if word[1] in re.split(r"[._]", camera.lower())]
            if len(candidates) == 1:
                matched.setdefault(candidates[0], key)
    unfilled = [camera for camera in cameras if camera not in matched]
    spare = [key for key in keys if key not in matched.values()]
    if (
        not matched
        or (unfilled and spare)
        or needed.intersection(unfilled)
        or len(set(matched.values())) < len(matched)
    ):
        raise PavError(
            f"The checkpoint's cameras {list(cameras)} do not match the pictures {list(keys)!s:.200}",
            "Name them under `cameras` in a policy profile",
        )
    return matched
