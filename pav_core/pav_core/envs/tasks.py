"""The paper's three tasks, as far as they are known without the simulator."""

from dataclasses import dataclass

from pav_core.errors import PavError


@dataclass(frozen=True)
class Task:
    name: str
    instruction: str
    max_steps: int


TASKS = {
    task.name: task
    for task in (
        Task("place_cube", "place the orange cube in the tray", 200),
        Task("stack_cubes", "stack the orange cube on the green cube", 200),
        Task("press_button", "press the red button", 120),
    )
}


def find_task(name: str) -> Task:
    if name not in TASKS:
        raise PavError(f"Unknown task {name!r}", f"Choose from {', '.join(TASKS)}")
    return TASKS[name]
