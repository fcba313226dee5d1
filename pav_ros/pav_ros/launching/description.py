"""The node graph as a description for `ros2 launch`.

`ros2` runs in the system's Python, which lacks PAV's dependencies. So this module imports none of them, and
asks the active environment's Python for the graph.
"""

import json
import subprocess
import sys
from itertools import pairwise
from pathlib import Path
from typing import Any

from launch.actions import DeclareLaunchArgument, LogInfo, OpaqueFunction, Shutdown
from launch_ros.actions import Node

from launch import Action, LaunchContext, LaunchDescription


def launch_description(task: str = "", file_name: str = "franka.launch.py") -> LaunchDescription:
    """For franka_TASK.launch.py, or with no task for the launch file `file_name`."""
    arguments = _ask("--arguments")["arguments"]
    file_name = f"franka_{task}.launch.py" if task else file_name

    def start(context: LaunchContext) -> list[Action]:
        # `ros2 launch` accepts any argument, and a misspelt dry_run would move the arm. Where another launch
        # file includes this one, the command line is that file's, and an empty value is the declared default.
        if _is_on_command_line(file_name):
            words = [word for word in context.argv if not word.startswith("launch-prefix")]
        else:
            words = [
                f"{name}:={value}" for name in arguments if (value := context.launch_configurations[name])
            ]
        graph = _ask("--describe", *([task] if task else []), *words)
        return [LogInfo(msg=note) for note in graph["notes"]] + [
            Node(
                package=program["package"],
                executable=program["name"],
                exec_name=program["name"],
                arguments=program["arguments"],
                prefix=" ".join(graph["prefix"]),
                additional_env=graph["environment"],
                output="screen",
                emulate_tty=True,
                sigterm_timeout="3",
                on_exit=_end_all if program["essential"] else None,
            )
            for program in graph["programs"]
        ]

    declared = [
        DeclareLaunchArgument(name, default_value="", description=text) for name, text in arguments.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=start)])


def _is_on_command_line(file_name: str) -> bool:
    """Franka's driver has a franka.launch.py too, and so may a user's package."""
    for package, word in pairwise(sys.argv):
        if word == file_name and package == "pav_ros":
            return True
        if Path(word).name == file_name and Path(word).is_file():
            return __name__ in Path(word).read_text(encoding="utf-8")
    return False


def _end_all(event: Any, context: LaunchContext) -> Shutdown | None:
    if context.is_shutdown:
        return None
    if event.returncode:
        raise RuntimeError(f"{event.process_name} failed.")  # Only an exception gives `ros2 launch` status 1.
    return Shutdown(reason=f"{event.process_name} has ended")


def _ask(*words: str) -> Any:
    command = ["python3", "-m", "pav_ros.bringup", *words]
    reply = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    if reply.returncode:
        line = reply.stderr.strip().rpartition("\n")[2]
        raise RuntimeError(
            line if line.startswith("bringup: ") else f"{line}. Source ros2_ws/activate first."
        )
    return json.loads(reply.stdout) | {"notes": reply.stderr.splitlines()}
