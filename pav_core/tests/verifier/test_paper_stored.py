"""Stored verifiers of the recipes paper and value choose as they did in commit 5f18f28."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pav_core import PavError
from pav_core.verifier.card import read_card
from pav_core.verifier.interface import TrainingRun
from pav_core.verifier.paper.recipe import PaperModel
from pav_core.verifier.paper.value import ValueModel, ValueSettings

SAMPLES = {PaperModel: "verifier_format_1.zip", ValueModel: "verifier_format_1_value.zip"}
RELEASED_HORIZONS = [
    (PaperModel, 0.05, [5, 5, 10, 15, 5, 5, 5, 30, 5, 35, 40, 45]),
    (PaperModel, 0.2, [5, 5, 10, 15, 5, 5, 5, 20, 5, 20, 25, 5]),
    (PaperModel, 0.4, [5, 5, 10, 15, 5, 5, 5, 20, 5, 15, 5, 5]),
    (ValueModel, 0.005, [5, 5, 10, 10, 10, 20, 10, 30, 35, 10, 10, 25]),
    (ValueModel, 0.1, [5, 5, 10, 15, 15, 20, 25, 30, 35, 35, 40, 45]),
]


def stored(kind, folder):
    shutil.unpack_archive(Path(__file__).parents[1] / "samples" / SAMPLES[kind], folder)
    return kind.load(folder, read_card(folder))


def query(number):
    chunk = np.sin((1 + number / 7) * np.arange(8.0 * (3 + 4 * number))).reshape(-1, 8)
    return 3 * np.sin(number + np.arange(6.0)), chunk, np.cos(number + np.arange(8.0))


@pytest.mark.parametrize(("kind", "point", "horizons"), RELEASED_HORIZONS)
def test_the_choices_are_those_of_the_release_also_after_saving(kind, point, horizons, tmp_path):
    stored(kind, tmp_path).save(tmp_path / "copy")
    model = kind.load(tmp_path / "copy", read_card(tmp_path / "copy"))
    score = model.scorer()
    assert [model.choose(score(*query(number)), 5, point).horizon for number in range(12)] == horizons


def test_both_decide_without_torch_or_onnx(tmp_path):
    for kind in SAMPLES:
        stored(kind, tmp_path / kind.__name__)
    code = f"""
import sys, pathlib, numpy as np
from pav_core.verifier.card import read_card
from pav_core.verifier.paper.recipe import PaperModel
from pav_core.verifier.paper.value import ValueModel
for kind in PaperModel, ValueModel:
    folder = pathlib.Path({str(tmp_path)!r}, kind.__name__)
    score = kind.load(folder, read_card(folder)).scorer()
    print(*score(np.arange(6.0), np.sin(np.arange(120.0)).reshape(15, 8), np.ones(8)))
print(len({{"torch", "onnx", "onnxruntime"}} & set(sys.modules)))
"""
    printed = subprocess.check_output([sys.executable, "-c", code], text=True, timeout=120).split()
    released = [0.319613, 0.727562, 0.936811, 0.105105, 0.016774, 0.014164]
    assert list(map(float, printed)) == pytest.approx([*released, 0], abs=1e-5)


def test_value_is_no_longer_trained():
    with pytest.raises(PavError, match="no longer trained"):
        ValueModel.fit([], ValueSettings(), TrainingRun())


@pytest.fixture(scope="module")
def value(tmp_path_factory):
    return stored(ValueModel, tmp_path_factory.mktemp("value"))


@pytest.mark.parametrize(("margin", "steps"), [(0, 10), (0.02, 20), (0.3, 25)])
def test_value_takes_the_longest_prefix_near_the_best(value, margin, steps):
    assert value.choose(np.array([0.7, 0.8, 0.75, 0.79, 0.6]), 5, margin).horizon == steps


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.floats(0, 1), min_size=1, max_size=12), st.floats(0, 1), st.floats(0, 1))
def test_a_wider_margin_never_shortens_the_horizon(value, values, one, other):
    narrow, wide = (value.choose(np.array(values), 5, margin) for margin in sorted([one, other]))
    assert 5 <= narrow.horizon <= wide.horizon <= 5 * len(values)
    assert values[narrow.horizon // 5 - 1] >= max(values) - min(one, other)
