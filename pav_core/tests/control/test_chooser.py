"""`Chooser` in a user's own loop."""

import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import gymnasium
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from own_world import CHUNK, act, act_with_context
from scripted_world import pav

from pav_core import Chooser, PavError
from pav_core.evaluation.workers.runner import Runner
from pav_core.evaluation.workers.worker import Job, Setup
from pav_core.rollouts.bag import read_episode

ROOT = Path(__file__).parents[3]
STATE, ZEROS = np.zeros(3), np.zeros((8, 2))


def play(chooser, seed, policy=act, form="vector"):
    """The loop of the manual. Returns the actions that were executed."""
    env, executed = gymnasium.make("Reach-v0", form=form), []
    obs, done = env.reset(seed=seed)[0], False
    with chooser.episode(task="reach", scene=seed) as episode:
        while not done:
            for action in episode.prefix(policy(obs, len(executed) + 100 * seed), state=obs):
                obs, _, _, truncated, info = env.step(action.astype(np.float32))
                episode.observe(state=obs)
                executed.append(action)
                if done := truncated or info["is_success"]:
                    break
        episode.label(info["is_success"])
    return executed


def records(folder, **options):
    return [read_episode(bag, **options) for bag in sorted(folder.glob("[!.]*"))]


@pytest.fixture(scope="module")
def verifier(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    chooser = Chooser("random", rollouts=folder / "bags", stride=2, seed=0)
    for seed in range(20):
        play(chooser, seed)
    words = ["--recipe", "paper", "--epochs", 1, "--out", folder / "verifier"]
    assert pav("train", folder / "bags", *words) == 0
    return folder / "verifier"


def test_a_bag_holds_what_was_executed(tmp_path):
    executed = play(
        Chooser("fixed:7", rollouts=tmp_path, stride=3, baseline="fixed:7"), 1, lambda *_: ZEROS + 0.01
    )
    [record] = records(tmp_path)
    info = record.info
    assert (record.outcome, info.task, info.stride, info.baseline) == ("failure", "reach", 3, 7)
    np.testing.assert_array_equal([step.target for step in record.steps], executed)
    np.testing.assert_allclose([step.measured[-1] for step in record.steps], np.arange(20) / 20)
    assert [decision.step for decision in record.decisions] == [0, 7, 14]
    assert list(record.boundaries) == [0, 3, 6, 7, 10, 13, 14, 17, 20]
    for step, boundary in record.boundaries.items():
        assert boundary.state[-1] == step / 20
        np.testing.assert_allclose(boundary.context[-5:], boundary.state, rtol=1e-6)


def test_it_decides_as_lock_step_does(verifier, tmp_path, monkeypatch):
    task = "gym:own_world:Reach-v0"
    setup = Setup(f"python:{ROOT}/test_support/own_world.py:act", verifier, tasks=(task,))
    with Runner(setup) as runner:
        [simulated] = runner.run([Job(task, "pav:task=reach", 3, contexts=True)])
    chunks = iter(decision.actions for decision in simulated.decisions)
    play(Chooser("pav", verifier=verifier, rollouts=tmp_path), 3, lambda *_: next(chunks))
    [own] = records(tmp_path)
    assert (own.outcome, list(own.boundaries)) == (simulated.outcome, list(simulated.boundaries))
    for one, other in zip(own.decisions, simulated.decisions, strict=True):
        assert (one.step, one.choice.horizon) == (other.step, other.choice.horizon)
        np.testing.assert_array_equal(one.choice.scores, other.choice.scores)
    assert len(own.decisions[0].choice.scores) == CHUNK // 2


@pytest.mark.parametrize(
    ("policy", "form", "source"),
    [(act, "dict", "state"), (act, "pictures", ":cam%2Ftop"), (act_with_context, "vector", "")],
)
def test_each_query_s_boundary_has_a_context(tmp_path, policy, form, source):
    chooser = Chooser("random", rollouts=tmp_path, stride=2, seed=0)
    for seed in range(3):
        play(chooser, seed, policy, form)
    read = records(tmp_path, images=True)
    assert len({len(one.boundaries[query.step].context) for one in read for query in one.decisions}) == 1
    assert read[0].info.context_source.endswith(source)
    assert bool(read[0].info.context_source) == bool(source)
    assert list(read[0].boundaries[0].images or ()) == ["cam/top"] * (form == "pictures")


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(st.lists(st.integers(0, 9), min_size=1, max_size=6), st.booleans())
def test_only_what_was_yielded_counts(takes, observes):
    executed, stale = [], iter(())
    with TemporaryDirectory() as folder:
        with Chooser("fixed:6", stride=2, rollouts=folder).episode() as episode:
            for query, count in enumerate(takes):
                actions = episode.prefix(np.arange(8.0)[:, None] + 10 * query, state=[len(executed)])
                assert next(stale, None) is None
                for _, action in zip(range(count), stale := actions, strict=False):
                    executed.append(action[0])
                    if observes:
                        episode.observe(state=[len(executed)])
        record = read_episode(episode.bag)
    assert episode.step == len(executed)
    assert executed == [
        10 * query + step for query, count in enumerate(takes) for step in range(min(count, 6))
    ]
    assert [step.target[0] for step in record.steps] == executed
    steps = [decision.step for decision in record.decisions]
    assert steps == sorted(set(steps))
    assert all(boundary.state[0] == step for step, boundary in record.boundaries.items())


def test_arrays_that_the_user_fills_again_are_recorded_as_they_were(tmp_path):
    state, chunk, picture = np.zeros(1), np.ones((2, 1)), np.zeros((480, 640, 3), np.uint8)
    with Chooser("fixed:2", rollouts=tmp_path, stride=1).episode() as episode:
        for action in episode.prefix(chunk, state=state, images={"top": picture}):
            state += 1
            picture += 1
            action[:] = chunk[:] = 9
            episode.observe(state=state, images={"top": picture})
        picture += 1
    [record] = records(tmp_path, images=True)
    assert [(step.measured[0], step.target[0]) for step in record.steps] == [(0, 1), (1, 1)]
    assert [one.images["top"].max() for one in record.boundaries.values()] == [0, 1, 2]
    assert record.boundaries[0].images["top"].shape == (240, 320, 3)


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError("the cable\nhas snapped")])
@pytest.mark.parametrize("steps", [0, 3])
def test_an_exception_aborts_its_episode_and_loses_no_other(tmp_path, error, steps):
    chooser = Chooser("fixed:3", rollouts=tmp_path)

    def run(fails):
        with chooser.episode(task="../a task") as episode:
            if steps:
                list(episode.prefix(ZEROS, state=STATE))
            if fails:
                raise error

    run(False)
    with pytest.raises(type(error)):
        run(True)
    run(False)
    first, second, third = records(tmp_path)
    assert [first.outcome, second.outcome, third.outcome] == ["unlabelled", "aborted", "unlabelled"]
    assert (len(second.steps), second.info.task) == (steps, "../a task")
    assert second.reason.startswith(f"{type(error).__name__}: {' '.join(str(error).split())}".strip())


