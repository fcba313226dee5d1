from dataclasses import replace

import numpy as np
import pytest
from scripted_world import INFO, train_verifier

from pav_core.control.selectors.registry import SELECTORS, candidates, make_selector
from pav_core.records.errors import PavError
from pav_core.records.proposal import Proposal


@pytest.fixture(scope="module")
def verifier(tmp_path_factory):
    return train_verifier(tmp_path_factory.mktemp("verifier") / "with, comma")


@pytest.mark.parametrize("spec", ["fixed:12", " Fixed : 12 ", "fixed:horizon=12", "FIXED:Horizon = 12"])
def test_specs_as_people_type_them(spec):
    assert make_selector(spec, INFO).select(Proposal(np.zeros((50, 8))), np.zeros(8)).horizon == 12


def test_an_unknown_selector_lists_the_valid_ones():
    with pytest.raises(PavError, match="Unknown selector 'fxed:5'") as refusal:
        make_selector("fxed:5", INFO)
    assert all(name in str(refusal.value) for name in SELECTORS)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("", "Unknown selector"),
        ("fixed:", "lacks a value"),
        ("fixed:0", "greater than or equal to 1"),
        ("fixed:2.5", "valid integer"),
        ("fixed:5,10", "valid integer"),
        ("fixed:51", "longer than the policy's chunk of 50"),
        ("fixed:5,horizon=6", "horizon twice"),
        ("pace:nan", "finite"),
        ("pace:treshold=1", "nearest: 'threshold'"),
        ("dvac", "needs estimates"),
        ("autohorizon", "needs attention"),
        ("shuffled", "pav eval"),
        ("learn:baseline=fixed:5", "pav learn"),
        ("learn:5", "no setting"),
        ("fixed:5,watch=true", "needs a verifier"),
        ("pav", "verifier"),
        ("pav:verifier=nowhere", "no verifier in nowhere"),
        ("pav:" + "x" * 5000, "longer than"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_specs_are_refused(spec, message):
    with pytest.raises(PavError, match=message):
        make_selector(spec, INFO)


def test_a_fixed_horizon_is_never_shortened_silently():
    selector = make_selector("fixed:20", replace(INFO, chunk_length=0))
    with pytest.raises(PavError, match="chunk of 10"):
        selector.select(Proposal(np.zeros((10, 8))), np.zeros(8))


def test_a_spec_names_its_verifier_and_operating_point(verifier, tmp_path):
    assert make_selector("pav", INFO, verifier).running.operating_point == 0.9
    assert make_selector("pav:0.5", INFO, verifier).running.operating_point == 0.5
    assert make_selector(f"pav:verifier={verifier},beta=0.7", INFO, tmp_path).running.operating_point == 0.7


@pytest.mark.parametrize(
    ("spec", "policy", "message"),
    [
        ("pav:margin=0.04", INFO, "no setting 'margin'.*pav:beta="),
        ("pav:beta=2", INFO, "less than or equal to 1"),
        ("pav", replace(INFO, fingerprint="other"), "another policy"),
        ("pav", replace(INFO, signals=frozenset()), "no context"),
    ],
)
def test_a_verifier_that_does_not_fit_is_refused(verifier, spec, policy, message):
    with pytest.raises(PavError, match=message):
        make_selector(spec, policy, verifier)


def test_candidates_keep_what_the_spec_fixes(verifier):
    assert len(candidates("pav", INFO, verifier)) == 6
    assert all("samples=4" in spec for spec in candidates("aac:samples=4", INFO))
    assert candidates("fixed", replace(INFO, chunk_length=12)) == ["fixed:5", "fixed:10", "fixed:12"]
