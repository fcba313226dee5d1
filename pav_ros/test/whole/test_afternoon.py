"""The afternoon on a real robot, in small: the manual's own commands, for a task that PAV does not know.

The simulator plays the FR3's driver. `bringup` stands for `ros2 launch`, which asks it for the same graph.
"""

import json
import re
import shlex
from pathlib import Path

import cv2
from terminal import terminal

from pav_core.cli.main import main as pav
from pav_core.records.settings import read_mapping
from pav_core.rollouts.bag import read_episode
from pav_core.rollouts.folder import find_bags
from pav_core.verifier.card import read_card

ROOT = Path(__file__).parents[3]
KEYS = {"learning": "sfs", "comparison": "sf"}
OWN_NAMES = {
    "ros2 launch pav_ros franka.launch.py": "pav_ros.bringup",
    "ros2 run pav_ros ": "pav_ros.",
}
# Added to the manual's commands.
SMALL = {
    "pav_ros.bringup": ["max_steps:=10"],
    "pav_ros.doctor": ["listen:=0.5", "patience:=120"],
}


def commands():
    text = (ROOT / "docs" / "real-robot.md").read_text()
    sections = text[text.index("## Learn the horizon") : text.index("## Recover")]
    lines = "".join(re.findall(r"```sh\n(.*?)```", sections, re.DOTALL))
    for theirs, ours in OWN_NAMES.items():
        lines = lines.replace(theirs, ours)
    for line in lines.splitlines():
        words = shlex.split(line.removeprefix("pav "))
        yield words + SMALL.get(words[0], [])


def write_rig():
    rig = read_mapping(ROOT / "pav_ros" / "config" / "fr3.yaml") | {"policy": "builtin", "speed_scale": 1}
    rig["table_height"] = 0.0
    Path("rig.yaml").write_text(json.dumps(rig | {"recorder": {"min_free_gb": 0.1}}))


def run_trials(words):
    comparing = any(word.startswith("selectors:=") for word in words)
    keys = KEYS["comparison" if comparing else "learning"]
    with terminal(*words, f"episodes:={len(keys) // (1 + comparing)}") as operator:
        for key in keys:
            operator.start_trial()
            operator.answer("How did", key)
        operator.answer("[space] finish", " ")
        assert operator.finish() == 0
    return operator.screen


def run_doctor(words):
    with terminal(*words) as operator:
        assert operator.finish() == 0, operator.screen
    return operator.screen


def test_the_afternoon(processes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_rig()
    processes.node("franka_sim", robot="fr3", judge=False)
    nodes, findings = None, []
    for words in commands():
        if words[0] == "pav_ros.bringup":
            nodes = processes.module(*words)
        elif words[0] == "pav_ros.doctor":
            findings.append(run_doctor(words))
        elif words[0] == "pav_ros.trials":
            ending = run_trials(words)
        else:
            assert nodes.stop() == 0
            assert pav(words) == 0

    assert all("Ready: 0 failed" in screen for screen in findings)
    assert re.search(r"ok +verifier +fits the policy", findings[1])
    pictures = [cv2.imread(f"runs/doctor/{camera}.png") for camera in ("front", "wrist", "side")]
    assert len({picture.tobytes() for picture in pictures}) == 3

    afternoon = Path("runs")
    recorded = [read_episode(bag) for bag in find_bags([afternoon / "learning"])]
    assert sorted((one.info.seed, one.outcome[0]) for one in recorded) == list(enumerate(KEYS["learning"]))
    assert all(one.info.assignment.candidate.startswith("fixed:") for one in recorded)
    assert "nothing has beaten it in 3 episodes" in (afternoon / "learning" / "learning.html").read_text()
    conditions = {
        (one.info.task, one.info.instruction, one.info.robot, one.info.baseline) for one in recorded
    }
    assert conditions == {("fold_towel", "fold the towel", "fr3", 10)}
    trials = map(read_episode, find_bags([afternoon / "trials"]))
    compared = {one.info.selector.removesuffix(":force=true"): one for one in trials}
    assert compared["pav"].info.initial_state_id == compared["fixed:10"].info.initial_state_id
    assert compared["pav"].decisions[0].choice.horizon == 10

    comparison = json.loads((afternoon / "trials" / "comparison.json").read_text())
    card, results = read_card(afternoon / "verifier"), comparison["results"]
    assert re.search(r"warn +verifier +Verdict: (more rollouts|keep fixed:10)", findings[1])
    assert (card.verdict, card.verdict_reason) == (comparison["verdict"], comparison["verdict_reason"])
    assert card.verdict_reason not in findings[1]
    assert ending.strip().splitlines()[-1].startswith(f"Verdict: {card.verdict}")
    expected = {selector: int(one.outcome == "success") for selector, one in compared.items()}
    assert {one["selector"]: one["successes"] for one in results} == expected
    assert "pav against fixed:10" in (afternoon / "trials" / "comparison.html").read_text()
