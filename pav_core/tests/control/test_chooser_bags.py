"""What `Chooser` leaves on the disk: while it runs, after a kill, and when a label changes."""

import signal
import subprocess
import sys
import threading
import weakref
from dataclasses import replace

import numpy as np
import pytest
from live_world import Horizon

from pav_core import Chooser, PavError
from pav_core.control import chooser as chooser_module
from pav_core.control import chooser_bag
from pav_core.control.selectors.base import Watch
from pav_core.records.episode import Assignment
from pav_core.rollouts import packing
from pav_core.rollouts.bag import read_episode
from pav_core.rollouts.summary import FolderIndex

CHUNK = np.ones((8, 2))


def run(episode, queries=1, **inputs):
    for _ in range(queries):
        for _ in episode.prefix(CHUNK, state=[episode.step], **inputs):
            episode.observe(state=[episode.step], **inputs)


def counted(folder):
    return [episode.counts_as for episode in FolderIndex(folder).episodes]


@pytest.mark.parametrize(
    ("label", "stop", "outcome"),
    [("", signal.SIGKILL, "aborted"), ("", signal.SIGTERM, "aborted"), ("True", signal.SIGKILL, "success")],
)
def test_a_killed_process_leaves_its_episode(tmp_path, label, stop, outcome):
    script = f"""if True:
        import os, time, numpy, pav_core
        from pav_core.rollouts.bag import read_episode
        with pav_core.Chooser("fixed:6", rollouts=".").episode() as episode:
            for _ in episode.prefix(numpy.ones((8, 2)), state=[0]):
                episode.observe(state=[episode.step])
            if {bool(label)}:
                episode.label({label})
            while not {bool(label)}:  # Until the steps have reached the file by themselves.
                time.sleep(0.05)
                try:
                    if len(read_episode(episode.bag).steps) == 6:
                        break
                except pav_core.PavError:
                    pass
            os.kill(os.getpid(), {int(stop)})"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path, timeout=120).returncode == -stop
    [record] = map(read_episode, tmp_path.iterdir())
    assert (record.outcome, len(record.steps), bool(record.counts_as)) == (outcome, 6, True)
    assert not label or record.boundaries[6].state == [6]


def test_a_draft_that_a_killed_process_left_is_removed(tmp_path):
    (tmp_path / ".killed.1234.draft").mkdir()
    Chooser("fixed:4", rollouts=tmp_path)
    assert not list(tmp_path.iterdir())


def test_an_interrupt_just_after_the_label_keeps_the_label(tmp_path):
    def interrupted():
        with Chooser("fixed:4", rollouts=tmp_path).episode() as episode:
            run(episode)
            episode.label(True)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert counted(tmp_path) == ["success"]


@pytest.mark.parametrize("in_the_block", [True, False])
@pytest.mark.parametrize(
    ("calls", "counts_as"),
    [
        ([("label", True)], "success"),
        ([("label", True), ("label", {"task": False})], "failure"),
        ([("label", True), ("unlabel",)], None),
        ([("label", False), ("discard",)], None),
        ([("discard",), ("label", np.ones(1))], "success"),
    ],
)
def test_the_last_word_on_an_episode_holds(tmp_path, in_the_block, calls, counts_as):
    with Chooser("fixed:4", rollouts=tmp_path).episode() as episode:
        run(episode)
        for name, *arguments in calls * in_the_block:
            getattr(episode, name)(*arguments)
    for name, *arguments in calls * (not in_the_block):
        getattr(episode, name)(*arguments)
    assert counted(tmp_path) == [counts_as]


def test_a_label_at_every_step_and_a_look_at_the_verdict_cost_no_step(tmp_path):
    chooser = Chooser("fixed:4", rollouts=tmp_path)
    with chooser.episode() as episode:
        for success in (False, False, True):
            run(episode)
            episode.label(success)
            assert chooser.verdict is None
    record = read_episode(episode.bag)
    assert (record.outcome, len(record.steps)) == ("success", 12)


def test_an_episode_past_a_bags_limit_goes_on_and_keeps_its_start_and_label(tmp_path, monkeypatch):
    for module in (packing, chooser_bag):
        monkeypatch.setattr(module, "MAX_EPISODE_STEPS", 20)
    with Chooser("fixed:8", rollouts=tmp_path).episode() as episode:
        run(episode, queries=5)
        episode.label(True)
    record = read_episode(episode.bag)
    assert (episode.step, len(record.steps), record.counts_as) == (40, 20, "success")


def test_pictures_are_encoded_off_the_control_thread_and_not_kept_in_memory(tmp_path, monkeypatch):
    threads, pictures, build_context = set(), [], chooser_bag.build_context

    def spy(source, observation):
        threads.add(threading.current_thread())
        pictures.append(weakref.ref(observation.images["top"]))
        return build_context(source, observation)

    monkeypatch.setattr(chooser_bag, "build_context", spy)
    with Chooser("fixed:8", rollouts=tmp_path, stride=2).episode() as episode:
        run(episode, queries=5, images={"top": np.zeros((48, 64, 3), np.uint8)})
        episode.label(True)
        assert len(pictures) == 21
        assert sum(picture() is not None for picture in pictures) <= 2
    assert threading.current_thread() not in threads


def test_a_query_without_the_cameras_of_the_first_is_refused(tmp_path):
    with Chooser("fixed:8", rollouts=tmp_path).episode() as episode:
        run(episode, images={"top": np.zeros((4, 4, 3), np.uint8)})
        with pytest.raises(PavError, match="needs a picture of the camera 'top'"):
            run(episode)


class Alternating(Horizon):
    """Assigns two candidates in turn, and reads its verdict from the bags."""

    control_rate = 30.0

    def __init__(self, folder):
        self.folder, self.closed, self.met = folder, 0, []
        self.candidates = [Horizon(3), Horizon(8)]
        self.candidates[1].stride, self.candidates[1].watch = 4, Watch("state")

    def assign(self, info):
        self.met.append(counted(self.folder))
        selector = self.candidates[len(self.met) % 2]
        name = f"fixed:{selector.horizon}"
        return selector, replace(info, assignment=Assignment(name, {name: 1.0}))

    def verdict(self, task=""):
        return str(counted(self.folder))

    def close(self):
        self.closed += 1


def test_each_episode_runs_what_was_assigned_and_is_on_the_disk_before_the_next(tmp_path, monkeypatch):
    monkeypatch.setattr(chooser_module, "open_selector", lambda *_, **__: selector)
    selector = Alternating(tmp_path)
    with Chooser("learn", rollouts=tmp_path) as chooser:
        with chooser.episode() as first:
            run(first)
            first.label(True)
            assert chooser.verdict == "['success']"
            with pytest.raises(PavError, match="completed when the verdict was read"):
                run(first)
        with chooser.episode() as second:
            run(second)
        second.label(False)
        assert chooser.verdict == "['success', 'failure']"
    assert (selector.met, selector.closed) == ([[], ["success"]], 1)
    assert [(one.candidate, one.step, len(one.checks)) for one in (first, second)] == [
        ("fixed:8", 8, 1),
        ("fixed:3", 3, 0),
    ]
    infos = [read_episode(one.bag).info for one in (first, second)]
    assert [(info.stride, info.control_rate) for info in infos] == [(4, 30), (5, 30)]
    assert infos[1].assignment.candidate == "fixed:3"
    with pytest.raises(PavError, match="is closed"), chooser.episode():
        pass
