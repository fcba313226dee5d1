"""`make demo`'s program, and its video."""

import re

import imageio_ffmpeg
import numpy as np
from harness import wait_for
from plain_robot import PlainRobot

from pav_core.evaluation.envs.registry import open_env
from pav_core.records.episode import LABELLED
from pav_core.records.seeds import REPORTING
from pav_core.rollouts.bag import read_episode
from pav_core.rollouts.folder import find_bags
from pav_ros.demo.video import FRAME_RATE, overview_pixels


def test_it_plays_a_scene_both_ways_and_leaves_the_tallies_a_page_and_a_video(processes, tmp_path):
    demo = processes.module("pav_ros.demo", f"out:={tmp_path}", "task:=place_cube", "scenes:=1")
    assert demo.wait(400) == 0
    (video,) = tmp_path.glob("*.mp4")
    record = read_episode(video.with_suffix(""))
    (fixed,) = (read_episode(bag) for bag in find_bags([tmp_path]) if bag != video.with_suffix(""))
    assert (record.info.selector, fixed.info.selector.partition(":")[0]) == ("pav", "fixed")
    assert len(record.decisions) < len(fixed.decisions)
    for one in (record, fixed):
        assert one.outcome in LABELLED
        assert one.info.initial_state_id == str(REPORTING[0])
        tally = f"place_cube {one.info.selector} {int(one.outcome == 'success')} of 1 {len(one.decisions)}.0"
        assert tally in " ".join(demo.output.split())
        assert one.info.episode_id in (tmp_path / "episodes.html").read_text()
    assert all(decision.choice.reason in demo.output for decision in record.decisions)
    printed = [tuple(map(int, line)) for line in re.findall(r"step +(\d+): horizon +(\d+)", demo.output)]
    assert printed == [(decision.step, decision.choice.horizon) for decision in record.decisions]
    reader = imageio_ffmpeg.read_frames(str(video))
    width, height = next(reader)["size"]
    frames = [np.frombuffer(frame, np.uint8).reshape(height, width, 3)[::8, ::8] for frame in reader]
    assert len(frames) > FRAME_RATE * len(record.steps) / record.info.control_rate
    arm, charts = np.array_split(np.abs(frames[0].astype(int) - frames[len(frames) // 2]) > 40, 2, axis=1)
    assert arm.any()
    assert charts.any()


def test_it_keeps_out_of_a_domain_with_a_robot(ros, processes, tmp_path):
    PlainRobot(ros)
    demo = processes.module("pav_ros.demo", f"out:={tmp_path}")
    assert demo.wait(120) == 1
    assert "demo: A robot or a simulator is running" in demo.output
    assert not list(tmp_path.iterdir())


def test_it_sends_no_goal_if_a_robot_shows_up_while_it_starts(ros, processes, tmp_path):
    demo = processes.module("pav_ros.demo", f"out:={tmp_path}")
    wait_for(lambda: list(tmp_path.glob("*.log")), "the launch")
    robot = PlainRobot(ros)
    assert demo.wait(120) == 1
    assert "demo: A robot or a simulator is running" in demo.output
    assert not robot.targets


def test_the_path_is_drawn_where_the_simulator_shows_it():
    env = open_env("place_cube")
    env.reset(0)
    red, green, blue = env.render_overview(640, 480).astype(int).transpose(2, 0, 1)
    cube = env._data.body("cube").xpos.copy()
    env.close()
    orange = np.argwhere((red > green + 40) & (green > blue + 25))
    np.testing.assert_allclose(overview_pixels(cube[None])[0], orange.mean(axis=0)[::-1], atol=2)
