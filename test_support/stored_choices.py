"""Seeded queries for the stored sample verifiers. samples/verifier_choices.json holds their choices."""

import numpy as np

from pav_core.records.proposal import Proposal


def seeded_queries(context_dim, action_dim, chunk_length):
    """Proposals and states along the corridor, at several speeds."""
    rng = np.random.default_rng(0)
    for place in np.linspace(0, 0.95, 30):
        context = np.resize([place, rng.choice([4, 8]), rng.normal()], context_dim)
        steps = rng.uniform(0.7, 1.3) * np.arange(1, chunk_length + 1)[:, None] / 100
        chunk = place + steps + (action_dim > 1) * rng.normal(size=(chunk_length, action_dim))
        yield Proposal(chunk, context), np.full(action_dim, place)
