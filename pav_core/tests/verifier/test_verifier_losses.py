"""The network and each loss, against values worked out by hand and against the plain implementation."""

import math
from dataclasses import fields

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from pav_core import Verifier
from pav_core.bench.plain_verifier import PlainObjective, plain_rollout
from pav_core.bench.synthetic import synthetic_episodes
from pav_core.rollouts.batch import NOWHERE, Batch
from pav_core.rollouts.rollout_set import RolloutSet
from pav_core.verifier import losses
from pav_core.verifier.predictor import Predictor
from pav_core.verifier.recipes.paper_objective import PaperObjective
from pav_core.verifier.recipes.settings import PaperSettings


def batch_of(**given):
    return Batch(**{field.name: torch.tensor(given.get(field.name, [])) for field in fields(Batch)})


def parameters(module):
    return sum(parameter.numel() for parameter in module.parameters())


# A success with one query, then two failures with two queries and one. q = 0.01 marks unexecuted blocks.
OUTCOMES = batch_of(
    success=[True, False, False], query_episode=[0, 1, 1, 2], executed=[2, 1, 2, 1], reached=[[0, 0]] * 4
)
LOGITS = torch.tensor([[0.9, 0.8], [0.5, 0.01], [0.8, 0.5], [0.75, 0.01]]).logit()


def test_parameters_are_the_papers():
    verifier = Verifier(context_dim=6176, action_dim=7, stride=5)
    predictor = verifier.predictor
    modules = [predictor.projector, predictor.action_encoder, predictor.transition, predictor.update]
    sizes = [parameters(module) for module in (*modules, verifier.local_verifier, verifier.completion_head)]
    assert sizes == [1_626_560, 21_190, 259_200, 62_144, 25_217, 16_897]
    assert parameters(verifier) == 2_011_208
    assert parameters(Verifier(action_dim=8)) == 2_011_858


def test_forward_equals_torchs_own_gru_cell():
    verifier, contexts, chunks = Verifier(12, 7, 5), torch.randn(3, 12), torch.randn(3, 50, 7)
    predicted, q = plain_rollout(verifier, verifier.predictor.encode(contexts), chunks, 10)
    torch.testing.assert_close(verifier.predictor(contexts, chunks), predicted)
    torch.testing.assert_close(verifier(contexts, chunks), q)
    torch.testing.assert_close(verifier(contexts[1], chunks[1]), q[1])


@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.lists(st.integers(0, 4), min_size=1, max_size=6), st.booleans())
def test_a_shortened_rollout_is_the_start_of_the_whole_one(lengths, direct):
    predictor = Predictor(4, 2, 3, direct=direct)
    latents, blocks = predictor.encode(torch.randn(len(lengths), 4)), torch.randn(len(lengths), 4, 6)
    wanted = torch.arange(4) < torch.tensor(lengths)[:, None]
    torch.testing.assert_close(
        predictor.rollout(latents, blocks, torch.tensor(lengths)),
        predictor.rollout(latents, blocks) * wanted[..., None],
    )


def test_offsets_make_the_joints_relative_and_leave_the_gripper():
    chunk, state = torch.tensor([[[1.0, 2, 1], [3, 5, 0]]]), torch.tensor([[1, 1, 0.5]])
    assert Predictor(4, 3, 2, offsets=True).blocks(chunk, state).tolist() == [[[0, 1, 1, 2, 4, 0]]]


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
    logits = torch.full((4, 2), logit, requires_grad=True)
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


class Compass(Predictor):
    """Predicts the unit vector at the angle that the action gives."""

    def rollout(self, latents, blocks, lengths=None):
        return torch.cat([blocks.cos(), blocks.sin()], dim=-1)


def test_alignment_and_swap_by_hand():
    batch = batch_of(
        task=[0, 0, 1],
        query_episode=[0, 1, 2],
        start=[0, 0, 0],
        states=[[0.0]],
        chunks=[[[0.0], [9]], [[0.3], [9]], [[1.0], [9]]],
        executed=[1, 2, 1],
        reached=[[0, 1], [1, NOWHERE], [0, NOWHERE]],  # One block is cut short, and one went unobserved.
    )
    targets = torch.tensor([[1.0, 0], [0, 1]], requires_grad=True)
    _, terms = losses.predict(Compass(1, 1, 1), batch, torch.zeros(3, 2), targets, batch.executed, 0.1)
    distances = [0, 1 - math.sin(0.3), 1 - math.cos(1)]
    assert terms["alignment"] == pytest.approx(np.mean(distances))
    # The first two exchange chunks, and the second then clears the margin. The third has no donor.
    assert terms["swap"] == pytest.approx((0.1 - (1 - math.cos(0.3)) + 0) / 2, rel=1e-4)
    assert not terms["alignment"].requires_grad


def test_batched_losses_and_gradients_equal_a_loop_over_episodes():
    rollouts = RolloutSet(synthetic_episodes(8, steps=63))
    batch = rollouts.batch(np.array([5, 0, 1, 2, 3, 4, 5, 6, 7]))
    assert 0 < batch.success.sum() < 9
    network = Verifier(16, 8, 5).double()
    batch = Batch(*(part.double() if part.is_floating_point() else part for part in vars(batch).values()))
    batched, plain = (
        kind(network, PaperSettings()).losses(batch) for kind in (PaperObjective, PlainObjective)
    )
    assert len(batched) == 5
    torch.testing.assert_close(batched, plain)
    torch.testing.assert_close(
        *(torch.autograd.grad(sum(terms.values()), list(network.parameters())) for terms in (batched, plain))
    )
    criterion = PaperObjective(network, PaperSettings()).validation_losses(batch)
    torch.testing.assert_close(losses.class_balanced_mean(criterion, batch.success), plain["trajectory"])
