"""VLA-Corrector: its rule by hand, and its model on a world whose dynamics are known."""

from dataclasses import replace

import numpy as np
import pytest
from verifier_samples import bags

from pav_core.bench.synthetic import FINGERPRINT, synthetic_episodes
from pav_core.cli.main import main
from pav_core.control.actuator import ActionQueue
from pav_core.control.asking import Asker
from pav_core.control.loop import Due, EpisodeLoop
from pav_core.control.selectors.registry import candidates, make_selector
from pav_core.plugins.rivals import change_training
from pav_core.plugins.rivals.change_model import ChangeModel, cosine
from pav_core.plugins.rivals.change_training import train_change_model
from pav_core.plugins.rivals.corrector import Detector
from pav_core.policies.base import Policy, PolicyInfo
from pav_core.records.episode import Boundary, Decision, EpisodeInfo, EpisodeRecord
from pav_core.records.errors import PavError
from pav_core.records.observation import Observation
from pav_core.records.proposal import Choice, Proposal

INFO = EpisodeInfo("e", "slide", "", "corrector", 100, 0, "0", "slider")
CALM = [0.1] * 15


class Slider(Policy):
    """Its context is the state, which it moves at a steady pace."""

    info = PolicyInfo("slider", "slider", frozenset({"context"}))

    def __init__(self, pace):
        self.pace, self.asked = pace, []

    def propose(self, observation, *, seed=None, needs=None):
        self.asked.append(needs)
        return Proposal(observation.state + self.pace * np.arange(1, 51)[:, None], observation.state)

    def encode(self, observation):
        return observation.state


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    rng, records = np.random.default_rng(0), []
    for seed in range(40):
        pace, start = rng.normal(0, 0.01, 3), rng.normal(size=3)
        record = EpisodeRecord(replace(INFO, episode_id=str(seed)), outcome="success")
        for step in range(0, 30, 5):
            state = start + step * pace
            record.decisions.append(Decision(step, state, state + pace[None], Choice(5)))
            record.boundaries[step] = Boundary(step, state, context=state)
        records.append(record)
    train_change_model(records, folder := tmp_path_factory.mktemp("model"), epochs=15, seed=7)
    return folder


def test_past_its_memory_limit_training_thins_every_episode_alike(monkeypatch):
    records = [replace(record, outcome="success") for record in synthetic_episodes(6)]
    whole = change_training._read(records)[0]
    monkeypatch.setattr(change_training, "_MAX_BYTES", sum(a.nbytes + b.nbytes for a, b in whole) // 3)
    thinned = change_training._read(records)[0]
    for (inputs, _), (kept, _) in zip(whole, thinned, strict=True):
        np.testing.assert_array_equal(kept, inputs[::4])


def interrupts(errors):
    detector = Detector(floor=0.25, cooldown=10)
    return [step for step, error in enumerate(errors) if detector.update(error)[2]]


def test_the_first_fifteen_errors_never_interrupt():
    assert interrupts([0.0] * 14 + [2.0]) == []
    assert interrupts([0.0] * 15 + [2.0]) == [15]


def test_a_jump_interrupts_only_above_the_threshold():
    assert interrupts([*CALM, 0.5]) == []  # Smoothed to 0.24.
    assert interrupts([*CALM, 0.55]) == [15]


def test_a_slow_rise_interrupts_after_five_steps_above_the_margin():
    # Smoothed: 0.17, 0.216, 0.245, 0.264, and from step 19 on above 0.27.
    assert interrupts(CALM + [0.3] * 4 + [0.5, 0.5]) == [19]
    assert interrupts([0.2] * 15 + [0.34] * 7) == [20]


def test_in_the_cooldown_it_takes_three_steps_and_the_error_does_not_become_usual():
    assert interrupts(CALM + [1.0] * 30) == list(range(15, 45, 3))


def run(model, pushed_at):
    policy = Slider(np.array([0.01, -0.005, 0.0]))
    loop = EpisodeLoop(
        INFO, make_selector(f"corrector:model={model},max_horizon=50", policy.info), ActionQueue(3)
    )
    asker, state = Asker(loop, policy), np.zeros(3)
    while loop.step < 45:
        for due in loop.due():
            if due is Due.CHECK:
                loop.heed(asker.check(loop.step, Observation({}, state, "")))
            elif due is Due.QUERY:
                loop.receive(asker.query(loop.step, Observation({}, state, "")))
        state = loop.tick(state) + np.array([0, 0, 0.5]) * (loop.step == pushed_at)
    return [event.step for event in loop.take_events() if getattr(event, "cut", False)], policy.asked


def test_a_push_is_noticed_at_once_and_only_the_next_query_is_steered(model):
    assert run(model, pushed_at=None)[0] == []
    cuts, asked = run(model, pushed_at=35)
    assert cuts[0] == 35
    assert asked[0].steer is None
    assert asked[1].steer(np.array([0.36, -0.18, 0.5]))[2] > 0  # Lowering the loss leads back.


def test_the_gradient_agrees_with_finite_differences(model):
    loaded, goal, state = ChangeModel.load(model), np.array([1.0, 2, -1]), np.array([0.1, 0.2, 0.3])
    action = state + np.array([0.01, 0.0, 0.005])
    losses = [
        [1 - cosine(loaded.predict(state, state, action + sign * nudge), goal) for sign in (1, -1)]
        for nudge in 1e-5 * np.eye(3)
    ]
    differences = [(up - down) / 2e-5 for up, down in losses]
    assert loaded.gradient(goal, state, state, action) == pytest.approx(differences, rel=0.05, abs=0.5)


def test_it_has_six_settings_to_tune_over(model):
    specs = candidates(f"corrector:model={model}", Slider.info)
    assert len({make_selector(spec, Slider.info).settings for spec in specs}) == 6


def test_a_missing_or_foreign_model_is_refused(model, tmp_path):
    for spec in ("corrector", f"corrector:model={tmp_path / 'none'}"):
        with pytest.raises(PavError, match="pav train-corrector"):
            make_selector(spec, Slider.info)
    selector = make_selector(f"corrector:model={model}", Slider.info)
    with pytest.raises(PavError, match="another policy"):
        selector.start(replace(INFO, policy_fingerprint="other"))
    with pytest.raises(PavError, match="contexts 3 wide and actions 3, against 4 and 3"):
        selector.select(Proposal(np.zeros((5, 3)), np.zeros(4)), np.zeros(3))


@pytest.mark.parametrize("outcome", ["success", "failure"])
def test_the_command_learns_from_successes(outcome, tmp_path, capsys):
    records = [replace(record, outcome=outcome) for record in synthetic_episodes(2, steps=20)]
    code = main(
        ["train-corrector", bags(tmp_path / "bags", records), "--out", str(tmp_path / "m"), "--epochs", "1"]
    )
    if outcome == "success":
        assert (code, ChangeModel.load(tmp_path / "m").card.policy_fingerprint) == (0, FINGERPRINT)
    else:
        assert code == 1
        assert "0 successful episodes" in capsys.readouterr().err
