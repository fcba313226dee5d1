"""Checks of the robot's driver, the disk and DDS."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from rclpy.utilities import get_rmw_implementation_identifier

from pav_core.records.errors import PavError
from pav_core.records.findings import Finding, passed, warning
from pav_core.rollouts.room import check_room
from pav_msgs.msg import RecorderStatus, RobotStatus
from pav_ros.common import dds
from pav_ros.common.profiles import Profile

_DEFAULT_SEGMENT = 512 * 1024
"""Bytes of shared memory that a Fast DDS participant has without a profile."""
_FRAMES_IN_SEGMENT = 4
_SHARED_MEMORY = Path("/dev/shm")
_SHARED_MEMORY_NEEDED = 256 * 2**20


def check_controller(status: RobotStatus | None) -> Iterator[Finding]:
    if not _heard(status).controller_found:
        raise PavError(
            "No active trajectory controller listens for the arm's targets",
            "Spawn and activate it (see `ros2 control list_controllers`), or give its name as "
            "controller:=NAME. The line on the robot says more",
        )
    yield passed("listens for the arm's targets")


def check_gripper(status: RobotStatus | None, profile: Profile) -> Iterator[Finding]:
    if not _heard(status).gripper_found:
        raise profile.missing_hand()
    yield passed(
        "there is none" if profile.file.hand.kind == "none" else f"{profile.gripper} takes its commands"
    )


def check_robot(status: RobotStatus | None) -> Iterator[Finding]:
    if not (status := _heard(status)).ready:
        raise PavError(status.cause, status.remedy)
    yield passed(f"ready, in mode {status.mode}")


def check_disk(status: RecorderStatus | None) -> Iterator[Finding]:
    if status is None:
        raise PavError("No recorder is running, so no episode would be kept", "Start the launch file")
    if not status.ready:
        yield Finding("FAIL", status.reason)
        return
    yield check_room(status.folder, status.free_bytes, status.needed_bytes, status.bytes_per_minute)


def check_dds(profile: str, largest_frame: int) -> Iterator[Finding]:
    """`profile` is the file that the user's shell names, and so the one that drivers started from it get."""
    middleware = get_rmw_implementation_identifier()
    if "fastrtps" not in middleware:
        yield warning(f"PAV is untested on {middleware}", "Watch the cameras' rates, or use rmw_fastrtps_cpp")
        return
    use_ours = f"Run `export {dds.VARIABLE}={dds.PROFILE}` here and wherever a camera driver starts"
    segment = _segment_size(Path(profile), use_ours) if profile else _DEFAULT_SEGMENT
    sizes = f"{segment / 2**20:g} MiB of shared memory for frames of {largest_frame / 2**20:.2f} MiB"
    if segment < _FRAMES_IN_SEGMENT * largest_frame:
        yield warning(f"A driver started from this shell has {sizes}, and may lose most of them", use_ours)
    else:
        yield passed(f"{profile or 'no profile'}: {sizes}")
    if (free := shutil.disk_usage(_SHARED_MEMORY).free) < _SHARED_MEMORY_NEEDED:
        yield warning(
            f"{_SHARED_MEMORY} has {free / 2**20:.0f} MiB free, and each node takes 32",
            "Run `fastdds shm clean`; give a container `ipc: host`",
        )


def _segment_size(profile: Path, remedy: str) -> int:
    try:
        sizes = ElementTree.parse(profile).iterfind(".//{*}segment_size")
        return max((int(size.text or 0) for size in sizes), default=_DEFAULT_SEGMENT)
    except (OSError, ElementTree.ParseError, ValueError) as error:
        raise PavError(f"The DDS profile {profile} cannot be read: {error}", remedy) from None


def _heard(status: RobotStatus | None) -> RobotStatus:
    if status is None:
        raise PavError("Nothing comes on /pav/robot_status", "Start the launch file, which runs the bridge")
    return status
