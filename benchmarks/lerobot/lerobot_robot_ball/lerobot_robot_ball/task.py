"""A gantry picks up a rolling ball and drops it into a bin, seen from above by one camera.

Lengths are in widths of the table. The state is the hand's position and the gripper's opening; only the
picture shows the ball. An action is a target for the same three numbers.
"""

import gymnasium
import numpy as np

JOINTS = ("x.pos", "y.pos", "gripper.pos")
INSTRUCTION = "Put the ball into the bin"
FPS = 30
MAX_STEPS = 300
PIXELS = 32

HAND_SPEED = 0.012
"""A step."""
BALL_SPEEDS = (0.001, 0.003)
GRIPPER_SPEED = 0.2
BALL_WIDTH = 0.4
"""As an opening of the gripper, which goes from 0 to 1."""
REACH = 0.07
"""The fingers catch a ball that is this near when they close to its width."""
BIN, BIN_RADIUS = np.array([0.5, 0.9]), 0.08
FIELD = np.array([[0.1, 0.1], [0.9, 0.65]])
"""The corners of the rim that the ball bounces off."""

_GRID = np.stack(np.meshgrid(*[(np.arange(PIXELS) + 0.5) / PIXELS] * 2), axis=-1)


class RollingBall(gymnasium.Env):
    metadata = {"render_modes": ["rgb_array"], "render_fps": FPS}  # noqa: RUF012 (Gymnasium's own form)
    action_space = gymnasium.spaces.Box(0, 1, (3,))
    observation_space = gymnasium.spaces.Dict(
        pixels=gymnasium.spaces.Dict(top=gymnasium.spaces.Box(0, 255, (PIXELS, PIXELS, 3), np.uint8)),
        agent_pos=action_space,
    )

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        super().reset(seed=seed)
        rng = self.np_random
        self.hand, self.opening = rng.uniform([0.1, 0.5], [0.9, 0.9]), 1.0
        self.ball, self.is_held = rng.uniform(*FIELD), False
        heading = rng.uniform(0, 2 * np.pi)
        self.velocity = rng.uniform(*BALL_SPEEDS) * np.array([np.cos(heading), np.sin(heading)])
        return self._observation(), {}

    def step(self, action: np.ndarray) -> tuple[dict, float, bool, bool, dict]:
        target = np.clip(action, 0, 1)
        self.hand = towards(self.hand, target[:2], HAND_SPEED)
        before = self.opening
        self.opening += np.clip(target[2] - before, -GRIPPER_SPEED, GRIPPER_SPEED)
        if before > BALL_WIDTH >= self.opening and np.linalg.norm(self.ball - self.hand) < REACH:
            self.is_held = True
        is_dropped = self.is_held and self.opening > BALL_WIDTH + 0.3
        if self.is_held:
            self.ball, self.opening = self.hand, max(self.opening, BALL_WIDTH)
        else:
            self.ball = self.ball + self.velocity
            self.velocity = np.where((self.ball < FIELD[0]) | (self.ball > FIELD[1]), -1, 1) * self.velocity
        success = bool(is_dropped and np.linalg.norm(self.ball - BIN) < BIN_RADIUS)
        return self._observation(), float(success), bool(is_dropped), False, {"is_success": success}

    def render(self) -> np.ndarray:
        """Red is the ball, green the hand, and blue the bin."""
        discs = [_disc(self.ball, 0.06), _disc(self.hand, 0.06), _disc(BIN, BIN_RADIUS)]
        return (255 * np.stack(discs, axis=-1)).astype(np.uint8)

    def demonstrate(self) -> np.ndarray:
        """The action of a scripted expert that knows where the ball is, and tries again if it misses."""
        if self.is_held:
            has_arrived = np.linalg.norm(BIN - self.hand) < 0.02
            return np.append(towards(self.hand, BIN, 5 * HAND_SPEED), float(has_arrived))
        grasps = np.linalg.norm(self.ball - self.hand) < 0.03 and self.opening > BALL_WIDTH
        return np.append(towards(self.hand, self.ball, 5 * HAND_SPEED), float(not grasps))

    def _observation(self) -> dict:
        state = np.append(self.hand, self.opening).astype(np.float32)
        return {"pixels": {"top": self.render()}, "agent_pos": state}


def towards(start: np.ndarray, target: np.ndarray, limit: float) -> np.ndarray:
    return start + (target - start) * limit / max(float(np.linalg.norm(target - start)), limit)


def _disc(centre: np.ndarray, radius: float) -> np.ndarray:
    return np.clip((radius - np.linalg.norm(_GRID - centre, axis=-1)) * PIXELS / 2 + 0.5, 0, 1)
