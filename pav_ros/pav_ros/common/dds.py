"""The Fast DDS profile under which camera frames fit into shared memory."""

import os
from pathlib import Path

PROFILE = Path(__file__).parents[1] / "fastdds.xml"
LOCALHOST_PROFILE = PROFILE.with_name("fastdds_localhost.xml")
VARIABLE = "FASTRTPS_DEFAULT_PROFILES_FILE"


def environment() -> dict[str, str]:
    """What to add to a node's environment. A profile that the user has chosen stands."""
    if os.environ.get(VARIABLE) or os.environ.get("FASTDDS_DEFAULT_PROFILES_FILE"):
        return {}
    return {VARIABLE: str(LOCALHOST_PROFILE if os.environ.get("ROS_LOCALHOST_ONLY") == "1" else PROFILE)}
