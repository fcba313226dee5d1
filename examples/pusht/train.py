"""Remakes the PushT policy: `python -m examples.pusht.train pusht_cchi_v7_replay.zarr`, with zarr installed.

The data are the 206 human demonstrations of Chi et al., "Diffusion Policy" (2023), MIT licence.
"""

import argparse
from pathlib import Path

import numpy as np

from examples.flow_training import chunks_of, train
from examples.pusht.policy import WEIGHTS, block_axes, network_inputs

CHUNK = 32


def read_demonstrations(path: Path) -> tuple[np.ndarray, ...]:
    """`state` (N, 5), `action` (N, 2) and `episode_ends`, from the zarr folder or an .npz of those three."""
    if path.suffix == ".npz":
        arrays = np.load(path)
        return arrays["state"], arrays["action"], arrays["episode_ends"]
    import zarr

    group = zarr.open(str(path), mode="r")
    return group["data/state"][:], group["data/action"][:], group["meta/episode_ends"][:]


def samples(states: np.ndarray, actions: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Inputs (2N, 8), and targets relative to the pusher in the block's frame (2N, CHUNK, 2)."""
    inputs, offsets = [], []
    for state, action in zip(np.split(states, ends[:-1]), np.split(actions, ends[:-1]), strict=True):
        moves = np.diff(state[:, :2], axis=0, prepend=state[:1, :2])
        for observation, chunk in zip(np.hstack([state, moves]), chunks_of(action, CHUNK), strict=True):
            inputs.append(network_inputs(observation))
            offsets.append((chunk - observation[:2]) @ block_axes(observation))
    # The T and the table are both symmetric about the goal's axis, so a mirrored demonstration is one too.
    mirror = np.array([-1, 1])
    return np.vstack([inputs, inputs * np.tile(mirror, 4)]), np.vstack([offsets, offsets * mirror])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("demonstrations", type=Path)
    demonstrations = read_demonstrations(parser.parse_args().demonstrations)
    train(*samples(*demonstrations), WEIGHTS, width=256, blocks=3, updates=30_000)
