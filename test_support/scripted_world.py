"""A task, a policy and a verifier small enough to run hundreds of episodes in a test.

Joint 1 must stop at a goal that the seed sets. The policy reads the goal from a pixel and misjudges it
in proportion to the distance, so short horizons succeed more often than long ones.
"""

from dataclasses import replace

import numpy as np

from pav_core.arm.robot.franka import HOME, PANDA
from pav_core.cli.main import main
from pav_core.control.results import EpisodeResult
from pav_core.evaluation.workers.runner import Runner
from pav_core.evaluation.workers.worker import Job, Setup
from pav_core.policies.base import Policy, PolicyInfo
from pav_core.records.observation import CAMERAS
from pav_core.records.proposal import NO_NEEDS, Proposal

INFO = PolicyInfo("scripted", "scripted-1", frozenset({"context", "samples"}), context_dim=4, chunk_length=50)


class Slider:
    robot = PANDA

    def __init__(self, task):
        self.reset(0)

    def reset(self, seed):
        self.goal = int(np.random.default_rng(seed).integers(60, 90)) / 100
        self.joints = HOME.copy()

    def state(self):
        return np.append(self.joints, 0.0)

    def render(self):
        return dict.fromkeys(CAMERAS, np.full((8, 8, 3), round(100 * self.goal), dtype=np.uint8))

    def follow(self, trajectory, gripper):
        self.joints, self.closed = trajectory.positions[1], gripper

    def verdict(self):
        if self.joints[0] > 0.1 and self.closed:
            return (
                ("success", "on the goal")
                if abs(self.joints[0] - self.goal) < 0.05
                else ("failure", "missed")
            )
        return None


class SliderPolicy(Policy):
    def __init__(self, **changes):
        self.info = replace(INFO, **changes)

    def propose(self, observation, *, seed=None, needs=NO_NEEDS):
        rng = np.random.default_rng(seed)
        chunks = np.array([self._chunk(observation, rng) for _ in range(1 + needs.samples)])
        return Proposal(chunks[0], self.encode(observation), samples=chunks[1:])

    def encode(self, observation):
        goal = observation.images["front"][0, 0, 0] / 100
        return np.array([goal, observation.state[0], goal - observation.state[0], 1], dtype=np.float32)

    def _chunk(self, observation, rng):
        distance = self.encode(observation)[2] * rng.normal(1, 0.15)
        travelled = np.minimum(0.02 * np.arange(1, 51), abs(distance))
        chunk = np.tile(observation.state, (50, 1))
        chunk[:, 0] += np.sign(distance) * travelled
        chunk[:, 7] = 0.02 * np.arange(50) > abs(distance) + 0.03
        return chunk


SETUP = Setup(SliderPolicy, open_env=Slider)


def train_verifier(folder, seeds=range(12), **settings):
    from pav_core.verifier.interface import TrainingRun
    from pav_core.verifier.paper.recipe import PaperModel
    from pav_core.verifier.paper.settings import PaperSettings

    with Runner(SETUP) as runner:
        records = list(runner.run(Job("place_cube", "random", seed, contexts=True) for seed in seeds))
    PaperModel.fit(records, PaperSettings(**{"epochs": 1} | settings), TrainingRun()).save(folder)
    return folder


def results(selector, outcomes, *, queries=4, horizon=10, first_scene=0, task="place_cube"):
    """One made-up result for each letter of `outcomes`: s, f or a."""
    names = {"s": "success", "f": "failure", "a": "aborted"}
    return [
        EpisodeResult(task, selector, str(scene), names[letter], (horizon,) * queries, reason="made up")
        for scene, letter in enumerate(outcomes, first_scene)
    ]


def use_in_commands(monkeypatch, tmp_path, policy=SliderPolicy):
    """Have `pav collect`, `eval` and `tune` run this world, and keep their progress under `tmp_path`."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(
        "pav_core.cli.simulation.Setup", lambda _, verifier, __: Setup(policy, verifier, None, Slider)
    )


def pav(*words):
    return main([str(word) for word in words])
