"""What the verifier's tests share."""

import pytest
import torch

from pav_core.bench.synthetic import FINGERPRINT
from pav_core.rollouts.bag import write_episode
from pav_core.verifier.card import Card
from pav_core.verifier.paper.network import Verifier
from pav_core.verifier.paper.recipe import PaperModel

DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]


def constant_model(q, **card):
    """A paper model for the toy world that gives `q` for every block."""
    sizes = {"context_dim": 16, "action_dim": 8, "stride": 5}
    network = Verifier(**sizes).requires_grad_(False)
    network.local_verifier[-1].weight.zero_()
    network.local_verifier[-1].bias.copy_(torch.tensor(q).logit())
    known = {"recipe": "paper", "settings": {}, "chunk_length": 50, "policy_fingerprint": FINGERPRINT}
    return PaperModel(Card(**sizes | known | card, operating_point=0.9), network.weights())


def bags(folder, records):
    folder.mkdir()
    for record in records:
        write_episode(folder, record)
    return str(folder)
