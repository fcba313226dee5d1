"""`--robot.type=ball_hardware`: the same gantry as LeRobot sees a real arm, with no resets and no labels."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from lerobot.robots import Robot, RobotConfig
from lerobot.robots.utils import ensure_safe_goal_position
from PIL import Image

from lerobot_robot_ball.task import JOINTS, PIXELS, RollingBall


@RobotConfig.register_subclass("ball_hardware")
@dataclass
class BallHardwareConfig(RobotConfig):
    camera_names: list[str] = field(default_factory=lambda: ["top"])
    width: int = PIXELS
    height: int = PIXELS
    # As on LeRobot's arms: the most that a target may lie from the present position.
    max_relative_target: float | None = None
    # Gets a line of JSON for each command that is executed.
    log: Path | None = None


class BallHardware(Robot):
    config_class = BallHardwareConfig
    name = "ball_hardware"
    is_connected = False
    is_calibrated = True

    def __init__(self, config: BallHardwareConfig) -> None:
        super().__init__(config)
        self.config, self._task = config, RollingBall()
        self._seen, _ = self._task.reset(seed=0)

    @property
    def action_features(self) -> dict[str, Any]:
        return dict.fromkeys(JOINTS, float)

    @property
    def observation_features(self) -> dict[str, Any]:
        shape = (self.config.height, self.config.width, 3)
        return self.action_features | dict.fromkeys(self.config.camera_names, shape)

    def get_observation(self) -> dict[str, Any]:
        picture = Image.fromarray(self._seen["pixels"]["top"]).resize((self.config.width, self.config.height))
        return self._positions() | {camera: np.array(picture) for camera in self.config.camera_names}

    def send_action(self, action: dict[str, Any]) -> dict[str, Any]:
        if limit := self.config.max_relative_target:
            pairs = {joint: (action[joint], present) for joint, present in self._positions().items()}
            action = ensure_safe_goal_position(pairs, limit)
        if self.config.log:
            with self.config.log.open("a") as log:
                print(json.dumps(action), file=log)
        self._seen = self._task.step(np.array([action[joint] for joint in JOINTS]))[0]
        return action

    def connect(self, calibrate: bool = True) -> None:
        self.is_connected = True

    def disconnect(self) -> None:
        self.is_connected = False

    def calibrate(self) -> None:
        pass

    def configure(self) -> None:
        pass

    def _positions(self) -> dict[str, float]:
        return dict(zip(JOINTS, self._seen["agent_pos"].tolist(), strict=True))