def test_a_seed_fixes_the_draws_and_nothing_is_written_unasked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def horizons(seed):
        with Chooser("random", seed=seed, stride=2).episode() as episode:
            return [len(list(episode.prefix(ZEROS, state=STATE))) for _ in range(30)]

    assert horizons(1) == horizons(1) != horizons(2)
    assert set(horizons(1)) == {2, 4, 6, 8}
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda e: e.prefix(np.zeros(8), state=STATE), r"shape \(8,\). Give an \(H, A\) array"),
        (lambda e: e.prefix(np.zeros((2, 8, 2)), state=STATE), r"shape \(2, 8, 2\)"),
        (lambda e: e.prefix([["1" * 10**6] * 1000] * 400, state=STATE), "is a list, which is no array"),
        (lambda e: e.prefix(np.broadcast_to("1", (10**6, 10**6)), state=STATE), "of <U1, which is no array"),
        (lambda e: e.prefix([[0.0] * 10**5] * 10**6, state=STATE), "chunk holds more than"),
        (lambda e: e.prefix(ZEROS * 1j, state=STATE), "of complex128, which is no array"),
        (lambda e: e.prefix(ZEROS, state=STATE, context=[1e39]), "context holds NaN or infinity"),
        (lambda e: e.prefix([[1, 2], [3]], state=STATE), "is a list, which is no array"),
        (lambda e: e.prefix({"action": ZEROS}, state=STATE), r"no `actions`, only \['action'\]"),
        (lambda e: e.prefix(ZEROS + np.nan, state=STATE), "holds nan at step 0, column 0"),
        (lambda e: e.prefix(np.zeros((8, 3)), state=STATE), "action has changed its size from 2 to 3"),
        (lambda e: e.prefix(ZEROS[:2], state=STATE), "longer than the policy's chunk of 2"),
        (lambda e: e.observe(state=np.zeros(4)), r"went from shape \(3,\) to \(4,\)"),
        (lambda e: e.observe(state=[0, np.inf, 0]), "state holds inf at index 1"),
        (lambda e: e.observe(state={"arm": STATE}), "without a key is missing, 'arm' is new"),
        (lambda e: e.observe(state=None), "observation is a NoneType"),
        (lambda e: e.observe(state=STATE, context=ZEROS), r"context has shape \(8, 2\)"),
        (lambda e: e.observe(state=STATE, images={"top": np.zeros(4)}), r"'top' has shape \(4,\)"),
        (lambda e: e.label("failure"), "The label is 'failure'"),
        (lambda e: e.label(0.5), "The label is 0.5"),
        (lambda e: e.label(None), "The label is None"),
    ],
)
def test_bad_input_in_the_loop_gets_one_line(call, message):
    with Chooser("fixed:4").episode() as episode:
        list(episode.prefix(ZEROS, state=STATE))
        with pytest.raises(PavError, match=message):
            call(episode)


