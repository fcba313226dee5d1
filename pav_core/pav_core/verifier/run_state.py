"""A training run between two epochs, and its file for resuming."""

import logging
import math
from dataclasses import dataclass, field
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from pav_core.records.files import replace_file
from pav_core.verifier.recipes.base import Objective

RESUME_FILE = "resume.safetensors"
_FORMAT_VERSION = "1"
_log = logging.getLogger(__name__)


@dataclass
class RunState:
    identity: str
    """Stands for the episodes and settings. Only the same run is resumed."""
    objective: Objective
    optimiser: torch.optim.Optimizer
    epoch: int = 0
    """Epochs finished."""
    best_epoch: int = 0
    best_loss: float = math.inf
    best_weights: dict[str, Tensor] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        groups = {"objective": self.objective.state_dict(), "best": self.best_weights}
        groups |= {str(index): state for index, state in self.optimiser.state_dict()["state"].items()}
        tensors = {
            f"{group}/{name}": value for group, named in groups.items() for name, value in named.items()
        }
        metadata = {
            "format_version": _FORMAT_VERSION,
            "identity": self.identity,
            "epoch": str(self.epoch),
            "best_epoch": str(self.best_epoch),
            "best_loss": repr(self.best_loss),
        }
        replace_file(path, safetensors.torch.save(tensors, metadata))

    def resume(self, path: Path) -> None:
        """Take up the run in `path`, if there is one and it is this one."""
        if not path.exists():
            return
        groups: dict[str, dict[str, Tensor]] = {}
        try:
            with safe_open(path, "pt") as file:
                metadata = file.metadata() or {}
                for key in file.keys():  # noqa: SIM118 (not a dict)
                    group, _, name = key.partition("/")
                    groups.setdefault(group, {})[name] = file.get_tensor(key).clone()
        except SafetensorError:
            metadata = {}
        if (metadata.get("format_version"), metadata.get("identity")) != (_FORMAT_VERSION, self.identity):
            _log.warning("%s is damaged, or had other episodes or settings. Training starts afresh.", path)
            return
        self.objective.load_state_dict(groups.pop("objective"))
        self.best_weights = groups.pop("best")
        moments = {int(index): state for index, state in groups.items()}
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
        self.epoch, self.best_epoch = int(metadata["epoch"]), int(metadata["best_epoch"])
        self.best_loss = float(metadata["best_loss"])
        _log.warning("Resuming the interrupted run after epoch %d.", self.epoch)
