"""The joints of a URDF, and the chain that they form between two links."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated
from xml.etree import ElementTree

import numpy as np
from pydantic import Field

from pav_core.arm.robot.chain import Chain
from pav_core.records.arrays import Floats
from pav_core.records.errors import PavError
from pav_core.records.extras import needs_extra
from pav_core.records.settings import Settings, parse_settings

MAX_BYTES = 4 * 2**20
MAX_JOINTS = 1000
Vector = tuple[float, float, float]
_LISTED = 40
_CHECK_URDF = "Check the file with `check_urdf`"


class Joint(Settings):
    """A joint as the URDF states it, in m, rad and s. None stands for a limit that it does not state."""

    name: str
    type: str
    parent: str
    child: str
    xyz: Vector = (0, 0, 0)
    rpy: Vector = (0, 0, 0)
    axis: Vector = (1, 0, 0)
    range: tuple[float, float] | None = None
    velocity: Annotated[float, Field(gt=0)] | None = None

    @property
    def origin(self) -> Floats:
        """(4, 4): the child's pose in the parent's frame, at the angle 0."""
        pose = np.eye(4)
        pose[:3, 3] = self.xyz
        for axis, angle in enumerate(self.rpy):
            turn, (i, j) = np.eye(3), ((axis + 1) % 3, (axis + 2) % 3)
            turn[i, i] = turn[j, j] = np.cos(angle)
            turn[j, i], turn[i, j] = np.sin(angle), -np.sin(angle)
            pose[:3, :3] = turn @ pose[:3, :3]
        return pose


@dataclass(frozen=True)
class Urdf:
    source: str
    """The file or topic that it came from, for messages."""
    joints: tuple[Joint, ...]

    @property
    def links(self) -> list[str]:
        return list(dict.fromkeys(link for joint in self.joints for link in (joint.parent, joint.child)))

    def joint(self, name: str) -> Joint:
        for joint in self.joints:
            if joint.name == name:
                return joint
        moving = [joint.name for joint in self.joints if joint.type != "fixed"]
        raise PavError(f"{self.source} has no joint {name!r:.80}", f"Choose from {listed(moving)}")

    def from_root(self, link: str) -> list[Joint]:
        """The joints that lead from the root to `link`."""
        if link not in self.links:
            raise PavError(f"{self.source} has no link {link!r:.80}", f"Choose from {listed(self.links)}")
        above, path = {joint.child: joint for joint in self.joints}, []
        while link in above:
            path.append(above.pop(link))  # Taking it out ends a loop too.
            link = path[-1].parent
        return path[::-1]

    def chain(
        self, base: str, tip: str, offset: Vector, names: Sequence[str], ranges: tuple[Floats, Floats]
    ) -> Chain:
        """To the point `offset` (m) in the link `tip`. `names` gives the order of the joints' angles."""
        inwards, outwards = self.from_root(base), self.from_root(tip)
        while inwards and outwards and inwards[0] is outwards[0]:
            inwards, outwards = inwards[1:], outwards[1:]
        moving = [joint.name for joint in outwards if joint.type != "fixed"]
        is_connected = (inwards[0].parent if inwards else base) == (outwards[0].parent if outwards else tip)
        if not is_connected or any(joint.type != "fixed" for joint in inwards):
            raise PavError(
                f"In {self.source}, no chain leads outwards from {base} to {tip}",
                f"As base, give a link that does not move, such as {self.links[0]}",
            )
        if sorted(moving) != sorted(names):
            raise PavError(
                f"In {self.source}, the joints from {base} to {tip} are {listed(moving)}, "
                f"and not {listed(names)}",
                "List those under joints, or choose other links. A link that the fingers move will not do",
            )
        pose, turns, shifts = np.eye(4), [], []
        for joint in inwards:
            pose = np.linalg.inv(joint.origin) @ pose
        for joint in outwards:
            pose = pose @ joint.origin
            if joint.type != "fixed":
                upright = self._with_axis_as_z(joint)
                turns.append(pose[:3, :3] @ upright)
                # To picometres, so that an offset along an axis stays exactly on it.
                shifts.append((turns[-1].T @ pose[:3, 3]).round(12))
                pose = np.eye(4)
                pose[:3, :3] = upright.T
        pose[:3, 3] += pose[:3, :3] @ offset
        return Chain(np.array(turns), np.array(shifts), pose, tuple(map(names.index, moving)), ranges)

    def _with_axis_as_z(self, joint: Joint) -> Floats:
        """(3, 3): a frame whose z axis is the joint's axis."""
        if not (length := np.linalg.norm(joint.axis)):
            raise PavError(f"In {self.source}, the axis of {joint.name} is 0 0 0", "Give it a direction")
        z = np.array(joint.axis) / length
        y = np.cross(z, np.eye(3)[np.abs(z).argmin()])
        y /= np.linalg.norm(y)
        return np.column_stack([np.cross(y, z), y, z])


