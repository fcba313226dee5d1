"""A LeRobot checkpoint, loaded whole or not at all, and requests in the form that its policy takes."""

import logging
import re
import sys
from collections import Counter
from contextlib import redirect_stdout
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lerobot.configs.policies import PreTrainedConfig
from lerobot.policies.factory import get_policy_class, make_pre_post_processors
from lerobot.processor import (
    NormalizerProcessorStep,
    RenameObservationsProcessorStep,
    UnnormalizerProcessorStep,
)
from safetensors import safe_open

from pav_core.policies.wire import Message
from pav_core.records.arrays import Floats
from pav_core.records.errors import PavError
from pav_core.serving.flow import fingerprint, loading
from pav_core.serving.requests import read_image, read_prompt, read_state

logger = logging.getLogger(__name__)

FLOW_KINDS = ("pi0", "pi05", "smolvla")
KINDS = (*FLOW_KINDS, "act", "diffusion")
STATE = "observation.state"
ENVIRONMENT_STATE = "observation.environment_state"
_SAVED_AGAIN = "Copy the whole checkpoint again, and serve it with the LeRobot release that trained it"


class Checkpoint:
    def __init__(self, folder: Path) -> None:
        self.config = config = read_config(folder)
        if not (folder / "policy_preprocessor.json").is_file():
            raise PavError(
                f"{folder} holds no policy_preprocessor.json, like checkpoints from before LeRobot 0.4",
                "Convert it with `python -m lerobot.processor.migrate_policy_normalization`",
            )
        # LeRobot prints while it loads, and standard output is for results.
        with loading(folder, _SAVED_AGAIN), redirect_stdout(sys.stderr):
            self.policy = _load_whole(config, folder)
            self._preprocess, self._postprocess = make_pre_post_processors(
                config, str(folder), preprocessor_overrides={"device_processor": {"device": config.device}}
            )
        _check_statistics(self._postprocess, folder)
        self.name = f"lerobot:{config.type}"
        self.fingerprint = fingerprint(sorted(folder.glob("*.safetensors")))
        self._state_sizes = _state_sizes(config, self._preprocess)
        self._cameras = _input_cameras(config, self._preprocess)

    def batch(self, request: Message) -> dict[str, Any]:
        """A batch of one, preprocessed. The request's state holds the robot's, then the environment's."""
        pictures = tuple(key for key, value in request.items() if getattr(value, "ndim", 0) == 3)
        keys = (
            _match_cameras(self._cameras, pictures, self.config.type in FLOW_KINDS) if self._cameras else {}
        )
        frame: dict[str, Any] = {
            camera: torch.tensor(read_image(request, key)).permute(2, 0, 1) / 255
            for camera, key in keys.items()
        }
        if sizes := self._state_sizes:
            state = read_state(request, sum(sizes.values()), "observation/state", STATE)
            frame |= zip(sizes, torch.tensor(state).float().split(list(sizes.values())), strict=True)
        if self.config.type in FLOW_KINDS:
            frame["task"] = read_prompt(request, "prompt", "task")
        return dict(self._preprocess(frame))

    def actions(self, chunks: torch.Tensor) -> Floats:
        """(N, H, D), from the model's normalised units, for the request that `batch` saw last."""
        return np.asarray(self._postprocess(chunks).float().cpu())


def read_config(folder: Path) -> Any:
    if not (folder / "config.json").is_file():
        raise PavError(
            f"{folder} holds no config.json",
            "Name a checkpoint's pretrained_model folder, or one that `hf download` filled",
        )
    with loading(folder, _SAVED_AGAIN):
        config = PreTrainedConfig.from_pretrained(folder)
    if config.type not in KINDS:
        raise PavError(f"{folder} holds a policy of type {config.type}", f"Use one of {', '.join(KINDS)}")
    if getattr(config, "use_visual_memory", False) or getattr(config, "use_proprioceptive_memory", False):
        raise PavError(
            f"The policy in {folder} remembers earlier frames, but PAV shows it only those at queries",
            "Use a checkpoint without visual or proprioceptive memory",
        )
    config.device = "cuda" if torch.cuda.is_available() else "cpu"
    config.compile_model = False  # The tap needs the model's Python code to run at each query.
    if config.type not in FLOW_KINDS:
        config.pretrained_backbone_weights = None  # The checkpoint holds them, so nothing is downloaded.
    return config


