"""LeRobot's pi0, pi0.5 and SmolVLA."""

import logging
import re
import sys
from collections import Counter
from collections.abc import Collection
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

from pav_core.policies.backend import Card
from pav_core.policies.serving.flow import FlowBackend, fingerprint, loading, warn_without_gpu
from pav_core.policies.serving.requests import read_image, read_prompt, read_state
from pav_core.policies.serving.tap import Tap
from pav_core.policies.wire import Message
from pav_core.records.arrays import Floats
from pav_core.records.errors import PavError
from pav_core.records.proposal import Signal

logger = logging.getLogger(__name__)

KINDS = ("pi0", "pi05", "smolvla")
_STATE = "observation.state"
_SAVED_AGAIN = "Copy the whole checkpoint again, and serve it with the LeRobot release that trained it"


class LeRobotBackend(FlowBackend):
    def __init__(self, folder: Path) -> None:
        if not (folder / "config.json").is_file():
            raise PavError(
                f"{folder} holds no config.json",
                "Name a checkpoint's pretrained_model folder, or one that `hf download` filled",
            )
        # LeRobot prints while it loads, and standard output is for results.
        with loading(folder, _SAVED_AGAIN), redirect_stdout(sys.stderr):
            config = self._config = _read_config(folder)
            self._policy = _load_whole(config, folder)
            self._preprocess, self._postprocess = make_pre_post_processors(
                config, str(folder), preprocessor_overrides={"device_processor": {"device": config.device}}
            )
        _check_statistics(self._postprocess, folder)
        self._state_size = _state_size(config, self._preprocess)
        self._cameras = _input_cameras(config, self._preprocess)
        model = self._policy.model
        if config.type == "smolvla":  # Its attention keeps its weights to itself.
            language_model, attentions = model.vlm_with_expert.get_vlm_model().text_model, []
        else:
            language_model = model.paligemma_with_expert.paligemma.model.language_model
            attentions = [layer.self_attn for layer in model.paligemma_with_expert.gemma_expert.model.layers]
        self._tap = Tap(model, language_model.norm, attentions)
        self.noise_shape = (config.chunk_size, config.max_action_dim)
        self.card = Card(
            name=f"lerobot:{config.type}",
            fingerprint=fingerprint(sorted(folder.glob("*.safetensors"))),
            signals=self._tap.signals,
            context_dim=3 * language_model.config.hidden_size + config.max_state_dim,
            chunk_length=config.chunk_size,
        )

    def forward(self, request: Message, noise: Floats | None, signals: Collection[Signal]) -> Message:
        batch = self._preprocess(self._frame(request))
        state = batch[_STATE][0]
        self._tap.state = torch.nn.functional.pad(state, (0, self._config.max_state_dim - len(state)))

        def infer() -> Floats:
            start = None if noise is None else torch.tensor(noise[None], device=self._config.device)
            chunk = self._postprocess(self._policy.predict_action_chunk(batch, noise=start))
            return np.asarray(chunk[0].float().cpu())

        return self._tap.run(infer, noise is None, signals)

    def _frame(self, request: Message) -> dict[str, Any]:
        """The request as a frame of a LeRobot data set."""
        pictures = tuple(key for key, value in request.items() if getattr(value, "ndim", 0) == 3)
        frame = {
            camera: torch.tensor(read_image(request, key)).permute(2, 0, 1) / 255
            for camera, key in _match_cameras(self._cameras, pictures).items()
        }
        state = read_state(request, self._state_size, "observation/state", _STATE)
        return frame | {
            _STATE: torch.tensor(state, dtype=torch.float32),
            "task": read_prompt(request, "prompt", "task"),
        }


def _read_config(folder: Path) -> Any:
    config = PreTrainedConfig.from_pretrained(folder)
    if config.type not in KINDS:
        raise PavError(f"{folder} holds a policy of type {config.type}", f"Use one of {', '.join(KINDS)}")
    if getattr(config, "use_visual_memory", False) or getattr(config, "use_proprioceptive_memory", False):
        raise PavError(
            f"The policy in {folder} remembers earlier frames, but PAV shows it only those at queries",
            "Use a checkpoint without visual or proprioceptive memory",
        )
    warn_without_gpu(torch.cuda.is_available())
    config.device = "cuda" if torch.cuda.is_available() else "cpu"
    config.compile_model = False  # The tap needs the model's Python code to run at each query.
    return config


def _load_whole(config: Any, folder: Path) -> Any:
    """LeRobot carries on with random weights wherever it could not load any. Here those stay NaN."""

    class Blank(get_policy_class(config.type)):  # type: ignore[misc]
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(*args, **kwargs)
            for parameter in self.parameters():
                parameter.data.fill_(torch.nan)

    with safe_open(folder / "model.safetensors", "pt") as file:
        stored = {name: tuple(file.get_slice(name).get_shape()) for name in file.keys()}  # noqa: SIM118
    policy = Blank.from_pretrained(folder, config=config).eval()
    # The heads that predict words never run, and checkpoints may leave them out.
    used = {name: tensor for name, tensor in policy.named_parameters() if "lm_head" not in name}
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


def _check_statistics(postprocess: Any, folder: Path) -> None:
    """Without statistics LeRobot passes the normalised chunk on as if it were in radians."""
    for step in postprocess.steps:
        is_normalised = isinstance(step, UnnormalizerProcessorStep) and step.norm_map.get("ACTION")
        if is_normalised and is_normalised != "IDENTITY" and "action" not in (step.stats or {}):
            raise PavError(
                f"{folder} holds no statistics of the actions",
                "Serve a fine-tuned checkpoint, not a base model",
            )


def _state_size(config: Any, preprocess: Any) -> int:
    """A fine-tuned config may keep its base model's state size; the statistics come from the data."""
    for step in preprocess.steps:
        if isinstance(step, NormalizerProcessorStep) and _STATE in (step.stats or {}):
            return max(np.size(values) for values in step.stats[_STATE].values())
    return int(config.robot_state_feature.shape[0])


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
def _match_cameras(cameras: tuple[str, ...], keys: tuple[str, ...]) -> dict[str, str]:
    """The request key for each camera: its own name, or `observation/WORD_image` if it alone holds WORD."""
    matched = {camera: camera for camera in cameras if camera in keys}
    for key in keys:
        if word := re.fullmatch(r"observation/(\w+)_image", str(key)):
            candidates = [camera for camera in cameras if word[1] in re.split(r"[._]", camera.lower())]
            if len(candidates) == 1:
                matched.setdefault(candidates[0], key)
    unfilled = [camera for camera in cameras if camera not in matched]
    spare = [key for key in keys if key not in matched.values()]
    if not matched or (unfilled and spare) or len(set(matched.values())) < len(matched):
        raise PavError(
            f"The checkpoint's cameras {list(cameras)} do not match the pictures {list(keys)!s:.200}",
            "Name them under `cameras` in a policy profile",
        )
    if unfilled:
        logger.warning(
            "Requests hold no picture for %s, which the policy sees as absent", ", ".join(unfilled)
        )
    return matched
