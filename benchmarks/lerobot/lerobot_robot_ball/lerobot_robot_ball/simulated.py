"""`--robot.type=ball`: the task as a simulated LeRobot robot, which sets up and judges its episodes."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lerobot.envs import EnvConfig
from lerobot.robots import RobotConfig
from lerobot.robots.sim_robot import SimRobot, SimRobotConfig

from lerobot_robot_ball.task import FPS, JOINTS


@EnvConfig.register_subclass("ball")
@dataclass
class BallEnvConfig(EnvConfig):
    task: str | None = "RollingBall-v0"
    fps: int = FPS

    @property
    def package_name(self) -> str:
        return "lerobot_robot_ball"

    def sim_settings(self) -> dict[str, Any]:
        names = {"state_names": JOINTS, "action_names": JOINTS}
        return super().sim_settings() | names | {"control_mode": "position"}


@RobotConfig.register_subclass("ball")
@dataclass
class BallRobotConfig(SimRobotConfig):
    env: BallEnvConfig = field(default_factory=BallEnvConfig)
    first_scene: int = 0
    # Ends the rollout after this many episodes, since LeRobot's `base` strategy cannot; 0 for no end.
    scenes: int = 0
    # Gets a line `scene,success,steps` for each episode. A later run goes on after its last line.
    log: Path | None = None


class BallRobot(SimRobot):
    """Plays numbered scenes in order, so that runs can be compared scene by scene."""

    config_class = BallRobotConfig
    name = "ball"

    def __init__(self, config: BallRobotConfig) -> None:
        super().__init__(config)
        self._played = len(config.log.read_text().splitlines()) if config.log and config.log.exists() else 0

    def start_episode(self, seed: int | None = None) -> None:
        if 0 < self.config.scenes <= self._played:
            raise KeyboardInterrupt
        super().start_episode(self.config.first_scene + self._played)

    def send_action(self, action: dict[str, Any]) -> dict[str, Any]:
        had_ended, sent = self.episode_ended, super().send_action(action)
        if self.episode_ended and not had_ended:
            if self.config.log:
                scene, result = self.config.first_scene + self._played, self.latest
                with self.config.log.open("a") as log:
                    print(scene, int(result.is_success[0]), result.elapsed_steps[0], sep=",", file=log)
            self._played += 1
        return sent
