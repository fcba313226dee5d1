"""The NumPy pass, against the torch network, and the choices that follow from it."""

import numpy as np
import pytest
import torch
from verifier_samples import DEVICES, constant_model

from pav_core import PavError
from pav_core.bench.synthetic import synthetic_episodes
from pav_core.verifier.paper.network import Verifier
from pav_core.verifier.paper.rollout_set import RolloutSet
from pav_core.verifier.paper.scorer import Scorer
from pav_core.verifier.paper.training import fit_statistics


def assert_agrees(scorer, network, chunk_length):
    rng = np.random.default_rng(0)
    shapes = [network.context_dim, (chunk_length, network.action_dim), network.action_dim]
    queries = [[rng.normal(size=shape) for shape in shapes] for _ in range(3)]
    for query, outputs in zip(queries, [scorer(*query, 2) for query in queries], strict=True):
        expected = (
            network(*(torch.tensor(values, dtype=torch.float32) for values in query), torch.tensor(2))
            .detach()
            .numpy()
        )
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
@pytest.mark.parametrize("variant", [{}, {"offsets": True}, {"direct": True}, {"tasks": 3}])
def test_agrees_with_torch_for_every_variant_and_chunk_length(variant, device):
    network = Verifier(16, 8, 5, **variant).requires_grad_(False)
    for parameter in network.parameters():  # Untrained norms have gain 1 and bias 0, which would hide a slip.
        parameter += 0.05 * torch.randn_like(parameter)
    fit_statistics(network, RolloutSet(synthetic_episodes(2)).sweep(np.arange(2)))
    scorer = Scorer(network, device=device)
    for chunk_length in (13, 5, 3):
        assert_agrees(scorer, network, chunk_length)
    assert network.architecture.shapes() == {name: one.shape for name, one in network.state_dict().items()}


def test_the_callers_chunk_is_left_as_it_was():
    chunk = np.ones((5, 2), np.float32)
    Scorer(Verifier(4, 2, offsets=True))(np.zeros(4), chunk, np.ones(2))
    assert (chunk == 1).all()


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ((np.zeros(3), np.zeros((5, 2)), np.zeros(2)), r"context has shape \(3,\)"),
        ((np.zeros(4), np.zeros((5, 3)), np.zeros(2)), "chunk has shape"),
        ((np.zeros(4), np.zeros((0, 2)), np.zeros(2)), "chunk has shape"),
        ((np.zeros(4), np.full((5, 2), np.inf), np.zeros(2)), "not finite"),
        ((np.full(4, 1e30), np.zeros((5, 2)), np.zeros(2)), "too large"),
        ((np.zeros(4), 1.0, np.zeros(2)), "chunk has shape"),
        ((np.zeros(4), np.zeros((5, 2))), "needs the state"),
    ],
)
def test_bad_input_is_refused(query, message):
    with pytest.raises(ValueError, match=message):
        Scorer(Verifier(4, 2, offsets=True))(*query)


def test_an_absent_gpu_is_named():
    with pytest.raises(PavError, match="cuda:99 is absent"):
        Scorer(Verifier(4, 2), device="cuda:99")


@pytest.mark.parametrize(
    ("beta", "horizon", "reason"),
    [
        (0.96, 5, "Even the first block scores 0.950, below beta 0.96"),
        (0.91, 15, "One more block would bring the score to 0.902, below beta 0.91"),
        (0.5, 20, "Every prefix of the chunk reaches beta 0.5"),
    ],
)
def test_a_choice_follows_the_rule_and_says_why(beta, horizon, reason):
    model = constant_model(0.95)
    choice = model.choose(model.scorer()(np.zeros(16), np.zeros((22, 8)), np.zeros(8)), 5, beta)
    assert (choice.horizon, choice.threshold) == (horizon, beta)
    assert choice.q == pytest.approx([0.95] * 4)
    assert choice.scores == pytest.approx(0.95 ** np.sqrt([1, 2, 3, 4]))
    assert choice.reason.startswith(reason)


@pytest.mark.parametrize(("eta", "horizon"), [("0", 10), ("0.5", 20), ("1", 50)])
def test_a_selector_may_set_eta(eta, horizon):
    model = constant_model(0.95)
    assert model.with_settings({"eta": eta}).choose(np.full(10, 0.95), 5, 0.9).horizon == horizon
    assert model.settings.eta == 0.5


@pytest.mark.parametrize(
    ("values", "message"), [({"eta": "2"}, "eta"), ({"epochs": "3"}, "no setting 'epochs'")]
)
def test_a_selector_may_set_nothing_else(values, message):
    with pytest.raises(PavError, match=message):
        constant_model(0.95).with_settings(values)
