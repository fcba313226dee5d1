"""Nodes in processes of their own, and one in this process to talk to them. Benchmarks use these too."""

import fcntl
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar
from unittest import mock

import rclpy
from rclpy.action import ActionClient
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from pav_msgs.msg import ExecutorStatus
from pav_ros.common.presence import EXECUTOR_TOPIC, LATCHED

T = TypeVar("T")
DEADLINE = 60.0
"""s: generous, since a loaded machine is no fault."""
# Domains up to 101 keep DDS's ports below the range that Linux hands out.
_DOMAINS = range(20, 102)


@contextmanager
def private_domain() -> Iterator[int]:
    """Keep ROS, here and in child processes, on loopback and in a domain that no other test uses."""
    for domain in _DOMAINS:
        with Path(tempfile.gettempdir(), f"pav-test-domain-{domain}.lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            for name in ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER"):
                os.environ.pop(name, None)
            os.environ.update(ROS_DOMAIN_ID=str(domain), ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST")
            if os.environ.get("ROS_DISTRO") == "humble":
                os.environ["ROS_LOCALHOST_ONLY"] = "1"
            yield domain
            return
    raise RuntimeError("Every test domain is in use")


@contextmanager
def killable() -> Iterator[None]:
    """For starting a node that will get `kill -9`: it talks UDP on loopback.

    Fast DDS can leave another node's shared-memory port locked for good when its writer is killed.
    """
    settings = {
        "FASTRTPS_DEFAULT_PROFILES_FILE": str(Path(__file__).with_name("fastdds_udp.xml")),
        # ROS's own ways to stay on loopback add shared memory.
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "SYSTEM_DEFAULT",
        "ROS_LOCALHOST_ONLY": "",
    }
    with mock.patch.dict(os.environ, settings):
        yield


def wait_for(condition: Callable[[], T | None], what: str = "a condition", seconds: float = DEADLINE) -> T:
    """Return the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {seconds} s for {what}")
        time.sleep(0.01)
    return value


class Process(subprocess.Popen[bytes]):
    """`python -m MODULE ...` in a process group of its own, with its output in a file."""

    def __init__(self, log: Path, *words: str) -> None:
        self.log = log
        with log.open("wb") as file:
            super().__init__(
                [sys.executable, "-m", *words],
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=subprocess.STDOUT,
                env={**os.environ, "PYTHONUNBUFFERED": "1", "OMP_NUM_THREADS": "1"},
                start_new_session=True,
            )

    @property
    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def wait_for_output(self, text: str) -> None:
        wait_for(lambda: text in self.output or self.poll() is not None, f"{text!r} in {self.log}")
        assert text in self.output, self.output

    def stop(self) -> int:
        """Press Ctrl-C, and return the exit status. Whatever outlasts that by 15 s is killed."""
        if self.poll() is None:
            os.killpg(self.pid, signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                return self.wait(15)
            os.killpg(self.pid, signal.SIGKILL)
        return self.wait()


class Processes:
    """Starts processes, and ends those that are left when the `with` block ends."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._started: list[Process] = []

    def __enter__(self) -> "Processes":
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._started:
            process.stop()
            print(f"--- {process.log.name}\n{process.output[-3000:]}", file=sys.stderr)

    def module(self, name: str, *arguments: str) -> Process:
        process = Process(self._folder / f"{len(self._started)}-{name}.log", name, *arguments)
        self._started.append(process)
        return process

    def node(self, name: str, *ros_arguments: str, **parameters: object) -> Process:
        """`python -m pav_ros.NAME` with ROS parameters."""
        words = [f"{key}:={json.dumps(value, default=str)}" for key, value in parameters.items()]
        options = [part for word in words for part in ("-p", word)]
        return self.module(f"pav_ros.{name}", "--ros-args", *options, *ros_arguments)


class Ros:
    """A node that spins on a background thread for the length of a `with` block."""

    def __enter__(self) -> "Ros":
        self._context = rclpy.Context()
        rclpy.init(args=[], context=self._context, signal_handler_options=SignalHandlerOptions.NO)
        self.node = Node("pav_test", context=self._context)
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self.node)
        self._clients: dict[str, Any] = {}
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._spin, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join(DEADLINE)
        self._executor.shutdown()
        for client in self._clients.values():
            if isinstance(client, ActionClient):
                client.destroy()
        self.node.destroy_node()
        self._context.try_shutdown()

    def listen(self, kind: type[T], topic: str, qos: Any = 1000) -> list[T]:
        """A list that grows by each message on the topic.

        Each publisher finds it in its own time, which can be seconds, and it misses what is sent before.
        Topics keep no order among themselves, nor with a goal's result.
        """
        messages: list[T] = []
        self.node.create_subscription(kind, topic, messages.append, qos)
        return messages

    def meet_executor(self) -> None:
        """Wait until the executor has found every listener and client so far. DDS announces them in order."""
        statuses = self.listen(ExecutorStatus, EXECUTOR_TOPIC, LATCHED)
        wait_for(lambda: statuses, "the executor")

    def call(self, kind: Any, service: str, **fields: object) -> Any:
        if service not in self._clients:
            self._clients[service] = self.node.create_client(kind, service)
        wait_for(self._clients[service].service_is_ready, service)
        return answer(self.ask(self._clients[service].call_async, kind.Request(**fields)))

    def send_goal(self, kind: Any, action: str, on_feedback: Any = None, **fields: object) -> Any:
        """The goal's handle, once the server has accepted or rejected it."""
        if action not in self._clients:
            self._clients[action] = ActionClient(self.node, kind, action)
            if action.startswith("/pav/"):
                self.meet_executor()  # It drops its reply to a client that it has not found yet.
        wait_for(self._clients[action].server_is_ready, action)
        return answer(self.ask(self._clients[action].send_goal_async, kind.Goal(**fields), on_feedback))

    def result(self, handle: Any) -> Any:
        """A goal's result, once it has ended."""
        return answer(self.ask(handle.get_result_async)).result

    def ask(self, send: Callable[..., T], *arguments: object) -> T:
        """Call between two spins. rclpy drops a reply that comes before its request's call has returned."""
        sent: Future[T] = Future()
        self._executor.create_task(lambda: sent.set_result(send(*arguments)))
        return sent.result(DEADLINE)

    def _spin(self) -> None:
        while not self._done.is_set():
            self._executor.spin_once(timeout_sec=0.05)


def answer(future: Any) -> Any:
    """The result of an rclpy future. Send its request through `Ros.ask`."""
    wait_for(future.done, "an answer")
    return future.result()
