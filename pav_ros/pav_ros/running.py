"""What every node's `main` does: spin on one thread, stop on a signal, and tell a fault in one line."""

import gc
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import rclpy
from builtin_interfaces.msg import Time
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from pav_core.errors import PavError
from pav_ros import dds

_SIGNAL_CHECK = 0.1
"""s: the longest that an idle node takes to notice a signal."""


def nanoseconds(stamp: Time) -> int:
    return int(stamp.sec * 10**9 + stamp.nanosec)


@contextmanager
def ros_session() -> Iterator[threading.Event]:
    """Start ROS. The event is set by SIGINT, SIGTERM or SIGHUP, and ROS stays usable until the block ends."""
    interrupted = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: interrupted.set())
    logging.basicConfig(format="%(levelname)s: %(message)s")
    os.environ.update(dds.environment())  # Without it, pictures push small messages out of shared memory.
    try:
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise PavError(f"ROS cannot start: {error}", "Check the arguments after --ros-args") from None
    try:
        yield interrupted
    finally:
        rclpy.try_shutdown()


def run_node(make_node: Callable[[], Node]) -> int:
    """Spin a node until a signal or a `PavError`, and return the exit status.

    A node with work to finish overrides `destroy_node`; it can still publish there, and spin `self.executor`.
    """
    try:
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
    return 0
