"""An arm that keeps still and looks at a cube, which someone may push. With a blue cube the episode fails."""

from dataclasses import replace

import numpy as np
from live_world import INFO, IdealEnv, Scripted

from pav_core.cli.main import main
from pav_core.control.selectors.registry import make_selector
from pav_core.evaluation.lockstep import run_episode
from pav_core.policies.contexts import name_source
from pav_core.records.observation import CAMERAS
from pav_core.rollouts.bag import write_episode

BASELINE = 20
RED, BLUE = (220, 40, 30), (30, 40, 220)
POLICY = Scripted(lambda state: np.tile(state, (BASELINE, 1)))
PAV = "pav:price=1"
"""The cut is off at price 0. At this one the whole chunk runs."""


def view(place, colour=RED, rng=None):
    rng = rng or np.random.default_rng(0)
    picture = np.full((56, 56, 3), 120)
    picture[20:32, place : place + 12] = colour
    return (picture + rng.integers(-3, 4, picture.shape)).astype(np.uint8)


class Table(IdealEnv):
    def __init__(self, pushes=(), blue_from=np.inf):
        """The cube moves at the steps of `pushes`."""
        self.pushes, self.blue_from = pushes, blue_from

    def reset(self, seed):
        self.step, self.rng = 0, np.random.default_rng(seed)
        self.place = int(self.rng.integers(10, 25))

    def render(self):
        place = self.place + 6 * (sum(push <= self.step for push in self.pushes) % 2)
        colour = BLUE if self.step >= self.blue_from else RED
        return {camera: view(place, colour, self.rng) for camera in CAMERAS}

    def count(self, record):
        self.step = len(record.steps)


def run(table, selector, seed=1000, steps=40, **options):
    info = replace(
        INFO,
        episode_id=f"table-{seed}",
        seed=seed,
        initial_state_id=str(seed),
        max_steps=steps,
        baseline=BASELINE,
        context_source=name_source(CAMERAS),
    )
    return run_episode(table, POLICY, selector, info, on_tick=table.count, **options)


def record(folder, successes=32, failures=8):
    selector = make_selector("random", POLICY.info, baseline=BASELINE)
    for seed in range(successes + failures):
        table = Table(blue_from=np.inf if seed < successes else 0)
        episode = run(table, selector, seed, 25, contexts=True, images=True)
        write_episode(folder, replace(episode, outcome="success" if seed < successes else "failure"))


def train(folder):
    """The verifier's folder."""
    record(folder / "bags")
    assert main(["train", str(folder / "bags"), "--out", str(folder / "verifier")]) == 0
    return folder / "verifier"
