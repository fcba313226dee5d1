"""The `main` of a program that an operator runs at a terminal, beside the launch."""

import argparse
import sys
from collections.abc import Callable
from contextlib import closing

from rclpy.node import Node

from pav_core.records.errors import PavError
from pav_core.records.given import Given
from pav_core.records.settings import S
from pav_ros.common.parameters import parameter_fields, read_parameters
from pav_ros.common.rig import Rig
from pav_ros.common.running import ros_session


def run_tool(name: str, kind: type[S], work: Callable[[Rig, S], int]) -> int:
    """Run `work`, and return the exit status. Parameters come as `name:=value`, or in ROS's usual ways."""
    split = sys.argv.index("--ros-args") if "--ros-args" in sys.argv else len(sys.argv)
    parser = argparse.ArgumentParser(
        prog=name,
        description=kind.__doc__,
        epilog="\n".join(
            f"{key}:={field.default}\n    {field.description}" for key, field in parameter_fields(kind)
        ),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("parameters", nargs="*", metavar="name:=value")
    words = parser.parse_args(sys.argv[1:split]).parameters
    del sys.argv[1:split]  # ROS would take these words for remapping rules.
    try:
        with ros_session() as interrupted, closing(Rig(Node(name), interrupted)) as rig:
            return work(rig, read_parameters(rig.node, kind, Given.of_words(words)))
    except PavError as error:
        print(f"{name}: {error}", file=sys.stderr)
    except OSError as error:
        print(f"{name}: {error}. Check the path, its permissions and free space.", file=sys.stderr)
    except KeyboardInterrupt:
        print(f"{name}: interrupted.", file=sys.stderr)
        return 130
    return 1
