"""From an observation to the network's inputs."""

import re
from collections.abc import Mapping
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from pav_core.arm.robot.franka import ARM_JOINTS
from pav_core.arm.robot.kinematics import fingertip_position
from pav_core.plugins.franka.tasks import TASKS
from pav_core.records.arrays import Floats, Image
from pav_core.records.observation import CAMERAS, IMAGE_SIZE

_SHRINK = 4
PIXELS = IMAGE_SIZE // _SHRINK
PROMPT_LENGTH = 8
PADDING, _UNKNOWN = 0, 1
_WORDS = sorted({word for task in TASKS.values() for word in task.instruction.split()})
VOCABULARY_SIZE = len(_WORDS) + 2
PROPRIOCEPTION = ARM_JOINTS + 4


def thumbnails(images: Mapping[str, Image]) -> Image:
    """Three (224, 224, 3) images -> (3, 56, 56, 3), each pixel the mean of 4 by 4."""
    rows = np.stack([images[name] for name in CAMERAS]).reshape(len(CAMERAS), PIXELS, _SHRINK, -1)
    columns = rows.sum(axis=2, dtype=np.uint16).reshape(len(CAMERAS), PIXELS, PIXELS, _SHRINK, 3)
    sums: NDArray[np.uint16] = reduce(np.add, np.moveaxis(columns, 3, 0))
    return (sums // _SHRINK**2).astype(np.uint8)


def tokenise(instruction: str) -> NDArray[np.int64]:
    """(8,): the first words, padded on the right."""
    words = re.findall(r"\w+", instruction.lower())[:PROMPT_LENGTH]
    tokens = [_WORDS.index(word) + 2 if word in _WORDS else _UNKNOWN for word in words]
    return np.array(tokens + [PADDING] * (PROMPT_LENGTH - len(tokens)))


def proprioception(states: Floats) -> Floats:
    """(..., 8) -> (..., 11): the state, then the fingertip position that follows from its joints."""
    return np.concatenate([states, fingertip_position(states[..., :ARM_JOINTS])], axis=-1, dtype=np.float32)
