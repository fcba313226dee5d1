import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from policy_samples import pooled_by_hand

from pav_core import pool_prefix

HIDDEN = np.array([[1.0, -2], [50, 60], [3, -8], [2, -5], [70, 80]])
MASK = np.array([True, False, True, True, False])
STATE = np.array([0.5])
# Mean (1 + 3 + 2) / 3 and (-2 - 8 - 5) / 3; a maximum below zero; token 3, not sum(mask) - 1; the state.
POOLED = [2, -5, 3, -2, 2, -5, 0.5]


def test_a_hole_and_padding_are_left_out():
    context = pool_prefix(HIDDEN, MASK, STATE)
    assert context.dtype == np.float32
    assert context.tolist() == POOLED


def test_tensors_in_half_precision_with_an_integer_mask_give_a_float32_tensor():
    context = pool_prefix(torch.tensor(HIDDEN).bfloat16(), torch.tensor(MASK).long(), torch.tensor(STATE))
    assert context.dtype == torch.float32
    assert context.tolist() == POOLED


def test_the_papers_sizes_give_6176_values():
    assert pool_prefix(np.ones((968, 2048), np.float32), np.ones(968, bool), np.zeros(32)).shape == (6176,)


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(st.lists(st.booleans(), min_size=6, max_size=6).filter(any), min_size=1, max_size=3))
def test_each_row_of_a_batch_is_pooled_alone_whatever_its_padding_holds(masks):
    mask, rng = np.array(masks), np.random.default_rng(0)
    hidden, state = rng.normal(size=(*mask.shape, 4)), rng.normal(size=(len(mask), 2))
    hidden[~mask] = np.nan
    expected = [pooled_by_hand(*row, padded_to=2) for row in zip(hidden, mask, state, strict=True)]
    np.testing.assert_allclose(pool_prefix(hidden, mask, state), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("mask", "named"), [(np.zeros(5, bool), "no true entry"), (MASK[:4], r"shape \(4,\)")]
)
def test_an_empty_or_misshapen_mask_is_refused(mask, named):
    with pytest.raises(ValueError, match=named):
        pool_prefix(HIDDEN, mask, STATE)
