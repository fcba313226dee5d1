"""The ball task as a LeRobot plug-in. LeRobot imports this package because of its name."""

import gymnasium
import torchvision

from lerobot_robot_ball import hardware, simulated  # noqa: F401 (they register their robots)
from lerobot_robot_ball.backbone import resnet_narrow
from lerobot_robot_ball.task import MAX_STEPS, RollingBall

gymnasium.register("lerobot_robot_ball/RollingBall-v0", RollingBall, max_episode_steps=MAX_STEPS)
torchvision.models.resnet_narrow = resnet_narrow  # ACT looks `--policy.vision_backbone` up there.
