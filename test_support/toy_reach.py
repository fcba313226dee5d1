"""A user's own loop around a reach in which an old plan can fail. It has no simulator, so it is quick."""

import numpy as np

STEPS, CHUNK_LENGTH = 48, 24


def run_episode(chooser, rng, *, task="reach", stale_age=6, hazard=0.06, level=0.95, raises=False):
    """Each step of a plan that is `stale_age` steps old fails with chance `hazard`. Gives the episode."""
    step, alive = 0, rng.random() < level
    with chooser.episode(task=task) as episode:
        while step < STEPS:
            chunk = (step + 1 + np.arange(CHUNK_LENGTH))[:, None] / STEPS + rng.normal(0, 1e-3, (1, 2))
            for age, _ in enumerate(episode.prefix(chunk, state=[step / STEPS, 0])):
                step += 1
                if age >= stale_age and rng.random() < hazard:
                    if raises:
                        raise RuntimeError("the arm has hit the table")
                    alive = False
                episode.observe(state=[step / STEPS, 0])
                if step == STEPS:
                    break
        episode.label(alive)
    return episode
