from itertools import islice

import numpy as np
import pytest

from pav_core.arm.robot.kinematics import fingertip_position
from pav_core.evaluation.workers.runner import Runner
from pav_core.evaluation.workers.worker import Job
from pav_core.plugins.franka.simulator.demonstrator import Style, plan
from pav_core.plugins.franka.simulator.disturbances import CHANCE, NUDGE_LENGTHS, SLIP_LENGTHS, Nudge, Slip
from pav_core.plugins.franka.simulator.franka import FrankaEnv
from pav_core.plugins.franka.simulator.scenes import AREA
from pav_core.plugins.franka.tasks import DISTURBED_TASKS, TASKS
from pav_core.records.seeds import TUNING

STILL = np.zeros(7)
EXACT = Style(np.ones(1), np.zeros((1, 2, 3)))
MISHAPS = [
    ("place_cube", Nudge, "cube"),
    ("stack_cubes", Nudge, "cube"),
    ("stack_cubes", Nudge, "base"),
    ("stack_cubes", Slip, "cube"),
    ("press_button", Nudge, "guard"),
]


@pytest.fixture(scope="module")
def envs():
    opened = {task: FrankaEnv(f"{task}_disturbed") for task in TASKS}
    yield opened
    for env in opened.values():
        env.close()


def draws(env):
    for seed in TUNING:
        env.reset(seed)
        yield seed, env.disturbance


def first_seed(env, kind, body):
    return next(seed for seed, one in islice(draws(env), 50) if isinstance(one, kind) and one.body == body)


def run_until_struck(env, task, seed, wait=0.0):
    """The demonstrator goes on until the mishap begins, after `wait` s at home. Gives the fingertip then."""
    env.reset(seed)
    env.drive(env.joints(), STILL, wait)
    assert not env.disturbance.struck
    for _ in range(20):
        for target in plan(task, env.state()[None], env.scene.landmarks()[None], EXACT, 10)[0]:
            env.move_gripper(0.08 * (1 - target[7]))
            for _ in range(4):
                env.drive(target[:7], STILL, 1 / 60)
                if env.disturbance.struck:
                    return fingertip_position(env.joints())
    pytest.fail("The mishap never struck")


def test_the_disturbed_tasks_are_frozen(envs):
    assert [task.max_steps for task in DISTURBED_TASKS.values()] == [200, 200, 120]
    assert (CHANCE, NUDGE_LENGTHS, SLIP_LENGTHS) == (0.8, (0.02, 0.04), (0.007, 0.012))
    shifts = [one and one.shift[0] for _, one in islice(draws(envs["stack_cubes"]), 4)]
    assert shifts == pytest.approx([-0.01242, None, None, -0.03155], abs=1e-5)


@pytest.mark.parametrize("task", TASKS)
def test_a_seed_gives_the_plain_scene_and_a_nudge_stays_in_the_work_area(envs, task):
    plain, env, spared = FrankaEnv(task), envs[task], 0
    for seed, mishap in islice(draws(env), 100):
        plain.reset(seed)
        assert plain.disturbance is None
        np.testing.assert_array_equal(env.scene.landmarks(), plain.scene.landmarks())
        spared += mishap is None
        if isinstance(mishap, Nudge):
            end = (env.scene.landmarks()[int(mishap.body == "base")] + mishap.shift)[:2]
            assert ((AREA[0] <= end) & (end <= AREA[1])).all()
    assert 10 <= spared <= 30


@pytest.mark.parametrize(("task", "kind", "body"), MISHAPS)
def test_a_mishap_moves_its_object_once_wherever_the_clock_stands(envs, task, kind, body):
    env = envs[task]
    seed = first_seed(env, kind, body)
    after_a_wait = run_until_struck(env, task, seed, wait=3.0)
    np.testing.assert_allclose(run_until_struck(env, task, seed), after_a_wait, atol=3e-3)

    def place():
        origin = fingertip_position(env.joints()) if kind is Slip else 0
        return env.scene.landmarks()[int(body == "base")] - origin

    before, joints = place(), env.joints()
    for _ in range(60):
        env.drive(joints, STILL, 1 / 60)
    np.testing.assert_allclose(place() - before, env.disturbance.shift, atol=3e-3)


def test_looking_again_soon_recovers_where_a_whole_chunk_does_not(envs):
    seeds = [seed for seed, mishap in islice(draws(envs["press_button"]), 5) if mishap]
    with Runner() as runner:

        def successes(selector):
            records = runner.run(Job("press_button_disturbed", selector, seed) for seed in seeds)
            return sum(record.outcome == "success" for record in records)

        assert successes("fixed:7") >= 3
        assert successes("fixed:50") <= 1
