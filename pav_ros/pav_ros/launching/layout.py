"""The RViz layout for a rig's own cameras.

RViz takes an image's transport from the topic's name in the layout, so a remapped `/compressed` stays blank.
"""

import json
import os
import zlib
from collections.abc import Mapping
from pathlib import Path

from ament_index_python import get_package_share_directory

from pav_core.records.files import replace_file


def layout_for(cameras: Mapping[str, object]) -> Path:
    """The shipped layout or, if `cameras` gives one of its topics another name, a copy in ROS's home."""
    shipped = Path(get_package_share_directory("pav_ros"), "rviz", "pav.rviz")
    if all(standard == topic for standard, topic in cameras.items()):
        return shipped
    text = shipped.read_text(encoding="utf-8")
    for standard, topic in cameras.items():
        text = text.replace(f"Value: {standard}\n", f"Value: {json.dumps(str(topic))}\n")
    content = text.encode()
    copy = Path(os.environ.get("ROS_HOME") or "~/.ros", "pav", f"{zlib.crc32(content):08x}.rviz").expanduser()
    copy.parent.mkdir(parents=True, exist_ok=True)
    replace_file(copy, content)
    return copy
