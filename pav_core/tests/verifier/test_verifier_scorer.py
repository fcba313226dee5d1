"""The fast path, and the selector that runs on it."""

import numpy as np
import onnx
import pytest
import torch
from verifier_samples import DEVICES, constant_verifier

from pav_core import PavError, Scorer, Verifier
from pav_core.bench.synthetic import FINGERPRINT, synthetic_episodes
from pav_core.control.selectors.pav import PavSelector
from pav_core.policies.base import PolicyInfo
from pav_core.records.proposal import Proposal
from pav_core.rollouts.rollout_set import RolloutSet
from pav_core.verifier.network import Network
from pav_core.verifier.recipes.registry import RECIPES, make_recipe
from pav_core.verifier.runtime.graph import Graph
from pav_core.verifier.statistics import fit_statistics

POLICY = PolicyInfo("toy", FINGERPRINT, frozenset({"context"}), 16, chunk_length=3)


def assert_agrees(scorer, network, chunk_length):
    rng = np.random.default_rng(0)
    shapes = [network.context_dim, (chunk_length, network.action_dim), network.action_dim]
    queries = [[rng.normal(size=shape) for shape in shapes] for _ in range(3)]
    for query, outputs in zip(queries, [scorer(*query) for query in queries], strict=True):
        expected = network(*(torch.tensor(values, dtype=torch.float32) for values in query)).detach().numpy()
        assert isinstance(outputs, np.ndarray)
        assert len(outputs) == max(1, chunk_length // network.stride)
        np.testing.assert_allclose(outputs, expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("device", DEVICES)
def test_agrees_with_torch_at_the_papers_size(device):
    network = Verifier()
    assert_agrees(Scorer(network, device=device), network, 50)
    assert network.training
    assert all(parameter.requires_grad for parameter in network.parameters())


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("settings", [{}, {"action_offsets": True, "direct": True}])
@pytest.mark.parametrize("recipe", RECIPES)
def test_agrees_with_torch_for_every_recipe_and_chunk_length(recipe, settings, device):
    network = make_recipe(recipe, settings).build_network(16, 8, 5).eval()
    fit_statistics(network, RolloutSet(synthetic_episodes(2)).sweep(np.arange(2)))
    scorer = Scorer(network, device=device)
    assert_agrees(scorer, network, 13)
    assert_agrees(scorer, network, 5)
    assert_agrees(scorer, network, 3)
    blueprint = make_recipe(recipe, settings).blueprint(16, 8, 5)
    assert blueprint == network.blueprint
    assert blueprint.shapes() == {name: tensor.shape for name, tensor in network.state_dict().items()}


def test_the_written_graph_is_a_valid_onnx_model():
    graph = Graph({"layer.weight": np.full((3, 200), 0.5), "layer.bias": np.arange(3.0)})
    result = graph.input("rows", 200).linear("layer").then("Softmax", axis=-1).transpose(1, 0)
    model = onnx.shape_inference.infer_shapes(onnx.load_from_string(graph.model(result)), strict_mode=True)
    onnx.checker.check_model(model, full_check=True)
    [shares] = graph.compile(result)([np.ones((2, 200), np.float32)])
    assert shares[:, 1] == pytest.approx(np.exp([0, 1, 2]) / np.exp([0, 1, 2]).sum())


def test_a_network_of_the_users_own_is_exported():
    class Own(Network):
        def outputs(self, contexts, chunks, states):
            return (chunks[:, :: self.stride, 0] + contexts[:, :1]).sigmoid()

    network = Own(4, 2, 5)
    assert_agrees(Scorer(network), network, 10)


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ((np.zeros(3), np.zeros((5, 2)), np.zeros(2)), r"context has shape \(3,\)"),
        ((np.zeros(4), np.zeros((5, 3)), np.zeros(2)), "chunk has shape"),
        ((np.zeros(4), np.zeros((0, 2)), np.zeros(2)), "chunk has shape"),
        ((np.zeros(4), np.full((5, 2), np.inf), np.zeros(2)), "not finite"),
        ((np.zeros(4), np.zeros((5, 2))), "needs the state"),
    ],
)
def test_bad_input_is_refused(query, message):
    with pytest.raises(ValueError, match=message):
        Scorer(Verifier(4, 2, offsets=True))(*query)


def test_an_absent_gpu_is_named():
    with pytest.raises(PavError, match="cuda:99 is absent"):
        Scorer(Verifier(4, 2), device="cuda:99")


def test_selector_follows_the_rule_and_stays_inside_the_chunk():
    selector = PavSelector(constant_verifier(0.95), POLICY, operating_point=0.91)
    choices = {
        length: selector.select(Proposal(np.zeros((length, 8)), np.zeros(16)), np.zeros(8))
        for length in (3, 13, 22)
    }
    assert {length: choice.horizon for length, choice in choices.items()} == {3: 3, 13: 10, 22: 15}
    assert choices[22].q == pytest.approx([0.95] * 4)
    assert choices[22].scores == pytest.approx(0.95 ** np.sqrt([1, 2, 3, 4]))
    assert choices[22].threshold == 0.91


def test_selector_tells_faults_in_one_line():
    verifier = constant_verifier(0.95)
    with pytest.raises(PavError, match="another policy"):
        PavSelector(verifier, PolicyInfo("toy", "other", POLICY.signals))
    with pytest.raises(PavError, match="beta"):
        PavSelector(verifier, POLICY, operating_point=2)
    selector = PavSelector(verifier, POLICY)
    assert selector.operating_point == 0.9
    for context in (None, np.zeros(15), np.full(16, np.nan)):
        with pytest.raises(PavError, match="cannot score"):
            selector.select(Proposal(np.zeros((3, 8)), context), np.zeros(8))
