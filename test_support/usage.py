"""What each node of a launch holds."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

MAX_GROWTH = 50.0
"""MB a node."""


class Usage(NamedTuple):
    megabytes: float
    threads: int
    files: int

    def is_flat_since(self, earlier: "Usage") -> bool:
        growth = self.megabytes - earlier.megabytes
        return growth < MAX_GROWTH and self.threads <= earlier.threads and self.files <= earlier.files


def leaks(episodes: list[Usage]) -> bool:
    """Whether a node holds more after every episode. A pool of threads, or an open bag, adds only once."""
    _, threads, files = (np.diff(column) for column in zip(*episodes, strict=True))
    growth = episodes[-1].megabytes - episodes[1].megabytes
    return bool(growth >= MAX_GROWTH or (threads > 0).all() or (files > 0).all())


def usage_by_node(launch: int) -> dict[str, Usage]:
    usage = {}
    for child in Path(f"/proc/{launch}/task/{launch}/children").read_text().split():
        process = Path("/proc", child)
        name = next(
            word for word in (process / "cmdline").read_text().split("\0") if word.startswith("pav_ros.")
        )
        status = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
        megabytes = int(status["VmRSS"].split()[0]) * 1024 / 1e6
        usage[name] = Usage(megabytes, int(status["Threads"]), len(list((process / "fd").iterdir())))
    return usage
