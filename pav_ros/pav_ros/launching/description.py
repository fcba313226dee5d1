"""The node graph as a description for `ros2 launch`.

`ros2` runs in the system's Python, which lacks PAV's dependencies. So this module imports none of them, and
asks the active environment's Python for the graph.
"""

import json
import subprocess
import sys
from typing import Any

from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch_ros.actions import Node

from launch import LaunchContext, LaunchDescription


def launch_description(task: str) -> LaunchDescription:
    arguments = _ask(task)["arguments"]

    def start(context: LaunchContext) -> list[Node]:
        words = [f"{name}:={context.launch_configurations[name]}" for name in arguments]
        # `ros2 launch` accepts any argument, and a misspelt dry_run would move the arm. Where another launch
        # file includes this one, the command line is that file's.
        if any(word.endswith(f"franka_{task}.launch.py") for word in sys.argv):
            words += [word for word in context.argv if not word.startswith("launch-prefix")]
        graph = _ask(task, *words)
        return [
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


def _end_all(event: Any, context: LaunchContext) -> Shutdown | None:
    if context.is_shutdown:
        return None
    if event.returncode:
        raise RuntimeError(f"{event.process_name} failed.")  # Only an exception gives `ros2 launch` status 1.
    return Shutdown(reason=f"{event.process_name} has ended")


def _ask(task: str, *words: str) -> Any:
    command = ["python3", "-m", "pav_ros.bringup", "--describe", task, *words]
    reply = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    if reply.returncode:
        line = reply.stderr.strip().rpartition("\n")[2]
        raise RuntimeError(
            line if line.startswith("bringup: ") else f"{line}. Source ros2_ws/activate first."
        )
    return json.loads(reply.stdout)
