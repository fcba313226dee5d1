"""Bags in the forms that `ros2 bag record` leaves, written by `rosbags` and not by PAV."""

import shutil
import sqlite3
from contextlib import closing
from itertools import pairwise
from pathlib import Path

import numpy as np
import zstandard
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from ruamel.yaml import YAML

from pav_core.rollouts.messages import TYPES
from pav_core.rollouts.storage import RawMessage

START = 1_700_000_000 * 10**9


def write_foreign_bag(path: Path, messages, *, storage="mcap", compression="none", parts=1, humble=False):
    """`compression` is none, file, message or storage (MCAP's chunks)."""
    path.mkdir(parents=True)
    cuts = np.linspace(0, len(messages), parts + 1).astype(int)
    yaml, names = YAML(typ="safe"), []
    for number, (first, last) in enumerate(pairwise(cuts)):
        part = path / f"{path.name}_{number}"
        writer = Writer(part, version=8 if humble else 9, storage_plugin=StoragePlugin[storage.upper()])
        if compression != "file":
            writer.set_compression(CompressionMode[compression.upper()], CompressionFormat.ZSTD)
        with writer:
            types = {message.topic: message.type_name for message in messages}
            links = {
                topic: writer.add_connection(topic, name, typestore=TYPES) for topic, name in types.items()
            }
            for message in messages[first:last]:
                writer.write(links[message.topic], message.time, message.data)
        metadata = yaml.load(part / "metadata.yaml")
        file = next(part.glob(f"{part.name}.*"))
        if humble and storage == "sqlite3":
            with closing(sqlite3.connect(file)) as database:
                database.executescript(
                    "DROP TABLE message_definitions; ALTER TABLE topics DROP COLUMN type_description_hash;"
                    "UPDATE schema SET schema_version = 3, ros_distro = 'humble';"
                )
        names.append(file.name + ".zstd" * (compression == "file"))
        content = file.read_bytes()
        (path / names[-1]).write_bytes(zstandard.compress(content) if compression == "file" else content)
        shutil.rmtree(part)
    information = metadata["rosbag2_bagfile_information"]
    information |= {"relative_file_paths": names, "files": [], "version": 5 if humble else 9}
    if compression == "file":
        information |= {"compression_format": "zstd", "compression_mode": "FILE"}
    yaml.dump(metadata, path / "metadata.yaml")
    return path


def build(type_name, **fields):
    return TYPES.types[type_name.replace("/", "/msg/")](**fields)


def header(time=0):
    return build("std_msgs/Header", stamp=duration(time, "Time"), frame_id="")


def duration(nanoseconds, kind="Duration"):
    return build(f"builtin_interfaces/{kind}", sec=nanoseconds // 10**9, nanosec=nanoseconds % 10**9)


def raw(topic, time, message):
    return RawMessage(
        topic, message.__msgtype__, time, bytes(TYPES.serialize_cdr(message, message.__msgtype__))
    )


def image(pixel, encoding="rgb8", size=(6, 8)):
    data = np.tile(np.array(pixel, dtype=np.uint8), size[0] * size[1])
    shape = {"height": size[0], "width": size[1], "step": size[1] * len(pixel)}
    return build("sensor_msgs/Image", header=header(), encoding=encoding, is_bigendian=0, data=data, **shape)


def joint_state(positions):
    values, empty = np.array(list(positions.values()), dtype=float), np.zeros(0)
    return build(
        "sensor_msgs/JointState",
        header=header(),
        name=list(positions),
        position=values,
        velocity=empty,
        effort=empty,
    )


def trajectory(names, points, stamp=0):
    """`points` maps ns from the start to positions."""
    unused = dict.fromkeys(["velocities", "accelerations", "effort"], np.zeros(0))
    knots = [
        build(
            "trajectory_msgs/JointTrajectoryPoint",
            positions=np.array(row),
            time_from_start=duration(ns),
            **unused,
        )
        for ns, row in points.items()
    ]
    return build("trajectory_msgs/JointTrajectory", header=header(stamp), joint_names=names, points=knots)


def array(values):
    layout = build("std_msgs/MultiArrayLayout", dim=[], data_offset=0)
    return build("std_msgs/Float64MultiArray", layout=layout, data=np.array(values, dtype=float))