def listed(names: Iterable[str]) -> str:
    """For a message of one line."""
    names = [name[:80] for name in names]
    return (", ".join(names[:_LISTED]) or "none") + (", ..." if len(names) > _LISTED else "")


def read_urdf(path: Path) -> Urdf:
    try:
        with path.open("rb") as file:
            return parse_urdf(file.read(MAX_BYTES + 1), str(path))
    except OSError as error:
        raise PavError(f"Cannot read the URDF {path}: {error.strerror}", "Check the path") from None


def parse_urdf(content: bytes | str, source: str) -> Urdf:
    """Only the joints are read, so meshes need not exist and other tags may hold anything."""
    if len(content) > MAX_BYTES:
        raise PavError(f"{source} is larger than {MAX_BYTES // 2**20} MiB", "Give the robot's URDF")
    try:
        root = ElementTree.fromstring(
            content.lstrip() if isinstance(content, str) else content.lstrip(b" \r\n\t")
        )
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise PavError(f"{source} is no XML: {error}", _CHECK_URDF) from None
    if any("xacro" in element.tag.partition("}")[0] for element in root.iter()):
        raise PavError(f"{source} holds xacro macros", "Expand them first: xacro FILE > robot.urdf")
    elements = root.findall("joint")
    if root.tag != "robot" or not 0 < len(elements) <= MAX_JOINTS:
        raise PavError(f"{source} is no URDF of 1 to {MAX_JOINTS} joints", _CHECK_URDF)
    joints = tuple(_read_joint(element, source) for element in elements)
    for what, names in (("name", [one.name for one in joints]), ("child", [one.child for one in joints])):
        if twice := [name for name in names if names.count(name) > 1]:
            raise PavError(f"Two joints of {source} have the {what} {twice[0]:.80}", _CHECK_URDF)
    return Urdf(source, joints)


def _read_joint(element: ElementTree.Element, source: str) -> Joint:
    with needs_extra("arm"):
        from urdf_parser_py import urdf
        from urdf_parser_py.xml_reflection import core

    core.on_error = lambda _: None  # It would print each attribute that a maker has added.
    where = f"{source}, joint {element.get('name')!s:.80}"
    try:
        joint = urdf.Joint.from_xml_string(ElementTree.tostring(element))
    except Exception as error:  # The library raises the base class.
        raise PavError(f"{where}: {str(error).splitlines()[-1]:.200}", _CHECK_URDF) from None
    values = {"name": joint.name, "type": joint.type, "parent": joint.parent, "child": joint.child}
    if joint.origin:
        values |= {"xyz": joint.origin.xyz, "rpy": joint.origin.rpy}
    if joint.axis:
        values["axis"] = joint.axis
    if limit := joint.limit:  # The library reads a missing end as 0.
        lower, upper = limit.lower, limit.upper
        if (soft := joint.safety_controller) and soft.soft_lower_limit < soft.soft_upper_limit:
            lower, upper = max(lower, soft.soft_lower_limit), min(upper, soft.soft_upper_limit)
        values["range"] = (lower, upper) if lower < upper and joint.type != "continuous" else None
        values["velocity"] = limit.velocity if limit.velocity > 0 else None
    return parse_settings(Joint, values, where)
