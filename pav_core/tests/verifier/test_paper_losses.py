"""The network and each loss, against values worked out by hand and against the plain implementation."""

import math
from dataclasses import fields, replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from plain_verifier import plain_losses, plain_rollout

from pav_core.bench.synthetic import synthetic_episodes
from pav_core.verifier.paper import losses
from pav_core.verifier.paper.batch import NOWHERE, Batch
from pav_core.verifier.paper.network import Verifier
from pav_core.verifier.paper.rollout_set import RolloutSet
from pav_core.verifier.paper.settings import PaperSettings


def batch_of(**given):
    return Batch(**{field.name: torch.tensor(given.get(field.name, [])) for field in fields(Batch)})


def parameters(module):
    return sum(parameter.numel() for parameter in module.parameters())


# A success with one query, then two failures with two queries and one.
OUTCOMES = batch_of(success=[True, False, False], query_episode=[0, 1, 1, 2], executed=[2, 1, 2, 1])
LOGITS = torch.tensor([0.9, 0.8, 0.5, 0.8, 0.5, 0.75]).logit()


def test_parameters_are_the_papers():
    verifier = Verifier(context_dim=6176, action_dim=7, stride=5)
    predictor = verifier.predictor
    modules = [predictor.projector, predictor.action_encoder, predictor.transition, predictor.update]
    sizes = [parameters(module) for module in (*modules, verifier.local_verifier, verifier.completion_head)]
    assert sizes == [1_626_560, 21_190, 259_200, 62_144, 25_217, 16_897]
    assert parameters(verifier) == 2_011_208
    assert parameters(Verifier(action_dim=8)) == 2_011_858


def test_forward_equals_a_plain_loop_over_blocks():
    verifier, contexts, chunks = Verifier(12, 7, 5), torch.randn(3, 12), torch.randn(3, 50, 7)
    predictor = verifier.predictor
    latents = predictor.encode(contexts)
    predicted, q = plain_rollout(verifier, latents, chunks, 10)
    torch.testing.assert_close(predictor(latents, predictor.blocks(chunks)), predicted)
    torch.testing.assert_close(verifier(contexts, chunks), q)
    torch.testing.assert_close(verifier(contexts[1], chunks[1]), q[1])


@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.lists(st.integers(0, 4), min_size=1, max_size=6), st.booleans())
def test_predicting_prefixes_gives_the_start_of_the_whole_prediction(lengths, direct):
    predictor, tasks = Verifier(4, 2, 3, direct=direct, tasks=2).predictor, torch.arange(len(lengths)) % 2
    latents, blocks = predictor.encode(torch.randn(len(lengths), 4)), torch.randn(len(lengths), 4, 6)
    wanted = torch.arange(4) < torch.tensor(lengths)[:, None]
    torch.testing.assert_close(
        predictor.predict_prefixes(latents, blocks, torch.tensor(lengths), tasks),
        predictor(latents, blocks, tasks)[wanted],
    )


def test_offsets_make_the_joints_relative_and_leave_the_gripper():
    chunk, state = torch.tensor([[[1.0, 2, 1], [3, 5, 0]]]), torch.tensor([[1, 1, 0.5]])
    assert Verifier(4, 3, 2, offsets=True).predictor.blocks(chunk, state).tolist() == [[[0, 1, 1, 2, 4, 0]]]


def test_trajectory_loss_by_hand():
    success = -sum(0.95 * math.log(q) + 0.05 * math.log(1 - q) for q in (0.9, 0.8)) / 2
    failures = [-math.log(1 - 0.5 * 0.8 * 0.5), -math.log(1 - 0.75)]
    each = losses.trajectory_losses(LOGITS, OUTCOMES, 0.95)
    assert each.tolist() == pytest.approx([success, *failures], rel=1e-5)
    assert losses.class_balanced_mean(each, OUTCOMES.success) == pytest.approx(
        (success + np.mean(failures)) / 2
    )
    assert losses.class_balanced_mean(each[1:], OUTCOMES.success[1:]) == pytest.approx(np.mean(failures))


@pytest.mark.parametrize("logit", [-200.0, 200.0])
def test_saturated_outputs_keep_loss_and_gradient_finite(logit):
    logits = torch.full((6,), logit, requires_grad=True)
    loss = losses.trajectory_losses(logits, OUTCOMES, 0.95).sum()
    loss.backward()
    assert loss.isfinite()
    assert logits.grad.isfinite().all()


def test_localization_weighs_blocks_not_episodes():
    assert losses.localization_loss(LOGITS, OUTCOMES) == pytest.approx((0.5 + 0.2 + 0.5 + 0.25) / 4)


def test_completion_loss_balances_the_classes():
    loss = losses.completion_loss(torch.tensor([0.8, 0.5, 0.1]).logit(), OUTCOMES.success)
    assert loss == pytest.approx(-(math.log(0.8) + (math.log(0.5) + math.log(0.9)) / 2) / 2)


def test_donors_cycle_within_a_task():
    assert losses.swap_donors(torch.tensor([0, 1, 0, 2, 0, 1])).tolist() == [4, 5, 0, 3, 2, 1]


def test_alignment_and_swap_by_hand():
    predicted, swapped, targets = (
        torch.stack([angles.cos(), angles.sin()], dim=-1)
        for angles in torch.tensor([[0, 0.3, 2], [0.3, 0, 2], [0, math.pi / 2, 0]])
    )
    mask = torch.tensor([True, True, False])
    assert losses.alignment_loss(predicted, targets, mask) == pytest.approx((0 + 1 - math.sin(0.3)) / 2)
    # The second block clears the margin.
    expected = (0.1 - (1 - math.cos(0.3)) + 0) / 2
    assert losses.swap_loss(predicted, swapped, targets, mask, 0.1) == pytest.approx(expected, rel=1e-4)


def test_an_unobserved_block_and_a_query_without_a_donor_are_not_compared():
    batch = RolloutSet(synthetic_episodes(2, steps=5)).batch(np.arange(2))  # One query of each of two tasks.
    network = Verifier(16, 8, 5)
    seen = losses.losses(network, batch, PaperSettings())
    unseen = losses.losses(network, replace(batch, reached=torch.full((2,), NOWHERE)), PaperSettings())
    assert seen["alignment"] > 0 == seen["swap"] == unseen["alignment"]
    assert seen["trajectory"] == unseen["trajectory"]


def test_batched_losses_and_gradients_equal_a_loop_over_episodes():
    rollouts = RolloutSet(synthetic_episodes(8, steps=63))
    batch = rollouts.batch(np.array([5, 0, 1, 2, 3, 4, 5, 6, 7]))
    assert 0 < batch.success.sum() < 9
    network = Verifier(16, 8, 5).double()
    batch = Batch(*(part.double() if part.is_floating_point() else part for part in vars(batch).values()))
    batched, plain = (compute(network, batch, PaperSettings()) for compute in (losses.losses, plain_losses))
    assert len(batched) == 5
    torch.testing.assert_close(batched, plain)
    torch.testing.assert_close(
        *(torch.autograd.grad(sum(terms.values()), list(network.parameters())) for terms in (batched, plain))
    )
    criterion = losses.validation_losses(network, batch, PaperSettings())
    torch.testing.assert_close(losses.class_balanced_mean(criterion, batch.success), plain["trajectory"])
