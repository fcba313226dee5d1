"""Start PAV's nodes and stop them together, where `ros2 launch` is not installed."""

import argparse
import json
import logging
import os
import signal
import subprocess
import sys
import threading
from dataclasses import asdict
from time import monotonic

from pav_core.records.errors import PavError
from pav_core.records.tasks import known_tasks
from pav_ros.common import dds
from pav_ros.launching.arguments import LaunchArguments, read_arguments
from pav_ros.launching.graph import PREFIX, Program, describe

_POLLING_PERIOD = 0.05
_STOP_TIMEOUT = 10.0
_ARGUMENTS = {
    name: f"{field.description}" + ("" if field.default in (None, "") else f" (default: {field.default})")
    for name, field in LaunchArguments.model_fields.items()
}


def run(programs: list[Program]) -> int:
    """Run until a signal comes or an essential program ends. The status is 1 if one failed."""
    interrupted = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: interrupted.set())
    processes = {program.name: _start(program) for program in programs}
    essential = {program.name: processes[program.name] for program in programs if program.essential}
    failed = []
    try:
        while not interrupted.wait(_POLLING_PERIOD):
            ended = {
                name: process.returncode for name, process in essential.items() if process.poll() is not None
            }
            if ended and not interrupted.is_set():
                failed = [f"{name} ended with status {status}" for name, status in ended.items() if status]
                break
    finally:
        killed = _stop(processes)
    for problem in failed + killed:
        print(f"bringup: {problem}.", file=sys.stderr)
    return 1 if failed or killed else 0


def _start(program: Program) -> "subprocess.Popen[bytes]":
    ours = program.package == "pav_ros"
    command = [sys.executable, "-m", f"pav_ros.{program.name}"] if ours else [program.name]
    environment = {**os.environ, **dds.environment()}
    return subprocess.Popen(
        [*PREFIX, *command, *program.arguments], env=environment, stdin=subprocess.DEVNULL
    )


def _stop(processes: dict[str, "subprocess.Popen[bytes]"]) -> list[str]:
    for process in processes.values():
        process.terminate()
    deadline, killed = monotonic() + _STOP_TIMEOUT, []
    for name, process in processes.items():
        try:
            process.wait(max(deadline - monotonic(), 0))
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
            killed.append(f"{name} did not stop within {_STOP_TIMEOUT:g} s and was killed")
    return killed


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="bringup",
        usage="bringup [--describe] [TASK] [name:=value ...]",
        description=f"{__doc__}\nTASK is one of {', '.join(known_tasks())}, or give task:=.",
        epilog="\n".join(f"{name}:=\n    {text}" for name, text in _ARGUMENTS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("words", nargs="*", default=[], metavar="name:=value")
    parser.add_argument("--describe", action="store_true", help="print the node graph as JSON; start nothing")
    parser.add_argument("--arguments", action="store_true", help="print the arguments as JSON; start nothing")
    options = parser.parse_intermixed_args()
    if options.arguments:
        print(json.dumps({"arguments": _ARGUMENTS}, indent=2))
        return 0
    logging.basicConfig(format="bringup: %(message)s.")
    words = options.words
    task = words.pop(0) if words and "=" not in words[0] else ""
    try:
        programs = describe(task, *read_arguments(words))
    except PavError as error:
        print(f"bringup: {error}", file=sys.stderr)
        return 1
    except OSError as error:
        print(f"bringup: {error}. Check the path, its permissions and free space.", file=sys.stderr)
        return 1
    if not options.describe:
        return run(programs)
    graph = {"programs": [asdict(program) for program in programs], "prefix": PREFIX}
    print(json.dumps(graph | {"environment": dds.environment(), "arguments": _ARGUMENTS}, indent=2))
    return 0
