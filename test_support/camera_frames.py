"""Pictures that compress as a real camera's do."""

import numpy as np
import PIL.Image
from sklearn.datasets import load_sample_image


def noisy_frames(deviation: float, count: int = 16) -> list[np.ndarray]:
    """A photograph at 640x480 that slides by, with a sensor's noise of that many grey levels."""
    photograph = np.asarray(PIL.Image.fromarray(load_sample_image("flower.jpg")).resize((640, 480)))
    rng = np.random.default_rng(0)
    noisy = (
        np.roll(photograph, 7 * n, axis=1) + rng.normal(0, deviation, photograph.shape) for n in range(count)
    )
    return [np.clip(frame, 0, 255).astype(np.uint8) for frame in noisy]
