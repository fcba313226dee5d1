"""The weights of a LeRobot checkpoint, loaded whole or not at all. A LoRA checkpoint adds to a base model."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download, snapshot_download
from lerobot.policies.factory import get_policy_class
from safetensors import safe_open

from pav_core.records.errors import PavError
from pav_core.serving.flow import fingerprint, loading

COPY_AGAIN = "Copy the whole checkpoint again, and serve it with the LeRobot release that trained it"
_ADAPTER = "adapter_model.safetensors"


def load_policy(config: Any, folder: Path) -> Any:
    base = _base_model(folder)
    policy = _load_whole(config, base or folder)
    if base:
        _add_adapter(policy, folder)
    return policy.eval()


def weights_fingerprint(folder: Path) -> str:
    """Of the weights and the statistics, and of a LoRA checkpoint's base model too."""
    folders = filter(None, (folder, _base_model(folder)))
    return fingerprint(path for one in folders for path in sorted(one.glob("*.safetensors")))


def loaded_folder(name: str | Path, revision: str | None) -> Path:
    """Where a checkpoint lies that LeRobot has loaded, from a folder or from the Hub."""
    if Path(name).is_dir():
        return Path(name)
    return Path(hf_hub_download(str(name), "config.json", revision=revision, local_files_only=True)).parent


def _base_model(folder: Path) -> Path | None:
    """The folder of the model that a LoRA checkpoint adapts; None for any other checkpoint."""
    if not (folder / _ADAPTER).is_file():
        return None
    adapter = json.loads((folder / "adapter_config.json").read_bytes())
    name = adapter["base_model_name_or_path"]
    with loading(
        f"{name!r}, the base model of the LoRA checkpoint {folder}",
        "Put its folder or its name on the Hub into adapter_config.json, as base_model_name_or_path",
    ):
        if Path(name).is_dir():
            return Path(name)
        files = ["*.json", "*.safetensors"]
        return Path(snapshot_download(name, revision=adapter.get("revision"), allow_patterns=files))


def _load_whole(config: Any, folder: Path) -> Any:
    """LeRobot carries on with random weights wherever it could not load any. Here those stay NaN."""

    class Blank(get_policy_class(config.type)):  # type: ignore[misc]
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(*args, **kwargs)
            for tensor in _learnt(self).values():
                tensor.data.fill_(torch.nan)

    stored = _shapes(sorted(folder.glob("model-*-of-*.safetensors")) or [folder / "model.safetensors"])
    policy = Blank.from_pretrained(folder, config=config)
    # The heads that predict words never run, and checkpoints may leave them out.
    used = {name: tensor for name, tensor in _learnt(policy).items() if "lm_head" not in name}
    if unloaded := [name for name, tensor in used.items() if not tensor.isfinite().all()]:
        raise PavError(
            f"LeRobot loaded {folder} only in part: {len(unloaded)} of {len(used)} tensors are missing, "
            f"misshapen or not finite, such as {unloaded[0]}",
            COPY_AGAIN,
        )
    # LeRobot renames tensors of older checkpoints, so what it passed over shows in the count of each shape.
    held = {name: tuple(tensor.shape) for name, tensor in policy.state_dict().items()}
    surplus = Counter(stored.values()) - Counter(held.values())
    if unused := [name for name, shape in stored.items() if shape in surplus and name not in held]:
        raise PavError(
            f"LeRobot loaded {folder} only in part: the model has no place for {surplus.total()} of its "
            f"tensors, such as {unused[0]}",
            COPY_AGAIN,
        )
    return policy


def _add_adapter(policy: Any, folder: Path) -> None:
    """PEFT changes the policy's layers in place, and only warns of tensors that it did not find."""
    try:
        import peft
    except ImportError:
        raise PavError(f"{folder} is a LoRA checkpoint", "Run `pip install 'lerobot[peft]'`") from None
    adapted = peft.PeftModel.from_pretrained(policy, str(folder))
    wanted = set(peft.get_peft_model_state_dict(adapted, save_embedding_layers=False))
    stored = set(_shapes([folder / _ADAPTER]))
    if odd := sorted((wanted - stored) | {name for name in stored - wanted if "lora_" in name}):
        raise PavError(
            f"The adapter in {folder} does not fit its base model: {len(odd)} tensors are missing or have no "
            f"place, such as {odd[0]}",
            COPY_AGAIN,
        )


def _shapes(files: list[Path]) -> dict[str, tuple[int, ...]]:
    shapes: dict[str, Any] = {}
    for path in files:
        with safe_open(path, "pt") as file:
            shapes |= {name: tuple(file.get_slice(name).get_shape()) for name in file.keys()}  # noqa: SIM118
    return shapes


def _learnt(policy: torch.nn.Module) -> dict[str, torch.Tensor]:
    """The weights that a checkpoint must hold. LeRobot freezes the batch norms of ACT into buffers."""
    norms = {name: tensor for name, tensor in policy.named_buffers() if ".running_" in name}
    saved = policy.state_dict().keys()  # A policy may leave out frozen parts, which it loads from elsewhere.
    tensors = dict(policy.named_parameters()) | norms
    return {name: one for name, one in tensors.items() if name in saved and one.is_floating_point()}
