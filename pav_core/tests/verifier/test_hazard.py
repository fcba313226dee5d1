"""The hazard model on covariates whose true effect is known."""

import numpy as np
import pytest

from pav_core.verifier.anchored.hazard import HazardModel, label_p_value
from pav_core.verifier.anchored.phases import PHASES
from pav_core.verifier.anchored.settings import AnchoredSettings
from pav_core.verifier.anchored.staleness import KINDS, QUERY

SETTINGS = AnchoredSettings()


def covariates(staleness):
    values = np.zeros((len(staleness), len(KINDS), len(PHASES)), np.float32)
    values[:, 0, 0], values[:, -1, 0] = staleness, -np.asarray(staleness)
    return values


def test_a_task_without_failures_still_has_something_to_lose():
    model = HazardModel.fit(
        np.ones(30, bool), covariates(np.zeros(30)), 1, SETTINGS, np.random.default_rng(0)
    )
    near, far = (model.success(np.maximum(covariates([one]), 0)).mean() for one in (0, 30))
    assert near > 0.9 > far


def test_the_posterior_finds_a_known_hazard():
    rng = np.random.default_rng(1)
    values = rng.normal(size=(600, len(KINDS), len(PHASES))).astype(np.float32)
    success = rng.random(600) < 1 / (1 + np.exp(values[:, QUERY, 4] - 0.5))
    model = HazardModel.fit(success, values, 1, AnchoredSettings(sweeps=300, chains=16), rng)
    found = model.coefficients.mean(axis=0)
    assert found[QUERY, 4] == pytest.approx(1, abs=0.25)
    assert np.delete(found.ravel(), QUERY * len(PHASES) + 4).max() < 0.2  # Two standard errors.
    assert model.levels.mean() == pytest.approx(0.5, abs=0.25)


def test_the_test_of_the_labels_gives_a_p_value():
    rng = np.random.default_rng(0)
    values = [label_p_value(rng.random(30) < 0.6, rng.normal(size=(30, 4)), rng) for _ in range(100)]
    assert 0.03 < np.mean(np.less(values, 0.1)) < 0.19
    features = rng.normal(size=(30, 4))
    assert label_p_value(features[:, 2] > 0, features, rng) < 0.01
