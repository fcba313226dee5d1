"""Plays a bag into the RViz layout. It sends markers and pictures only: nothing that a node would act on."""

import time
from pathlib import Path

from pydantic import Field

from pav_core.arm.robot.recorded import recorded_robot
from pav_core.records.errors import PavError
from pav_core.records.settings import Settings
from pav_core.rollouts.bag import episode_messages, read_bag
from pav_ros.common.rig import START_DEADLINE, Rig
from pav_ros.common.tool import run_tool
from pav_ros.monitor.display import MARKERS_TOPIC, Display

_DISCOVERY = 1.0
"""s for the viewer's other subscriptions to be found, once its first has been."""


class ReplaySettings(Settings):
    """Shows a recorded episode in RViz, as the monitor showed it."""

    bag: str = Field("", description="The bag's folder")
    episode: str = Field("", description="The episode's id, where a bag holds several")
    speed: float = Field(1, ge=0.01, le=100, description="Times real time")
    loop: bool = Field(False, description="Whether to play it again and again")


def replay(rig: Rig, settings: ReplaySettings) -> int:
    if not settings.bag:
        raise PavError("No bag is named", "Add bag:=FOLDER")
    record = read_bag(Path(settings.bag).expanduser(), images=True).episode(settings.episode or None).record
    if not (robot := recorded_robot(record.info)):
        raise PavError(f"{settings.bag} holds no arm that PAV can draw", "Look at it with `pav view`")
    cameras = {name for boundary in record.boundaries.values() for name in boundary.images or ()}
    display = Display(rig.node, robot, cameras)
    print("Waiting for a viewer ...", flush=True)
    if not rig.spin_until(lambda: display.watched, START_DEADLINE):
        raise PavError(f"Nothing listens to {MARKERS_TOPIC}", "Start RViz with the layout pav.rviz")
    rig.pause(_DISCOVERY)
    if rig.node.count_publishers(MARKERS_TOPIC) > 1:
        raise PavError(
            "A monitor is drawing in the same view", "Stop the launch, or replay under another ROS_DOMAIN_ID"
        )
    print(
        f"Playing {len(record.steps)} steps and {len(record.decisions)} queries: {record.outcome}", flush=True
    )
    while True:
        start = time.monotonic()
        for message in episode_messages(record, 0):
            rig.pause(start + message.time * 1e-9 / settings.speed - time.monotonic())
            display.play(message.topic, message.data)
        rig.pause(_DISCOVERY)
        if not settings.loop:
            return 0


def main() -> int:
    return run_tool("replay", ReplaySettings, replay)
