"""What a goal asks for, with the defaults filled in."""

import secrets
from dataclasses import dataclass

from pav_core.records.errors import ErrorCode, PavError, coded
from pav_core.records.seeds import TRAINING
from pav_core.records.tasks import known_tasks

MAX_EPISODE_STEPS = 9000
"""Ten minutes at 15 Hz."""
MAX_TEXT_LENGTH = 1000
OWN_TASK_STEPS = 600
"""The default for a task that is none of PAV's."""


@dataclass(frozen=True)
class Request:
    """An empty text or 0 means the default."""

    task: str = ""
    instruction: str = ""
    selector: str = ""
    max_steps: int = 0

    @coded(ErrorCode.INVALID_GOAL)
    def completed(self, defaults: "Request") -> "Request":
        """The default instruction and step limit go with the default task only."""
        task = self.task.strip() or defaults.task
        instruction, max_steps = self.instruction.strip(), self.max_steps
        if task == defaults.task:
            instruction, max_steps = instruction or defaults.instruction, max_steps or defaults.max_steps
        if task in (tasks := known_tasks()):
            instruction, max_steps = (
                instruction or tasks[task].instruction,
                max_steps or tasks[task].max_steps,
            )
        selector = self.selector.strip() or defaults.selector
        for name, text in (("task", task), ("instruction", instruction), ("selector", selector)):
            check_length(name, text)
        if not instruction:
            raise PavError(
                f"Task {task!r} has no instruction", f"Give one, or choose from {', '.join(tasks)}"
            )
        if not 0 <= max_steps <= MAX_EPISODE_STEPS:
            raise PavError(
                f"max_steps is {max_steps}", f"Give 1 to {MAX_EPISODE_STEPS}, or 0 for the default"
            )
        return Request(task, instruction, selector, max_steps or OWN_TASK_STEPS)


def choose_seed(asked: int) -> int:
    """A negative one draws a new one."""
    if asked >= 2**32:
        raise PavError(
            f"The seed is {asked}", f"Give 0 to {2**32 - 1}, or -1 for a new one", ErrorCode.INVALID_GOAL
        )
    return asked if asked >= 0 else secrets.choice(TRAINING)


@coded(ErrorCode.INVALID_GOAL)
def check_length(name: str, text: str) -> None:
    if len(text) > MAX_TEXT_LENGTH:
        raise PavError(f"The {name} has {len(text)} characters", f"Give at most {MAX_TEXT_LENGTH}")
