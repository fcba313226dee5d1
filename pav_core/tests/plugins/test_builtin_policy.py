from itertools import pairwise

import numpy as np
import pytest
import safetensors.numpy
import torch
from safetensors.torch import load_file

from pav_core.plugins.franka.builtin import SHIPPED_POLICY, programs
from pav_core.plugins.franka.builtin.export import export
from pav_core.plugins.franka.builtin.inputs import proprioception, thumbnails, tokenise
from pav_core.plugins.franka.builtin.network import FlowNetwork
from pav_core.plugins.franka.builtin.policy import BuiltinPolicy
from pav_core.plugins.franka.simulator import scenes
from pav_core.plugins.franka.simulator.franka import FrankaEnv
from pav_core.plugins.franka.tasks import TASKS
from pav_core.records import seeds
from pav_core.records.errors import PavError
from pav_core.records.observation import CAMERAS, Observation
from pav_core.records.proposal import Guide, Needs, Pins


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


def test_the_compiled_sampler_agrees_with_torch(policy, observation):
    network = FlowNetwork().requires_grad_(False)
    network.load_state_dict(load_file(next(SHIPPED_POLICY.iterdir())))
    proposal = policy.propose(observation, seed=3, needs=Needs(frozenset({"estimates"})))
    condition = network.condition(torch.from_numpy(proposal.context)[None])
    chunk = torch.from_numpy(np.random.default_rng(3).standard_normal((1, 50, 8), dtype=np.float32))
    for steps_left, estimate in zip(range(5, 0, -1), proposal.estimates, strict=True):
        clean, _ = network.denoise(condition, chunk, torch.full((1, 1, 1), steps_left / 5))
        np.testing.assert_allclose(estimate, clean[0], atol=1e-4)
        chunk += (clean - chunk) / steps_left


def test_the_shipped_graphs_are_those_of_the_network(tmp_path, monkeypatch, policy, observation):
    export(tmp_path)
    monkeypatch.setattr(programs, "GRAPHS", tmp_path)
    fresh = BuiltinPolicy(safetensors.numpy.load_file(next(SHIPPED_POLICY.iterdir())), "")
    np.testing.assert_array_equal(*(one.propose(observation, seed=0).actions for one in (policy, fresh)))


def test_the_weights_of_another_network_are_refused(tmp_path):
    [path] = SHIPPED_POLICY.iterdir()
    weights = safetensors.numpy.load_file(path)
    safetensors.numpy.save_file(
        weights | {"state.weight": np.zeros((3, 3), np.float16)}, tmp_path / path.name
    )
    with pytest.raises(PavError, match="Cannot load the policy"):
        BuiltinPolicy.load(tmp_path)


def test_a_guide_holds_the_first_actions_and_lets_the_later_ones_go(policy, observation):
    free = policy.propose(observation, seed=0).actions
    running = free[:8] + np.append(np.full(7, 0.01), 0)
    guide = Guide(running, np.array([1, 1, 1, 1, 0.8, 0.6, 0.4, 0.2]))
    shift = (policy.propose(observation, seed=0, needs=Needs(guide=guide)).actions - free)[:, :7].mean(axis=1)
    assert shift[:4] == pytest.approx(0.01, abs=0.002)
    assert (np.diff(shift[3:8]) < 0).all()
    assert shift[8] < 0.005


def test_pinned_chunks_hold_their_positions_and_decode_the_rest(policy, observation):
    free = policy.propose(observation, seed=0).actions
    held = np.arange(50) < np.array([[1], [20]])
    pinned, moved = (
        policy.propose(observation, seed=0, needs=Needs(pins=Pins(actions, held))).pinned
        for actions in (free, free + 0.05)
    )
    np.testing.assert_array_equal(pinned[1, :20], free[:20])
    assert 0 < np.abs(pinned[1, 20] - free[20])[:7].max() < 0.02
    assert (moved[1, 20:, :7] != pinned[1, 20:, :7]).all()


def test_steering_moves_the_first_action_down_the_gradient(policy, observation):
    free = policy.propose(observation, seed=0).actions
    steered = policy.propose(
        observation, seed=0, needs=Needs(steer=lambda action: 100 * np.eye(8)[2])
    ).actions
    assert steered[0, 2] < free[0, 2] - 1e-5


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
