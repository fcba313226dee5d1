"""`learn` over real ROS: the executor draws, the recorder remembers, and labels move the draws."""

from pathlib import Path

import pytest
from harness import Processes, Ros, wait_for
from plain_robot import STATED, PlainRobot, Run

from pav_core.policies.fake_server import FakePolicyServer, ramp
from pav_core.rollouts.bag import read_episode
from pav_core.rollouts.folder import find_bags
from pav_msgs.msg import RecorderStatus
from pav_msgs.srv import SetLabel


def test_each_episode_runs_a_drawn_candidate_and_labels_move_the_chances(
    ros: Ros, processes: Processes, tmp_path: Path
) -> None:
    PlainRobot(ros)
    statuses = ros.listen(RecorderStatus, "/pav/recorder_status")
    with FakePolicyServer(lambda request: {"actions": ramp(request, 0.001)}) as server:
        processes.node("recorder", rollouts=tmp_path, min_free_gb=0.1)
        settings = {"policy": server.url, "selector": "learn", "baseline": "fixed:50", "max_steps": 1}
        executor = processes.node("executor", needs_recorder=True, **STATED, **settings)
        executor.wait_for_output("Ready for goals")
        wait_for(lambda: statuses, "the recorder")
        for seed in range(8):
            # A goal may name the selector too.
            result = Run(ros, seed=seed, selector="learn" * (seed % 2)).result
            assert result.outcome == "unlabelled", result.reason
            saved = result.episode_id, RecorderStatus.SAVED
            wait_for(lambda saved=saved: (statuses[-1].episode_id, statuses[-1].state) == saved, "the bag")
            is_short = read_episode(Path(statuses[-1].path)).decisions[0].choice.horizon < 50
            assert ros.call(SetLabel, "/pav/label", label="success" if is_short else "failure").success
        executor.wait_for_output("place_cube: Verdict: ")
        assert executor.stop() == 0

    records = sorted(map(read_episode, find_bags([tmp_path])), key=lambda record: record.info.seed)
    for record in records:
        drawn = record.info.assignment
        assert (record.info.selector, record.info.baseline) == ("learn", 50)
        assert drawn.candidate == f"fixed:{record.decisions[0].choice.horizon}"
        assert sum(drawn.chances.values()) == pytest.approx(1)
    first, last = (records[index].info.assignment.chances["fixed:50"] for index in (0, -1))
    assert last < first
    assert len({record.info.assignment.candidate for record in records}) > 1
