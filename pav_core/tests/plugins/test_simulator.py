import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pav_core.arm.robot.franka import HOME, PANDA
from pav_core.arm.robot.kinematics import fingertip_position
from pav_core.evaluation.envs.registry import open_env
from pav_core.plugins.franka.simulator import scenes
from pav_core.plugins.franka.simulator.demonstrator import Style, plan, top_down_joints
from pav_core.plugins.franka.simulator.franka import FrankaEnv
from pav_core.plugins.franka.tasks import TASKS
from pav_core.records.errors import PavError

TICK = 1 / 15
STILL = np.zeros(7)


@pytest.fixture(scope="module")
def envs():
    opened = {task: FrankaEnv(task) for task in TASKS}
    yield opened
    for env in opened.values():
        env.close()


def demonstrate(env, task, seed, goal_error=(0, 0, 0), gripper=None):
    """Follow the demonstrator, who misjudges the goal by `goal_error`, to the verdict or the step limit."""
    env.reset(seed)
    style = Style(np.ones(1), np.array([[(0, 0, 0), goal_error]], dtype=float))
    for _ in range(TASKS[task].max_steps // 10):
        for target in plan(task, env.state()[None], env.scene.landmarks()[None], style, 10)[0]:
            env.move_gripper(0.08 * (1 - target[7]) if gripper is None else gripper)
            for _ in range(4):
                env.drive(target[:7], STILL, TICK / 4)
            if env.verdict():
                return env.verdict()
    return None


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("seed", [0, 1])
def test_the_demonstrator_does_each_task(envs, task, seed):
    assert demonstrate(envs[task], task, seed)[0] == "success"


@pytest.mark.parametrize("task", TASKS)
def test_doing_nothing_settles_nothing(envs, task):
    env = envs[task]
    env.reset(0)
    for _ in range(15):
        env.drive(HOME, STILL, TICK)
    assert env.verdict() is None
    np.testing.assert_allclose(env.joints(), HOME, atol=1e-4)


def test_a_cube_does_not_follow_open_fingers(envs):
    env = envs["place_cube"]
    env.reset(0)
    start = env.scene.landmarks()[0]
    assert demonstrate(env, "place_cube", 0, gripper=0.08) is None
    np.testing.assert_allclose(env.scene.landmarks()[0], start, atol=2e-3)


def test_a_cube_stacked_past_the_tolerance_fails(envs):
    error = (0, scenes.STACK_TOLERANCE + 0.004, 0)
    outcome, reason = demonstrate(envs["stack_cubes"], "stack_cubes", 0, error)
    assert outcome == "failure"
    assert "off centre" in reason


def test_missing_the_button_hits_its_guard(envs):
    verdict = demonstrate(envs["press_button"], "press_button", 0, (0.012, 0, -0.01))
    assert verdict == ("failure", "the hand collided")


def test_a_seed_gives_one_scene_whatever_came_before(envs):
    env = envs["stack_cubes"]
    env.reset(5)
    first = env.render()
    demonstrate(env, "stack_cubes", 6)
    other = env.render()
    env.reset(5)
    for name, image in env.render().items():
        assert image.shape == (224, 224, 3)
        np.testing.assert_array_equal(image, first[name])
        assert (image != other[name]).any()


def test_every_camera_sees_the_orange_cube(envs):
    env = envs["place_cube"]
    env.reset(0)
    for image in env.render().values():
        red, green, blue = np.moveaxis(image.astype(int), -1, 0)
        assert ((red > green + 60) & (green > blue + 30)).sum() > 20


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.tuples(*(st.floats(low, high) for low, high in zip(PANDA.lower, PANDA.upper, strict=True))))
def test_the_model_has_the_published_kinematics(envs, joints):
    env = envs["press_button"]
    env.displace(np.array(joints))
    np.testing.assert_allclose(
        env._data.site("fingertip").xpos, fingertip_position(np.array(joints)), atol=1e-9
    )


def test_the_fingertip_at_home_is_where_a_franka_reports_it():
    np.testing.assert_allclose(fingertip_position(HOME), [0.3069, 0, 0.4869], atol=1e-4)


@settings(max_examples=50, derandomize=True)
@given(st.floats(0.3, 0.66), st.floats(-0.24, 0.24), st.floats(0.01, 0.3))
def test_inverse_kinematics_reaches_the_work_area_within_the_limits(x, y, z):
    joints = top_down_joints(np.array([x, y, z]))
    np.testing.assert_allclose(fingertip_position(joints), [x, y, z], atol=1e-9)
    assert ((joints > PANDA.lower) & (joints < PANDA.upper)).all()


def test_an_unknown_task_lists_the_known_ones():
    with pytest.raises(PavError, match="place_cube, stack_cubes, press_button"):
        open_env("juggle")
