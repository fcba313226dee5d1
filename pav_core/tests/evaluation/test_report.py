from base64 import b64decode
from dataclasses import replace
from html.parser import HTMLParser
from io import BytesIO

import pytest
from PIL import Image, ImageColor
from rollout_samples import make_record
from scripted_world import pav, results, use_in_commands

from pav_core.control.results import EpisodeResult
from pav_core.evaluation.analysis import analyse
from pav_core.evaluation.drawing.shapes import BLUE, MUTED
from pav_core.evaluation.plot import save_plot
from pav_core.evaluation.report import write_report
from pav_core.evaluation.timelines import MAX_FRAMES, Timeline, choose_examples


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data

    def pictures(self, kind):
        return [
            b64decode(link.partition(",")[2]) for link in self.links if link.startswith(f"data:image/{kind}")
        ]


def test_eval_writes_a_page_that_stands_alone(monkeypatch, tmp_path):
    use_in_commands(monkeypatch, tmp_path)
    options = ["--task", "place_cube", "--selector", "gripper", "fixed:50", "--episodes", "6"]
    assert pav("eval", *options, "--report", tmp_path / "report.html") == 0
    page = Page(tmp_path / "report.html")
    assert all(link.startswith("data:") for link in page.links)
    assert "gripper against fixed:50" in page.text
    assert "fixed horizons" in page.text
    assert "Query 1: execute 50 of 50 actions, at step 0" in page.text
    assert len(page.pictures("jpeg")) >= 8
    assert Image.open(BytesIO(page.pictures("jpeg")[0])).size == (8, 8)


def test_users_text_stays_text(tmp_path):
    text = '<script>alert("x")</script> $\\frac{$ {{ 7 * 7 }} & é'
    record = make_record(task=text, instruction=text, selector=text, image_size=8, outcome="aborted")
    timeline = Timeline.of(replace(record, reason=text))
    episodes = [EpisodeResult.of(timeline.record), *results("pav", "s", task=text)]
    write_report(tmp_path / "report.html", analyse(episodes), {text: text}, [timeline])
    page = Page(tmp_path / "report.html")
    assert "script" not in page.tags
    assert f"1 aborted: {text}" in page.text
    assert f"“{text}”" in page.text


@pytest.mark.parametrize(("steps", "image_size", "frames"), [(20, 8, 3), (300, 8, MAX_FRAMES), (20, 0, 0)])
def test_frames_stand_at_the_cuts_and_the_end(steps, image_size, frames):
    timeline = Timeline.of(make_record(steps=steps, image_size=image_size))
    assert len(timeline.frames) == frames
    assert all(frame.step % 10 == 0 for frame in timeline.frames)
    assert [frame.step for frame in timeline.frames[-1:]] == [steps][:frames]


def test_examples_show_a_loss_beside_a_win():
    episodes = results("fixed:5", "sfsf") + results("fixed:50", "ffff") + results("pav", "ssfs")
    shown = [(one.selector, one.scene) for one in choose_examples(analyse(episodes))]
    assert shown == [("pav", "1"), ("fixed:5", "1"), ("pav", "2"), ("fixed:5", "2")]


def test_the_plot_saves_as_a_picture(tmp_path):
    episodes = [one for task in "ab" for name in ("pav", "fixed:5") for one in results(name, "sf", task=task)]
    save_plot(analyse(episodes).tasks, tmp_path / "plot.png")
    colours = {colour for _, colour in Image.open(tmp_path / "plot.png").convert("RGB").getcolors(10**6)}
    assert {ImageColor.getrgb(BLUE), ImageColor.getrgb(MUTED)} <= colours
