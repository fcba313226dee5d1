"""From the start of a process to a Chooser's first decision, beside a process that only imports torch."""

import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from time import perf_counter

import numpy as np

from pav_core.bench.figure import Figure
from pav_core.plugins.franka.builtin import SHIPPED_VERIFIER
from pav_core.records.errors import PavError
from pav_core.verifier.card import Card, read_card, write_folder
from pav_core.verifier.paper.architecture import Architecture

_TARGET = 1.0
_DEADLINE = 120
_DECIDE = """
import sys, numpy as np, pav_core
folder, context, actions, length = sys.argv[1], *map(int, sys.argv[2:])
with pav_core.Chooser("pav", verifier=folder).episode() as episode:
    next(episode.prefix(np.zeros((length, actions)), state=np.zeros(actions), context=np.zeros(context)))
"""
_REPORT = """
import os, sys
print("torch" in sys.modules, flush=True)
os._exit(0)
"""


def measure(rounds: int = 5) -> list[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        _write_paper_sized(Path(folder))
        verifiers = {"the shipped verifier": SHIPPED_VERIFIER, "one of the paper's size": Path(folder)}
        jobs = [*((_DECIDE, *_arguments(path)) for path in verifiers.values()), ("import torch",)]
        *own, baseline = zip(*([_run(*job) for job in jobs] for _ in range(rounds)), strict=True)
    importing = median(seconds for seconds, _ in baseline)
    figures = []
    for name, runs in zip(verifiers, own, strict=True):
        seconds = median(seconds for seconds, _ in runs)
        has_torch = any(has_torch for _, has_torch in runs)
        name = f"First decision with {name}, {'with' if has_torch else 'without'} torch"
        target, met = f"within {_TARGET:g} s, without torch", seconds <= _TARGET and not has_torch
        figures.append(Figure(name, seconds, "importing torch", importing, "s", target, met))
    return figures


def _write_paper_sized(folder: Path) -> None:
    sizes = {"context_dim": 6176, "action_dim": 7, "stride": 5}
    shapes = Architecture(*sizes.values()).shapes()  # type: ignore[arg-type]
    rng = np.random.default_rng(0)
    card = Card.model_validate(
        sizes
        | {
            "recipe": "paper",
            "settings": {},
            "chunk_length": 50,
            "policy_fingerprint": "",
            "operating_point": 0.9,
        }
    )
    write_folder(folder, card, {name: rng.random(shape, np.float32) + 0.01 for name, shape in shapes.items()})


def _arguments(folder: Path) -> list[str]:
    card = read_card(folder)
    return [str(one) for one in (folder, card.context_dim, card.action_dim, card.chunk_length)]


def _run(code: str, *arguments: str) -> tuple[float, bool]:
    """The seconds that a new process takes for `code`, and whether it has imported torch."""
    started = perf_counter()
    command = [sys.executable, "-c", code + _REPORT, *arguments]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=_DEADLINE, check=False)
    if ended.returncode:
        last_line = ended.stderr.strip().rpartition("\n")[2]
        raise PavError(f"The measured process failed: {last_line}", "Check the installation")
    return perf_counter() - started, ended.stdout.strip() == "True"
