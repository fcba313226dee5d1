from itertools import pairwise

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from pav_core.envs import seeds
from pav_core.example.builtin import SHIPPED_POLICY
from pav_core.example.builtin.inputs import proprioception, thumbnails, tokenise
from pav_core.example.builtin.network import FlowNetwork
from pav_core.example.builtin.policy import BuiltinPolicy
from pav_core.example.simulator import scenes
from pav_core.example.simulator.franka import FrankaEnv
from pav_core.example.tasks import TASKS
from pav_core.records.errors import PavError
from pav_core.records.observation import CAMERAS, Observation
from pav_core.records.proposal import Needs


@pytest.fixture(scope="module")
def policy():
    return BuiltinPolicy.load()


@pytest.fixture(scope="module")
def observation():
    env = FrankaEnv("place_cube")
    yield Observation(env.render(), env.state(), TASKS["place_cube"].instruction)
    env.close()


def test_the_benchmark_is_frozen(policy):
    """A change to any of these outdates every figure in the docs, and users' verifiers for this policy."""
    assert policy.info.fingerprint == "builtin-3a94d901ba686cd7"
    assert [task.max_steps for task in TASKS.values()] == [200, 200, 120]
    assert (scenes.STACK_TOLERANCE, scenes.GUARD_HALF_WIDTH) == (0.006, 0.0141)


def test_no_two_purposes_share_a_seed():
    ranges = [seeds.TRAINING, seeds.TUNING, seeds.REPORTING, seeds.DEMONSTRATION]
    assert all(earlier.stop <= later.start for earlier, later in pairwise(ranges))


def test_a_chunk_starts_at_the_arm(policy, observation):
    actions = policy.propose(observation, seed=0).actions
    assert actions.shape == (50, 8)
    np.testing.assert_allclose(actions[0], observation.state, atol=0.1)


def test_the_seed_alone_fixes_the_chunk(policy, observation):
    everything = Needs(policy.info.signals, samples=3)
    plain, full = policy.propose(observation, seed=1), policy.propose(observation, seed=1, needs=everything)
    np.testing.assert_array_equal(plain.actions, full.actions)
    assert (plain.actions != policy.propose(observation, seed=2).actions).any()
    assert (full.estimates.shape, full.samples.shape) == ((5, 50, 8), (3, 50, 8))
    np.testing.assert_allclose(full.attention.sum(axis=1), np.ones(50), atol=1e-5)


@pytest.mark.parametrize("instruction", ["press", TASKS["stack_cubes"].instruction])
def test_the_compiled_prefix_agrees_with_torch_for_any_prompt_length(policy, observation, instruction):
    network = FlowNetwork()
    network.load_state_dict(load_file(next(SHIPPED_POLICY.iterdir())))
    inputs = thumbnails(observation.images), tokenise(instruction), proprioception(observation.state)
    expected = network.context(*(torch.from_numpy(array)[None] for array in inputs))[0].detach()
    context = policy.encode(Observation(observation.images, observation.state, instruction))
    np.testing.assert_allclose(context, expected, atol=1e-4)


def test_encoding_gives_the_context_of_a_query(policy, observation):
    context = policy.encode(observation)
    assert context.shape == (policy.info.context_dim,)
    np.testing.assert_array_equal(context, policy.propose(observation).context)


@pytest.mark.parametrize("camera", CAMERAS)
def test_every_camera_reaches_the_context(policy, observation, camera):
    images = {**observation.images, camera: np.zeros((224, 224, 3), np.uint8)}
    blinded = Observation(images, observation.state, observation.instruction)
    assert np.abs(policy.encode(blinded) - policy.encode(observation)).max() > 0.05


@pytest.mark.parametrize("instruction", ["", "press the red button", "würfel " * 500])
def test_any_instruction_is_read(policy, observation, instruction):
    context = policy.encode(Observation(observation.images, observation.state, instruction))
    assert np.isfinite(context).all()
    assert (context != policy.encode(observation)).any()


def test_a_thumbnail_pixel_is_the_mean_of_sixteen():
    images = np.random.default_rng(0).integers(256, size=(3, 224, 224, 3), dtype=np.uint8)
    expected = images.reshape(3, 56, 4, 56, 4, 3).mean(axis=(2, 4)).astype(np.uint8)
    np.testing.assert_array_equal(thumbnails(dict(zip(CAMERAS, images, strict=True))), expected)


def test_cut_weights_are_refused(tmp_path):
    [weights] = SHIPPED_POLICY.iterdir()
    (tmp_path / weights.name).write_bytes(weights.read_bytes()[:100_000])
    with pytest.raises(PavError, match="Cannot load the policy"):
        BuiltinPolicy.load(tmp_path)
