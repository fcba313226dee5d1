"""What every node's `main` does: spin on one thread, stop on a signal, and tell a fault in one line."""

import gc
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import rclpy
from builtin_interfaces.msg import Time
from rclpy.exceptions import InvalidParameterTypeException, NameValidationException
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.signals import SignalHandlerOptions

from pav_core.records.errors import PavError
from pav_ros.common import dds

_SIGNAL_CHECK = 0.1
"""s: the longest that an idle node takes to notice a signal."""
INTERRUPTED = threading.Event()
"""Set by SIGINT, SIGTERM or SIGHUP within `ros_session`."""


def nanoseconds(stamp: Time) -> int:
    return int(stamp.sec * 10**9 + stamp.nanosec)


def full_topic_name(node: Node, topic: str) -> str:
    """A name that the user gave, made absolute but not remapped. Refuses one that ROS cannot take."""
    try:
        return str(node.resolve_topic_name(topic, only_expand=True))
    except RuntimeError:
        raise PavError(f"{topic!r} is no valid topic name", "Correct that name") from None


def other_publishers(node: Node, own: Publisher) -> list[str]:
    """The names of the nodes that also publish on that topic."""
    if node.count_publishers(own.topic_name) < 2:
        return []
    publishers = node.get_publishers_info_by_topic(own.topic_name)
    names = [f"{one.node_namespace.rstrip('/')}/{one.node_name}" for one in publishers]
    with suppress(ValueError):
        names.remove(node.get_fully_qualified_name())
    return ["A node" if "_UNKNOWN_" in name else name for name in names]


@contextmanager
def ros_session() -> Iterator[threading.Event]:
    """Start ROS. The event is set by SIGINT, SIGTERM or SIGHUP, and ROS stays usable until the block ends."""
    INTERRUPTED.clear()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: INTERRUPTED.set())
    logging.basicConfig(format="%(levelname)s: %(message)s")
    os.environ.update(dds.environment())  # Without it, pictures push small messages out of shared memory.
    try:
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise PavError(f"ROS cannot start: {error}", "Check the arguments after --ros-args") from None
    try:
        yield INTERRUPTED
    except NameValidationException as error:
        raise PavError(str(error).rstrip("^ \n"), "Correct that name") from None
    except InvalidParameterTypeException as error:  # Only ROS's own parameters have a fixed type.
        raise PavError(str(error), "Give it after --ros-args -p, as true or false") from None
    finally:
        rclpy.try_shutdown()


def run_node(make_node: Callable[[], Node]) -> int:
    """Spin a node until a signal or a `PavError`, and return the exit status.

    A node with work to finish overrides `destroy_node`; it can still publish there, and spin `self.executor`.
    """
    try:
        _refuse_bare_words(sys.argv[1:])
        with ros_session() as interrupted:
            node = make_node()
            gc.freeze()  # A full collection over all that was imported would outlast a control tick.
            executor = SingleThreadedExecutor()
            executor.add_node(node)
            try:
                while not interrupted.is_set():
                    executor.spin_once(timeout_sec=_SIGNAL_CHECK)
            finally:
                node.destroy_node()
                executor.shutdown()
    except PavError as error:
        print(f"pav_ros: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:  # While the node was waiting for its driver.
        pass
    return 0


def _refuse_bare_words(words: list[str]) -> None:
    """ROS would take `dry_run:=true` for a remapping rule, and the arm would move."""
    for_ros = False
    for word in words:
        if word in ("--ros-args", "--"):
            for_ros = word == "--ros-args"
        elif not for_ros:
            raise PavError(
                f"A node does not take the argument {word!r}",
                "Write --ros-args -p name:=value; docs/reference/parameters.md lists the names",
            )
