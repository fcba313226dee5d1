"""A task whose true chance of success is known for any selector, and which costs almost nothing to run.

A point moves along a corridor, one unit a step. In a `narrow` stretch every step on an old plan risks the
episode, and in a `fork` every query does. Nothing shows the damage before the end.
"""

from dataclasses import dataclass

import numpy as np

from pav_core.control.selectors.pav import PavSelector
from pav_core.control.selectors.registry import make_selector
from pav_core.policies.base import PolicyInfo
from pav_core.records.episode import Decision, EpisodeInfo, EpisodeRecord, ExecutedStep
from pav_core.records.proposal import Proposal
from pav_core.verifier.anchored.model import AnchoredModel
from pav_core.verifier.anchored.settings import AnchoredSettings
from pav_core.verifier.checkpoint import TrainedVerifier
from pav_core.verifier.fitting import fit_rules
from pav_core.verifier.interface import TrainingRun

CHUNK = 40
INFO = PolicyInfo("corridor", "corridor-1", frozenset({"context"}), context_dim=3, chunk_length=CHUNK)


@dataclass(frozen=True)
class Corridor:
    narrow: tuple[int, int] = (75, 100)
    age_risk: float = 0.002
    """For each step, and each step of its plan's age."""
    fork: tuple[int, int] = (0, 0)
    query_risk: float = 0.0
    best: float = 0.95
    name: str = "corridor"

    def run(self, selector, seed, spec="random", baseline=0):
        """The episode, and its true chance of success."""
        rng = np.random.default_rng([seed, 3])
        selector.reset(np.random.default_rng([seed, 1]))
        info = EpisodeInfo(
            f"{self.name}-{seed}",
            self.name,
            "",
            spec,
            200,
            seed,
            str(seed),
            INFO.fingerprint,
            baseline=baseline,
        )
        selector.start(info)
        record, start, chance = EpisodeRecord(info), int(rng.integers(10)), self.best
        while (place := start + len(record.steps)) < 100:
            state, context = np.array([place / 100]), np.array([place / 100, len(self.name), rng.normal()])
            chunk = (place + 1 + np.arange(CHUNK)[:, None]) / 100
            choice = selector.select(Proposal(chunk, context), state)
            record.decisions.append(Decision(len(record.steps), state, chunk, choice, context))
            chance *= 1 - self.query_risk * (self.fork[0] <= place < self.fork[1])
            for age in range(min(choice.horizon, 100 - place)):
                chance *= 1 - self.age_risk * age * (self.narrow[0] <= place + age < self.narrow[1])
                record.steps.append(ExecutedStep(len(record.steps), chunk[age], state))
        record.outcome = "success" if rng.random() < chance else "failure"
        return record, chance

    def rollouts(self, count, baseline=10, spec="random", first=0):
        selector = make_selector(spec, INFO, baseline=baseline)
        return [self.run(selector, seed, spec, baseline or 0)[0] for seed in range(first, first + count)]

    def truth(self, selector):
        """The chance of success and the queries of an episode."""
        runs = [self.run(selector, seed) for seed in range(10**6, 10**6 + 20)]
        return np.mean([(chance, len(record.decisions)) for record, chance in runs], axis=0)

    def against_baseline(self, verifier, price=None):
        """The true change in success, and the share of the baseline's queries."""
        own = self.truth(PavSelector(verifier, INFO, price))
        fixed = self.truth(make_selector(f"fixed:{verifier.card.baseline}", INFO))
        return own[0] - fixed[0], own[1] / fixed[1]


def trained(records, baseline=10, **settings):
    """Without the cut and the alarm, and with fewer landmarks and chains, which is quicker."""
    quick = {"extra_queries": 0, "false_alarms": 0, "landmarks": 100, "chains": 24} | settings
    rules = {}
    for task in sorted({record.info.task for record in records}):
        own = [record for record in records if record.info.task == task]
        rules |= fit_rules(AnchoredModel, own, AnchoredSettings(**quick), TrainingRun(baseline))
    return TrainedVerifier.assemble(rules)
