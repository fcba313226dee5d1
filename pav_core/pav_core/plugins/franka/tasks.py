"""The tasks of the built-in benchmarks, as far as they are known without the simulator."""

from dataclasses import replace
from typing import TYPE_CHECKING

from pav_core.records.extras import needs_extra
from pav_core.records.tasks import Task

if TYPE_CHECKING:
    from pav_core.arm.robot.description import Robot
    from pav_core.plugins.franka.simulator.franka import FrankaEnv


def open_simulator(task: str, robot: "Robot | None" = None) -> "FrankaEnv":
    with needs_extra("sim"):
        from pav_core.plugins.franka.simulator.franka import FrankaEnv

    return FrankaEnv(task, robot) if robot else FrankaEnv(task)


def _by_name(*tasks: Task) -> dict[str, Task]:
    return {task.name: task for task in tasks}


TASKS = _by_name(
    Task("place_cube", "place the orange cube in the tray", 200, open_simulator, is_default=True),
    Task("stack_cubes", "stack the orange cube on the green cube", 200, open_simulator, is_default=True),
    Task("press_button", "press the red button", 120, open_simulator, is_default=True),
)
"""The paper's three."""
DISTURBED_TASKS = _by_name(
    *(replace(task, name=f"{task.name}_disturbed", is_default=False) for task in TASKS.values())
)
"""The same scenes, in which an object is nudged or the grasp slips."""
TELEOP_TASKS = _by_name(
    Task("teleop_stack", TASKS["stack_cubes"].instruction, 400, open_simulator, is_default=False),
    Task("teleop_press", TASKS["press_button"].instruction, 200, open_simulator, is_default=False),
)
"""The second benchmark, for the policy `builtin:teleop`."""
ALL_TASKS = TASKS | DISTURBED_TASKS | TELEOP_TASKS
