"""Write the scripted expert's episodes of the ball task as a LeRobot data set: FOLDER EPISODES."""

import sys

import numpy as np
from lerobot.datasets import LeRobotDataset
from lerobot_robot_ball.task import FPS, INSTRUCTION, JOINTS, MAX_STEPS, PIXELS, RollingBall

FIRST_SCENE = 1_000_000
CAMERA = "observation.images.top"
WOBBLE = 0.015
"""Added to what is executed and not to what is recorded, so that the data show corrections."""


def write(folder: str, episodes: int) -> None:
    joints = {"dtype": "float32", "shape": (3,), "names": list(JOINTS)}
    camera = {"dtype": "image", "shape": (PIXELS, PIXELS, 3), "names": ["height", "width", "channels"]}
    features = {CAMERA: camera, "observation.state": joints, "action": joints}
    dataset = LeRobotDataset.create("pav/ball", FPS, features, root=folder, use_videos=False)
    env, rng = RollingBall(), np.random.default_rng(0)
    for episode in range(episodes):
        seen, _ = env.reset(seed=FIRST_SCENE + episode)
        if episode % 4 == 3:  # As after a missed grasp.
            env.opening = seen["agent_pos"][2] = 0.0
        for _ in range(MAX_STEPS):
            action = env.demonstrate().astype(np.float32)
            frame = {CAMERA: seen["pixels"]["top"], "observation.state": seen["agent_pos"], "action": action}
            dataset.add_frame(frame | {"task": INSTRUCTION})
            seen, _, has_ended, _, _ = env.step(action + np.append(rng.normal(0, WOBBLE, 2), 0))
            if has_ended:
                break
        dataset.save_episode()
    dataset.finalize()


if __name__ == "__main__":
    write(sys.argv[1], int(sys.argv[2]))
