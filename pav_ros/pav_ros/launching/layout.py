"""The RViz layout for a rig's own cameras.

RViz takes an image's transport from the topic's name in the layout, so a remapped `/compressed` stays blank.
"""

import json
import os
import re
import zlib
from collections.abc import Mapping
from pathlib import Path

from ament_index_python import get_package_share_directory

from pav_core.records.files import replace_file
from pav_core.records.observation import CAMERAS
from pav_ros.common.cameras import usual_topic, view_topic


def layout_for(cameras: Mapping[str, str]) -> Path:
    """The shipped layout or, if the first three `cameras` or their topics differ, a copy in ROS's home."""
    shipped = Path(get_package_share_directory("pav_ros"), "rviz", "pav.rviz")
    wanted: dict[tuple[str, str], str] = {}
    for usual, (camera, topic) in zip(CAMERAS, cameras.items(), strict=False):
        texts = ("Name", str), ("Name", "{} (live)".format), ("Value", view_topic)
        wanted |= {(key, text(usual)): text(camera) for key, text in texts}
        wanted["Value", usual_topic(usual)] = topic
    changes = {
        f"{key}: {old}": f"{key}: {json.dumps(new)}" for (key, old), new in wanted.items() if old != new
    }
    if not changes:
        return shipped
    text = re.sub(
        "(?m)(Name|Value): .*$", lambda line: changes.get(line[0], line[0]), shipped.read_text("utf-8")
    )
    content = text.encode()
    copy = Path(os.environ.get("ROS_HOME") or "~/.ros", "pav", f"{zlib.crc32(content):08x}.rviz").expanduser()
    copy.parent.mkdir(parents=True, exist_ok=True)
    replace_file(copy, content)
    return copy
