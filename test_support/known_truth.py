"""Runs of `learn` over fixed horizons, on tasks whose chances of success are known."""

import math
from dataclasses import dataclass

import numpy as np

from pav_core.control.learn.allocation import chances
from pav_core.control.learn.candidates import fixed_horizons
from pav_core.control.learn.ledger import Ledger
from pav_core.control.learn.settings import LearnSettings
from pav_core.control.learn.standing import Standing

DEFAULTS = LearnSettings()


@dataclass(frozen=True)
class Curve:
    """Success by horizon, joined by straight lines over its logarithm."""

    points: dict
    chunk_length: int = 50
    drift: object = None
    """From the episode's number to what is added to every horizon's success."""
    wrong_labels: float = 0.0

    def success(self, horizon):
        horizons = sorted(self.points)
        return float(np.interp(np.log(horizon), np.log(horizons), [self.points[one] for one in horizons]))

    def episode(self, horizon, number, rng):
        """Its label and queries."""
        succeeded = rng.random() < self.success(horizon) + (self.drift(number) if self.drift else 0)
        return succeeded != (rng.random() < self.wrong_labels), math.ceil(100 / horizon)


def play(task, baseline, episodes, seed, settings=DEFAULTS, every=1):
    """The standing after each `every` episodes, from the first on."""
    rng, candidates = np.random.default_rng(seed), fixed_horizons(baseline, task.chunk_length)
    names = tuple(candidate.name for candidate in candidates)
    ledger = Ledger(
        names, np.zeros(episodes, int), np.zeros((episodes, len(names))), *np.zeros((3, episodes))
    )
    odds = np.eye(len(names))[0]
    for number in range(episodes):
        drawn = min(int(np.searchsorted(odds.cumsum(), rng.random())), len(names) - 1)
        horizon = candidates[drawn].horizon
        ledger.ran[number], ledger.chances[number] = drawn, odds
        ledger.success[number], ledger.queries[number] = task.episode(horizon, number, rng)
        ledger.steps[number] = (ledger.queries[number] - 0.5) * horizon
        if not number or (number + 1) % every == 0:
            standing = Standing(candidates, ledger[: number + 1], settings, expects_more=False)
            standing = standing.since_last_change()
            odds = chances(standing)
            yield number + 1, standing, ledger[: number + 1]


def leading_horizon(standing):
    return standing.candidates[standing.leader].horizon


def says_deploy(standing):
    return standing.leader > 0 and standing.contest(standing.leader).is_won
