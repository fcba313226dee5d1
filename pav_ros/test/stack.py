"""All of PAV's nodes through `bringup`."""

import json
from pathlib import Path

from harness import Process, Processes
from plain_robot import PATIENT

# A loaded computer is no fault of a sensor.
_PARAMETERS = {
    "executor": PATIENT,
    "franka_bridge": {"max_state_age": 1},
    "recorder": {"min_free_gb": 0.1},
}


def bring_up(processes: Processes, task: str, rollouts: Path, **arguments: object) -> Process:
    params = rollouts.with_suffix(".json")
    params.write_text(json.dumps(_PARAMETERS))
    words = [
        f"{name}:={value}" for name, value in (arguments | {"params": params, "rollouts": rollouts}).items()
    ]
    return processes.module("pav_ros.bringup", task, *words)
