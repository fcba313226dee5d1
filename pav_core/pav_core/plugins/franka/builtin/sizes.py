"""The network's sizes, for code that must not import torch."""

from pav_core.arm.robot.franka import ARM_JOINTS

CHUNK_LENGTH = 50
ACTION_DIM = ARM_JOINTS + 1
PREFIX_WIDTH, PREFIX_HEADS = 128, 4
EXPERT_WIDTH, EXPERT_HEADS = 64, 2
LAYERS = 2
KEYPOINTS = 16
CONTEXT_DIM = 3 * PREFIX_WIDTH + ACTION_DIM
