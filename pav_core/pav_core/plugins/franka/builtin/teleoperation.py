"""The teleop policy's training data: the teleoperator's runs, pauses included, and what it would do next."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from pav_core.arm.motion.spline import Motion
from pav_core.arm.robot.franka import ARM_JOINTS
from pav_core.arm.robot.kinematics import fingertip_position
from pav_core.plugins.franka.builtin.demonstrations import (
    AIM_ERROR,
    PLANS_PER_FRAME,
    Frames,
    frames_of,
    unsteady_style,
)
from pav_core.plugins.franka.builtin.inputs import thumbnails
from pav_core.plugins.franka.builtin.network import CHUNK_LENGTH
from pav_core.plugins.franka.simulator.demonstrator import Style
from pav_core.plugins.franka.simulator.franka import FrankaEnv
from pav_core.plugins.franka.simulator.teleoperator import Intent, Teleoperator
from pav_core.plugins.franka.tasks import TELEOP_TASKS
from pav_core.records.episode import CONTROL_RATE
from pav_core.records.seeds import DEMONSTRATION

SEEDS = DEMONSTRATION[1000:]
"""Scenes that the first policy, whose prefix is kept, has not seen."""
_LOW = 0.12
"""m. Below this height millimetres count, and more frames are kept."""
_STRIDE_LOW, _STRIDE_HIGH = 3, 7
_LONGEST_RUN = 600
_SECOND_THOUGHTS = 0.1
"""The chance, at each glance, that the operator thinks again about the way."""


def teleoperate(env: FrankaEnv, task: str, seed: int) -> Iterator[Intent]:
    """Run one demonstration in `env`, and yield the operator's intent before each step."""
    rng = np.random.default_rng([seed, 1])
    env.reset(seed)
    operator, motion = Teleoperator(task, rng), Motion(env.robot, env.joints(), 1 / CONTROL_RATE)
    intent = operator.begin(env.scene.landmarks()[None])
    while True:
        state, landmarks = env.state(), env.scene.landmarks()
        intent = operator.reconsider(intent, rng.random(1) < _SECOND_THOUGHTS, landmarks[:1], landmarks[1:])
        aim, glance = unsteady_style(rng, state, landmarks).aim, int(rng.integers(4, 20))
        [targets], intents = operator.plan(state[None], landmarks[None], intent, aim, glance + 3)
        joints = targets[:, :ARM_JOINTS] + rng.normal(0, 0.002, ARM_JOINTS)
        for step in range(glance):
            yield intent
            env.follow(motion.follow(joints[step:]), targets[step, ARM_JOINTS])
            intent = intents[step]
            if env.verdict():
                return


def record(task_name: str, seeds: range) -> Frames:
    task, env = TELEOP_TASKS[task_name], FrankaEnv(task_name)
    rng = np.random.default_rng(seeds[0])
    seen = []
    for seed in seeds:
        for step, now in enumerate(islice(teleoperate(env, task_name, seed), _LONGEST_RUN), start=seed):
            is_low = fingertip_position(env.joints())[2] < _LOW
            if step % (_STRIDE_LOW if is_low else _STRIDE_HIGH) == 0:
                seen.append((thumbnails(env.render()), env.state(), env.scene.landmarks(), *now))
    env.close()
    columns = list(zip(*seen, strict=True))
    pictures, states, landmarks = map(np.stack, columns[:3])
    intent, operator = Intent(*map(np.concatenate, columns[3:])), Teleoperator(task_name, rng)
    aims = (Style.draw(rng, len(states), AIM_ERROR).aim for _ in range(PLANS_PER_FRAME))
    plans = np.stack([operator.plan(states, landmarks, intent, aim, CHUNK_LENGTH)[0] for aim in aims], axis=1)
    return frames_of(task, pictures, states, landmarks, plans)
