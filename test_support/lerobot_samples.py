"""What the sample data sets hold, and their writing by LeRobot's own classes.

tests/samples/lerobot_v2.1 is this file's output under LeRobot 0.3.3, and lerobot_v3.0 under 0.6.1:

    python test_support/lerobot_samples.py FOLDER
"""

import inspect
import sys

import numpy as np

FPS = 10
LENGTHS = (12, 7, 16)
SUCCESS = (True, False, True)
TASKS = ("push the block", "push the block", "pull the drawer, gently")
VIDEO, IMAGE = "observation.images.top", "observation.images.wrist"
SHAPE = (64, 96, 3)


def picture(episode, step):
    """The left half tells the step, and the right half the episode."""
    pixels = np.zeros(SHAPE, np.uint8)
    pixels[:, :48] = (15 * step, 60, 200)
    pixels[:, 48:] = (30, 40 + 80 * episode, 30)
    return pixels


def state(episode, step):
    return np.array([episode, step, step**2 / 4], np.float32)


def action(episode, step):
    return np.array([step + 1, -episode], np.float32)


def write_dataset(root):
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    axes = ["height", "width", "channels"]
    features = {
        VIDEO: {"dtype": "video", "shape": SHAPE, "names": axes},
        IMAGE: {"dtype": "image", "shape": SHAPE, "names": axes},
        "observation.state": {"dtype": "float32", "shape": (3,), "names": ["x", "y", "z"]},
        "action": {"dtype": "float32", "shape": (2,), "names": ["x", "y"]},
        "next.success": {"dtype": "bool", "shape": (1,), "names": None},
    }
    dataset = LeRobotDataset.create("pav/sample", FPS, features, root=root, robot_type="pusher")
    for episode, length in enumerate(LENGTHS):
        for step in range(length):
            frame = {
                VIDEO: picture(episode, step),
                IMAGE: 255 - picture(episode, step),
                "observation.state": state(episode, step),
                "action": action(episode, step),
                "next.success": np.array([SUCCESS[episode] and step == length - 1]),
            }
            if "task" in inspect.signature(dataset.add_frame).parameters:
                dataset.add_frame(frame, TASKS[episode])
            else:
                dataset.add_frame(frame | {"task": TASKS[episode]})
        dataset.save_episode()
    if hasattr(dataset, "finalize"):
        dataset.finalize()


if __name__ == "__main__":
    write_dataset(sys.argv[1])
