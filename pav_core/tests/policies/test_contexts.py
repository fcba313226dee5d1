"""Contexts that PAV builds, from recording to deployment against a server that sends only actions."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from policy_samples import PATIENCE, observation
from rollout_samples import make_record

from pav_core.cli.main import main
from pav_core.control.encoding import Tally, encode_bag
from pav_core.policies.base import PolicyInfo
from pav_core.policies.contexts import build_context, cameras_of, name_source, source_for
from pav_core.policies.encoders import colours
from pav_core.policies.fake_server import FakePolicyServer
from pav_core.records.errors import PavError
from pav_core.records.images import resize_with_pad
from pav_core.records.observation import Observation
from pav_core.records.proposal import Needs
from pav_core.rollouts.bag import read_bag, read_episode, write_episode

SOURCE = "colours:front,side,wrist"
RED = 1
"""Its place among the hues."""


def scene(x, y, height=224, width=224):
    """A red square on grey, centred at that pixel."""
    picture = np.full((height, width, 3), 120, np.uint8)
    picture[y - 8 : y + 8, x - 8 : x + 8] = (200, 40, 40)
    return picture


def pav(*words):
    return main(list(map(str, words)))


def unencoded(name="one", source=SOURCE, fingerprint="", **sizes):
    record = make_record(name, context_dim=0, fingerprint=fingerprint, **{"image_size": 16} | sizes)
    record.info = replace(record.info, context_source=source)
    return record


def test_the_features_say_where_a_hue_is():
    [features] = colours([scene(56, 168)])
    assert features.shape == (90,)
    np.testing.assert_allclose(features[[RED, 14 + RED]], [-0.5, 0.5], atol=0.02)


def test_exposure_and_padding_hardly_change_the_features_but_a_move_does():
    wide = scene(160, 120, 240, 320)
    dimmer = (wide * [0.7, 0.75, 0.8]).astype(np.uint8)
    plain, *others, moved = colours([wide, dimmer, resize_with_pad(wide), scene(200, 120, 240, 320)])
    assert np.abs(np.array(others) - plain).max() < 0.1 < 0.2 < np.abs(moved - plain).max()


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(1, 80), st.integers(1, 80), st.sampled_from([1, 2, 256]), st.sets(st.text(min_size=1)))
def test_any_cameras_of_any_size_give_a_finite_context_of_one_width(height, width, levels, cameras):
    picture = np.random.default_rng(0).integers(levels, size=(height, width, 3), dtype=np.uint8)
    source = name_source(cameras)
    context = build_context(source, Observation(dict.fromkeys(cameras, picture), np.arange(3.0), ""))
    assert cameras_of(source) == sorted(cameras)
    assert (context.shape, context.dtype) == ((90 * len(cameras) + 16 + 3,), np.float32)
    assert np.isfinite(context).all()
    assert context[-3:].tolist() == [0, 1, 2]


def test_a_source_keeps_its_numbers():
    """Stored verifiers depend on them."""
    context = build_context("colours:top", Observation({"top": scene(56, 168)}, np.ones(1), "Press it"))
    np.testing.assert_allclose(
        context[[1, 29, 42, 54, 90, 105]], [-0.5091, 0.091, 0.9569, 0.9699, -0.453, -0.4751], atol=1e-4
    )


def test_the_words_count_and_their_case_does_not():
    first, same, other = (
        build_context("state", observation(instruction=words))
        for words in ("Press the button.", "press  the BUTTON", "press the lever")
    )
    np.testing.assert_array_equal(first, same)
    assert np.abs(first - other).max() > 0.1


def test_the_verifier_decides_the_source_and_then_the_policy():
    stock = PolicyInfo("stock", "", cameras=("wrist", "front"))
    served = replace(stock, signals=frozenset({"context"}))
    assert (source_for(stock), source_for(stock, cameras=()), source_for(served)) == (
        "colours:front,wrist",
        "state",
        "",
    )
    assert source_for(served, Needs(frozenset({"context"}), context_source=SOURCE)) == SOURCE


@pytest.mark.parametrize(
    ("source", "named"),
    [("colours:top", r"camera 'top', and there are pictures of \['front'"), ("later:front", "Update PAV")],
)
def test_a_source_that_does_not_fit_is_named(source, named):
    with pytest.raises(PavError, match=named):
        build_context(source, observation())


def test_building_a_context_needs_no_torch():
    code = "import sys, pav_core.policies.contexts as c; c.prepare_source('colours:a'); print(*sys.modules)"
    assert (
        "torch"
        not in subprocess.check_output([sys.executable, "-c", code], timeout=PATIENCE, text=True).split()
    )


@pytest.mark.parametrize(("source", "fingerprint"), [(SOURCE, ""), ("", ""), ("", "act")])
def test_encoding_needs_no_policy_for_episodes_of_one_that_gave_no_context(
    source, fingerprint, tmp_path, capsys
):
    record = unencoded(source=source, fingerprint=fingerprint)
    path = write_episode(tmp_path, record)
    assert pav("encode", tmp_path) == pav("encode", tmp_path) == 0
    assert f"those of {SOURCE}.\nEncoded 0 episodes; 1 had" in capsys.readouterr().out
    stored = read_episode(path)
    assert (stored.info.context_source, stored.info.policy_fingerprint) == (SOURCE, fingerprint)
    for step, boundary in record.boundaries.items():
        seen = Observation(boundary.images, boundary.state, record.info.instruction)
        np.testing.assert_array_equal(stored.boundaries[step].context, build_context(SOURCE, seen))


def test_older_episodes_get_the_cameras_of_the_stock_server_that_is_named(tmp_path):
    path = write_episode(tmp_path, unencoded(source=""))
    with FakePolicyServer() as server:
        assert pav("encode", tmp_path, "--policy", server.url, "--profile", "droid") == 0
    assert not server.requests
    assert read_episode(path).info.context_source == "colours:front,wrist"


def test_other_contexts_are_replaced_only_on_request_and_the_policy_stays_known(tmp_path, capsys):
    path = write_episode(tmp_path, make_record(fingerprint="mine"))
    assert pav("encode", tmp_path) == 0
    assert pav("encode", tmp_path, "--context", "state") == 1
    assert "holds the contexts of the policy 'mine', and state is asked for" in capsys.readouterr().err
    assert pav("encode", tmp_path, "--context", "colours", "--replace") == 1
    assert "no pictures" in capsys.readouterr().err
    assert pav("encode", tmp_path, "--context", "State", "--replace") == 0
    stored = read_episode(path)
    assert (stored.info.context_source, stored.info.policy_fingerprint) == ("state", "mine")
    assert {len(one.context) for one in (*stored.decisions, *stored.boundaries.values())} == {16 + 8}


def test_contexts_beyond_one_message_are_all_read_back_and_the_label_stays(tmp_path):
    class Wide:
        info = PolicyInfo("wide", "w", frozenset({"context"}))

        def encode(self, seen):
            return np.full(6176, seen.state[0], np.float32)

    record = unencoded(source="", steps=2800, image_size=1)
    record.boundaries = {step: replace(record.boundaries[step // 5 * 5], step=step) for step in range(2801)}
    path = write_episode(tmp_path, record)
    encode_bag(read_bag(path), Wide(), Tally())
    stored = read_episode(path)
    assert (stored.outcome, len(stored.boundaries)) == ("success", 2801)
    assert all(one.context[-1] == np.float32(one.state[0]) for one in stored.boundaries.values())