def _load_whole(config: Any, folder: Path) -> Any:
    """LeRobot carries on with random weights wherever it could not load any. Here those stay NaN."""

    class Blank(get_policy_class(config.type)):  # type: ignore[misc]
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(*args, **kwargs)
            for tensor in _learnt(self).values():
                tensor.data.fill_(torch.nan)

    with safe_open(folder / "model.safetensors", "pt") as file:
        stored = {name: tuple(file.get_slice(name).get_shape()) for name in file.keys()}  # noqa: SIM118
    policy = Blank.from_pretrained(folder, config=config).eval()
    # The heads that predict words never run, and checkpoints may leave them out.
    used = {name: tensor for name, tensor in _learnt(policy).items() if "lm_head" not in name}
    if unloaded := [name for name, tensor in used.items() if not tensor.isfinite().all()]:
        raise PavError(
            f"LeRobot loaded {folder} only in part: {len(unloaded)} of {len(used)} tensors are missing, "
            f"misshapen or not finite, such as {unloaded[0]}",
            _SAVED_AGAIN,
        )
    # LeRobot renames tensors of older checkpoints, so what it passed over shows in the count of each shape.
    held = {name: tuple(tensor.shape) for name, tensor in policy.state_dict().items()}
    surplus = Counter(stored.values()) - Counter(held.values())
    if unused := [name for name, shape in stored.items() if shape in surplus and name not in held]:
        raise PavError(
            f"LeRobot loaded {folder} only in part: the model has no place for {surplus.total()} of its "
            f"tensors, such as {unused[0]}",
            _SAVED_AGAIN,
        )
    return policy


def _learnt(policy: torch.nn.Module) -> dict[str, torch.Tensor]:
    """LeRobot freezes the batch norms of ACT into buffers."""
    norms = {name: tensor for name, tensor in policy.named_buffers() if ".running_" in name}
    return dict(policy.named_parameters()) | norms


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


def _input_cameras(config: Any, preprocess: Any) -> tuple[str, ...]:
    """The cameras' names in the training data, before the preprocessor renames them."""
    original = {
        new: old
        for step in preprocess.steps
        if isinstance(step, RenameObservationsProcessorStep)
        for old, new in step.rename_map.items()
    }
    return tuple(original.get(name, name) for name in config.image_features if "empty_camera" not in name)


@lru_cache(maxsize=16)  # Warns once, not at every query.
def _match_cameras(cameras: tuple[str, ...], keys: tuple[str, ...], can_mask: bool) -> dict[str, str]:
    """The request key for each camera: its own name, or `observation/WORD_image` if it alone holds WORD."""
    matched = {camera: camera for camera in cameras if camera in keys}
    for key in keys:
        if word := re.fullmatch(r"observation/(\w+)_image", str(key)):
            candidates = [camera for camera in cameras if word[1] in re.split(r"[._]", camera.lower())]
            if len(candidates) == 1:
                matched.setdefault(candidates[0], key)
    unfilled = [camera for camera in cameras if camera not in matched]
    spare = [key for key in keys if key not in matched.values()]
    if not matched or (unfilled and (spare or not can_mask)) or len(set(matched.values())) < len(matched):
        raise PavError(
            f"The checkpoint's cameras {list(cameras)} do not match the pictures {list(keys)!s:.200}",
            "Name them under `cameras` in a policy profile",
        )
    if unfilled:
        logger.warning(
            "Requests hold no picture for %s, which the policy sees as absent", ", ".join(unfilled)
        )
    return matched
