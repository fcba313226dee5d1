"""The built-in policy's training data: unsteady runs of the demonstrator, with a fresh plan at each frame."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from pav_core.arm.robot.franka import ARM_JOINTS
from pav_core.arm.robot.kinematics import fingertip_position
from pav_core.control.selectors.base import Selector
from pav_core.evaluation.lockstep import run_episode
from pav_core.plugins.franka.builtin.inputs import proprioception, thumbnails, tokenise
from pav_core.plugins.franka.builtin.network import CHUNK_LENGTH
from pav_core.plugins.franka.simulator.demonstrator import Style, plan
from pav_core.plugins.franka.simulator.franka import FrankaEnv
from pav_core.plugins.franka.tasks import TASKS
from pav_core.policies.base import Policy, PolicyInfo
from pav_core.records.arrays import Floats, Image
from pav_core.records.episode import EpisodeInfo
from pav_core.records.observation import Observation
from pav_core.records.proposal import NO_NEEDS, Choice, Needs, Proposal
from pav_core.records.tasks import Task

AIM_ERROR = 0.0015
"""m: the standard deviation of the operator's aim, in the plans that the policy learns."""
PLANS_PER_FRAME = 4
_RUNS_AT_ONCE = 10


class Frames(NamedTuple):
    thumbnails: Image
    prompts: NDArray[np.int64]
    proprioception: Floats
    landmarks: Floats
    """(N, 6) m from the fingertip, for an auxiliary loss."""
    plans: Floats
    """(N, 4, H, 8): what four operators would do next."""


def unsteady_style(rng: np.random.Generator, state: Floats, landmarks: Floats) -> Style:
    """For one frame. It misjudges more from further away, so that the data shows how to recover."""
    distances = np.linalg.norm(landmarks - fingertip_position(state[:ARM_JOINTS]), axis=-1, keepdims=True)
    style = Style.draw(rng, 1, aim_error=1)
    return style._replace(aim=style.aim * rng.uniform(0.3, 1.5) * (0.004 + 0.06 * distances))


class _UnsteadyOperator(Policy):
    """Its context is the truth."""

    info = PolicyInfo("demonstrator", "", frozenset({"context"}))

    def __init__(self, env: FrankaEnv, task: str) -> None:
        self._env = env
        self._task = task

    def propose(
        self, observation: Observation, *, seed: int | None = None, needs: Needs = NO_NEEDS
    ) -> Proposal:
        rng = np.random.default_rng(seed)
        landmarks, state = self.encode(observation), observation.state
        style = unsteady_style(rng, state, landmarks)
        actions = plan(self._task, state[None], landmarks[None], style, CHUNK_LENGTH)[0]
        actions[:, :ARM_JOINTS] += rng.normal(0, 0.002, ARM_JOINTS)
        return Proposal(actions)

    def encode(self, observation: Observation) -> Floats:
        return self._env.scene.landmarks()


class _Glances(Selector):
    """The operator looks again every 4 to 25 steps."""

    def reset(self, rng: np.random.Generator) -> None:
        self._rng = rng

    def select(self, proposal: Proposal, state: Floats) -> Choice:
        return Choice(int(self._rng.integers(4, 26)))


def gather(record: Callable[[str, range], Frames], tasks: Iterable[str], seeds: range) -> Frames:
    """What `record` makes of each task in the scenes of `seeds`."""
    starts = range(0, len(seeds), _RUNS_AT_ONCE)
    groups = [(task, seeds[first : first + _RUNS_AT_ONCE]) for task in tasks for first in starts]
    parts = [record(*group) for group in tqdm(groups, "Demonstrations", unit="group")]
    return Frames(*map(np.concatenate, zip(*parts, strict=True)))


def demonstrate(task_name: str, seeds: range) -> Frames:
    task, env = TASKS[task_name], FrankaEnv(task_name)
    operator = _UnsteadyOperator(env, task_name)
    pictures, states, landmarks = [], [], []
    for seed in seeds:
        info = EpisodeInfo(
            "", task.name, task.instruction, "random", task.max_steps, seed, str(seed), "", stride=3
        )
        record = run_episode(env, operator, _Glances(), info, contexts=True, images=True)
        for boundary in record.boundaries.values():
            assert boundary.images is not None
            pictures.append(thumbnails(boundary.images))
            states.append(boundary.state)
            landmarks.append(boundary.context)
    env.close()
    return _label(
        task_name, np.stack(pictures), np.stack(states), np.array(landmarks), np.random.default_rng(seeds[0])
    )


def _label(task: str, pictures: Image, states: Floats, landmarks: Floats, rng: np.random.Generator) -> Frames:
    styles = (Style.draw(rng, len(states), AIM_ERROR) for _ in range(PLANS_PER_FRAME))
    plans = np.stack([plan(task, states, landmarks, style, CHUNK_LENGTH) for style in styles], axis=1)
    return frames_of(TASKS[task], pictures, states, landmarks, plans)


def frames_of(task: Task, pictures: Image, states: Floats, landmarks: Floats, plans: Floats) -> Frames:
    relative = landmarks - fingertip_position(states[:, :ARM_JOINTS])[:, None]
    return Frames(
        thumbnails=pictures,
        prompts=np.tile(tokenise(task.instruction), (len(states), 1)),
        proprioception=proprioception(states),
        landmarks=relative.reshape(len(states), -1).astype(np.float32),
        plans=plans.astype(np.float32),
    )
