"""PAV's ROS 2 nodes: each turns messages into calls of `pav_core` and back."""

from contextlib import suppress

from pav_ros.aliases import ALIASES

with suppress(ImportError):  # `ros2 launch` imports this package in a Python without pav_core.
    from pav_core.aliases import install

    install(ALIASES)
