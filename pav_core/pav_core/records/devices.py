"""Where a network runs."""

import torch

from pav_core.records.errors import PavError


def find_device(name: str) -> torch.device:
    """`cpu`, `cuda` or `cuda:N`. A GPU that is not there is refused, never replaced by the CPU."""
    kind, colon, index = name.partition(":")
    if name == "cpu":
        return torch.device(name)
    if kind != "cuda" or (colon and not index.isdecimal()):
        raise PavError(f"Unknown device {name!r}", "Use cpu, cuda or cuda:N")
    if int(index or 0) >= torch.cuda.device_count():
        raise PavError(
            f"Device {name} is absent: torch {torch.__version__} sees {torch.cuda.device_count()} CUDA GPUs",
            "Install the NVIDIA driver and a CUDA build of torch, or use the device cpu",
        )
    return torch.device(kind, int(index or 0))
