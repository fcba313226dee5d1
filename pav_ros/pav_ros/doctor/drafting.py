"""Writes a first robot file from a running driver. It only listens."""

from pathlib import Path

from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import JointState

from pav_core.arm.robot.draft import Controller, draft
from pav_core.records.errors import PavError
from pav_ros.common.profiles import Profile, interface
from pav_ros.common.rig import Rig
from pav_ros.common.robot_description import published_urdfs


def write_draft(rig: Rig, profile: Profile, path: Path, patience: float) -> None:
    """`profile` gives the driver's namespace. Each of its topics has `patience` s to appear."""
    if path.exists():
        raise PavError(f"{path} exists already", "Give draft:= another name")
    node, positions = rig.node, dict[str, float]()
    node.create_subscription(
        JointState,
        profile.joint_topic,
        lambda joints: positions.update(zip(joints.name, joints.position, strict=False)),
        qos_profile_sensor_data,
    )
    listing = interface("controller_manager_msgs/srv/ListControllers")
    client = node.create_client(listing, profile.name("controller_manager/list_controllers"))
    urdf = max(published_urdfs(node, profile.urdf_topic, patience), key=lambda urdf: len(urdf.joints))
    if not rig.spin_until(client.service_is_ready, patience):
        raise PavError(f"Nobody offers {client.srv_name}", "Start the driver, and check driver_namespace")
    controllers = [
        Controller(one.name, one.type, _claimed_joints(one.claimed_interfaces, {j.name for j in urdf.joints}))
        for one in rig.call(client, listing.Request()).controller
        if one.state == "active"
    ]
    rig.spin_until(lambda: all(positions.keys() >= set(one.joints) for one in controllers), patience)
    inside = profile.name().rstrip("/") + "/"
    scalings = [
        topic.removeprefix(inside)
        for topic, kinds in node.get_topic_names_and_types()
        if topic.startswith(inside)
        and topic.endswith("broadcaster/speed_scaling")
        and "std_msgs/msg/Float64" in kinds
    ]
    text = draft(urdf, controllers, positions, next(iter(scalings), ""))
    path.write_text(text, encoding="utf-8")
    print(f"{text}\nWrote {path}. Fill in its empty values, and launch with robot:={path}")


def _claimed_joints(interfaces: list[str], joints: set[str]) -> list[str]:
    claimed = (name.rpartition("/")[0] for name in interfaces)
    return list(dict.fromkeys(name for name in claimed if name in joints))
