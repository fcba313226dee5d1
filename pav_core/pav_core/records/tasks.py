"""Tasks that are known by name."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pav_core.records.errors import PavError
from pav_core.records.plugins import plugins


@dataclass(frozen=True)
class Task:
    name: str
    instruction: str
    max_steps: int
    open_env: Callable[..., Any] | None = None
    """From the name, and optionally a `Robot`, to the task's simulator."""
    is_default: bool = False
    """Whether a command that names no task runs it."""


def known_tasks() -> dict[str, Task]:
    return {name: task for point in plugins("tasks").values() for name, task in point.load().items()}


def default_tasks() -> list[str]:
    """For a command that names none."""
    return [name for name, task in known_tasks().items() if task.is_default] or list(known_tasks())


def find_task(name: str) -> Task:
    if name not in (tasks := known_tasks()):
        raise PavError(f"Unknown task {name!r}", f"Choose from {', '.join(tasks)}, or write gym:ID")
    return tasks[name]
