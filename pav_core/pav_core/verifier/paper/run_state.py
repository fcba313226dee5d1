"""A training run between two epochs, and its file for resuming."""

import hashlib
import logging
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from time import monotonic

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from pav_core.records.files import replace_file

RESUME_FILE = "resume.safetensors"
SAVE_SECONDS = 60.0
_FORMAT_VERSION = "3"
_log = logging.getLogger(__name__)


@dataclass
class RunState:
    identity: str
    """Stands for the episodes and settings. Only the same run is resumed."""
    network: torch.nn.Module
    optimiser: torch.optim.Optimizer
    epoch: int = 0
    """Epochs finished."""
    best_epoch: int = 0
    best_loss: float = math.inf
    best_weights: dict[str, Tensor] = field(default_factory=dict)

    def snapshot(self) -> tuple[dict[str, Tensor], dict[str, str]]:
        """A copy of the tensors, and the rest as text."""
        groups = {"network": self.network.state_dict(), "best": self.best_weights}
        groups |= {str(index): state for index, state in self.optimiser.state_dict()["state"].items()}
        tensors = {
            f"{group}/{name}": value.to("cpu", copy=True)
            for group, named in groups.items()
            for name, value in named.items()
        }
        metadata = {
            "format_version": _FORMAT_VERSION,
            "identity": self.identity,
            "epoch": str(self.epoch),
            "best_epoch": str(self.best_epoch),
            "best_loss": repr(self.best_loss),
        }
        return tensors, metadata

    def resume(self, path: Path | None) -> None:
        """Take up the run in `path`, if there is one and it is this one."""
        if not (path and path.exists()):
            return
        try:
            with safe_open(path, "pt") as file:
                metadata = file.metadata() or {}
                tensors = {key: file.get_tensor(key).clone() for key in file.keys()}  # noqa: SIM118 (not a dict)
        except SafetensorError:
            tensors, metadata = {}, {}
        if metadata.pop("sha256", None) != _checksum(tensors, metadata):
            _log.warning("%s is damaged, or of an earlier release. Training starts afresh.", path)
            return
        if (metadata["format_version"], metadata["identity"]) != (_FORMAT_VERSION, self.identity):
            _log.warning("%s had other episodes or settings. Training starts afresh.", path)
            return
        groups: dict[str, dict[str, Tensor]] = {}
        for key, tensor in tensors.items():
            group, _, name = key.partition("/")
            groups.setdefault(group, {})[name] = tensor
        self.network.load_state_dict(groups.pop("network"))
        self.best_weights = groups.pop("best")
        moments = {int(index): state for index, state in groups.items()}
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
        self.epoch, self.best_epoch = int(metadata["epoch"]), int(metadata["best_epoch"])
        self.best_loss = float(metadata["best_loss"])
        _log.warning("Resuming the interrupted run after epoch %d.", self.epoch)


@contextmanager
def saving(run: RunState, path: Path | None) -> Iterator[Callable[[bool], bool]]:
    """Gives the function to call after each epoch, with whether it was the last. It says whether it saved.

    The file is tens of MB, so it is written after the first epoch, once every SAVE_SECONDS, and when an
    exception such as Ctrl-C ends the block. Without a `path`, nothing is saved.
    """
    unsaved = None
    due = -math.inf

    def epoch_finished(is_last: bool) -> bool:
        nonlocal unsaved, due
        if not path:
            return False
        unsaved = run.snapshot()
        if is_last or monotonic() < due:
            return False
        _write(path, *unsaved)
        unsaved, due = None, monotonic() + SAVE_SECONDS
        return True

    try:
        yield epoch_finished
    except BaseException:
        if path and unsaved:
            _write(path, *unsaved)
        raise


def _write(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str]) -> None:
    replace_file(path, safetensors.torch.save(tensors, metadata | {"sha256": _checksum(tensors, metadata)}))


def _checksum(tensors: Mapping[str, Tensor], metadata: Mapping[str, str]) -> str:
    checksum = hashlib.sha256(repr(sorted(metadata.items())).encode())
    for name, tensor in sorted(tensors.items()):
        checksum.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        checksum.update(tensor.flatten().view(torch.uint8).numpy().data)
    return checksum.hexdigest()