@pytest.mark.parametrize(
    ("selector", "options", "message"),
    [
        ("best", {}, "Choose from .*fixed:N"),
        ("pav", {"verifier": "nowhere"}, "no verifier in nowhere"),
        ("random", {"stride": 0}, "The stride is 0"),
        ("random", {"control_rate": "30"}, "The control rate is '30'"),
        ("fixed:9", {"chunk_length": 8}, "longer than the policy's chunk of 8"),
        ("random", {"baseline": "often"}, "Write fixed:N"),
        ("random", {"rollouts": Path(__file__, "bags")}, "Cannot record in .* Not a directory"),
    ],
)
def test_bad_settings_are_refused_before_any_episode(selector, options, message):
    with pytest.raises(PavError, match=message):
        Chooser(selector, **options)


@pytest.mark.parametrize(("chunk", "state"), [(np.zeros((CHUNK, 3)), np.zeros(5)), (ZEROS, np.zeros(6))])
def test_a_verifier_for_other_sizes_is_refused_before_any_action(verifier, chunk, state):
    chooser = Chooser("pav", verifier=verifier)
    with chooser.episode("reach") as episode, pytest.raises(PavError, match="but the verifier takes"):
        episode.prefix(chunk, state=state)


def test_a_signal_that_a_rival_needs_is_refused_in_the_wrong_shape():
    reply = {"actions": ZEROS, "attention": np.ones((1, 8, 8))}
    with Chooser("autohorizon").episode() as episode, pytest.raises(PavError, match="attention has shape"):
        episode.prefix(reply, state=STATE)


def test_a_stated_rate_that_is_not_the_verifiers_is_refused(verifier):
    with pytest.raises(PavError, match="15 Hz, not 3 Hz"):
        play(Chooser("pav", verifier=verifier, control_rate=3), 0)


def test_a_task_that_the_verifier_does_not_know_is_named_once(verifier, caplog):
    chooser = Chooser("pav", verifier=verifier, baseline=4)
    for _ in range(2):
        with chooser.episode("raech") as episode:
            assert len(list(episode.prefix(ZEROS, state=np.zeros(5)))) == 4
    assert caplog.text.count("does not know the task 'raech'") == 1


@pytest.mark.parametrize("page", ["README.md", "docs/own-policy.md"])
def test_the_manuals_loop_records_and_deploys_without_heavy_imports(page, verifier, tmp_path):
    snippet = re.search(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1]
    snippet = snippet.replace("fixed:50", "fixed:8")  # This policy's chunks are shorter.
    frozen = f"Chooser('pav:task=reach', verifier='{verifier}', rollouts='deployed')"
    deploying = re.sub(r"Chooser\(.*", frozen, snippet)
    script = f"""if True:
        import sys, gymnasium, numpy
        sys.path.append("{ROOT}/test_support")
        from own_world import act as policy

        class Robot:
            env = gymnasium.make("Reach-v0")

            def reset(self):
                return self.env.reset(seed=0)[0]

            def step(self, action):
                obs, _, _, truncated, info = self.env.step(action.astype(numpy.float32))
                return obs, truncated or info["is_success"], info["is_success"]

        for code in ({snippet!r}, {deploying!r}):
            exec(code, {{"robot": Robot(), "policy": policy}})
        print("heavy:", *{{"cv2", "matplotlib", "mujoco", "rclpy", "torch"}} & set(sys.modules))"""
    run = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, timeout=120
    )
    assert (run.returncode, run.stdout.splitlines()[-1:]) == (0, ["heavy:"]), run.stderr
    for folder, has_scores in (("runs/bags", False), ("deployed", True)):
        episodes = records(tmp_path / folder)
        assert len(episodes) == 50
        assert {one.outcome for one in episodes} <= {"success", "failure"}
        assert {len(one.decisions[0].choice.scores) > 0 for one in episodes} == {has_scores}
