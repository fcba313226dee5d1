"""Episodes from bags that hold only cameras, joints and commands.

Such a bag does not say what the policy proposed. Each chunk here is what was commanded next, in hindsight.
"""

import logging
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime, timezone
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from pav_core.arm.bag_import.commands import Action, NoCommands, episode_actions
from pav_core.arm.bag_import.playback import Playback
from pav_core.arm.bag_import.sources import Source, sources_in
from pav_core.arm.bag_import.topic_map import AGE_KEYS, TopicMap
from pav_core.arm.robot.recorded import describe
from pav_core.records.arrays import Image
from pav_core.records.episode import (
    HINDSIGHT,
    Boundary,
    EpisodeInfo,
    EpisodeRecord,
    ExecutedStep,
    add_hindsight,
)
from pav_core.records.errors import PavError
from pav_core.records.tasks import known_tasks
from pav_core.rollouts.bag import read_bag, write_episode
from pav_core.rollouts.layout import episode_path

_START_UP = 10**9
"""ns at the start of a bag in which `ros2 bag record` may not yet have found every topic."""
_MAX_USUAL_DISTANCE = 0.5
"""rad between commands and measured joints; further, and the commands are no positions."""
_MAX_DRIFT = 0.05
"""rad that a joint may stray from its last command while no command comes."""
_Keep = Callable[[Mapping[str, Image]], Mapping[str, Image] | None]
"""From a boundary's pictures to what the record holds of them."""
_log = logging.getLogger(__name__)


def imported_episodes(bag: Path, topics: TopicMap) -> Iterator[EpisodeRecord]:
    """The bag's episodes, unlabelled and with pictures. The sensors' rules are those of a live run."""
    for source in sources_in(bag, topics.joint_states):
        yield from _episodes(source, topics, lambda pictures: pictures)


def import_bag(source: Source, topics: TopicMap, out: Path) -> Iterator[Path | None]:
    """Write each episode into the folder `out`; None for one that is there. Pictures wait on the disk."""
    with TemporaryFile(dir=out) as spool:

        def keep(pictures: Mapping[str, Image]) -> None:
            for camera in topics.camera_topics:
                np.save(spool, pictures[camera])

        for record in _episodes(source, topics, keep):
            spool.seek(0)
            if _is_in(out, record):
                yield None
            else:
                yield write_episode(
                    out, record, lambda _: {camera: np.load(spool) for camera in topics.camera_topics}
                )
            spool.seek(0)


def _episodes(source: Source, topics: TopicMap, keep: _Keep) -> Iterator[EpisodeRecord]:
    bag, playback = source.path, Playback(source.files, topics)
    try:
        episodes = episode_actions(playback.commands(), topics, playback.robot)
    except NoCommands as error:
        advice = playback.advice_on_silence([topics.joint_commands, topics.gripper_commands])
        raise PavError(error.cause, advice or error.remedy) from None
    first, start = episodes[0], episodes[0][0].time
    while len(first) > 1 and first[0].time < start + _START_UP and not playback.ready_at(first[0].time):
        first.pop(0)
    for before, after in pairwise(episodes):
        if (hole := _longest_silence(playback, before[-1].time, after[0].time)) > topics.max_joint_age:
            _log.warning(
                "%s: nothing was recorded for %.1f s, %.1f s after the first command. It is split there; "
                "discard both episodes if they are one run.",
                *(bag, hole, (before[-1].time - start) / 1e9),
            )
    for actions in episodes:
        record = _executed(_describe(bag, topics, actions, playback), actions, playback, topics, keep)
        _check_motion(record, actions, playback, topics)
        add_hindsight(record, topics.chunk_length)
        yield record


def _describe(bag: Path, topics: TopicMap, actions: list[Action], playback: Playback) -> EpisodeInfo:
    start = datetime.fromtimestamp(actions[0].time / 1e9, timezone.utc)
    episode_id = f"{bag.resolve().name[:60]}-{start:%Y%m%d-%H%M%S}-{playback.checksum:08x}"
    return EpisodeInfo(
        episode_id=episode_id,
        task=topics.task,
        instruction=topics.instruction or known_tasks()[topics.task].instruction,
        selector=HINDSIGHT,
        max_steps=len(actions),
        seed=0,
        initial_state_id=episode_id,
        policy_fingerprint="",
        robot=playback.robot.name,
        robot_description=describe(playback.robot),
        control_rate=topics.control_rate,
    )


def _is_in(out: Path, record: EpisodeRecord) -> bool:
    """Under its id, or under that of an earlier release, which had no checksum."""
    if episode_path(out, record.info.episode_id).exists():
        return True
    earlier = read_bag(episode_path(out, record.info.episode_id.rpartition("-")[0])).episodes
    steps = [step.measured for step in record.steps]
    return any(np.array_equal([step.measured for step in each.record.steps], steps) for each in earlier)


def _executed(
    info: EpisodeInfo, actions: list[Action], playback: Playback, topics: TopicMap, keep: _Keep
) -> EpisodeRecord:
    record = EpisodeRecord(info, reason="imported")
    end = actions[-1].time + round(1e9 / info.control_rate)
    for step, time in enumerate([*(action.time for action in actions), end]):
        sensors = playback.at(time)
        try:
            if step % topics.chunk_length % info.stride == 0 or time == end:
                seen = sensors.observe(time, info.instruction, list(topics.camera_topics))
                record.boundaries[step] = Boundary(step, seen.state, keep(seen.images))
            state = sensors.state(time)
        except PavError as error:
            raise PavError(f"At step {step}: {error.cause}", _remedy(error, playback, topics)) from None
        if time != end:
            _, joints, gripper = actions[step]
            gripper = state[-1] if gripper is None else gripper
            record.steps.append(
                ExecutedStep(step, np.append(playback.robot.nearest(joints, state[:-1]), gripper), state)
            )
    return record


def _remedy(error: PavError, playback: Playback, topics: TopicMap) -> str:
    """For a fault of the sensors, whose own remedy is for a running robot."""
    if advice := playback.advice_on_silence(
        [topics.joint_states, topics.finger_states, *topics.camera_topics.values()]
    ):
        return advice
    for limit in AGE_KEYS:
        if limit in error.cause:
            return f"The recording has a hole there: leave the bag out, or raise {limit} in the topic map"
    if "camera" in error.cause:
        return "Leave the bag out, or map another topic or none to that camera"
    return "Check robot, joint_states and finger_states in the topic map"


def _check_motion(record: EpisodeRecord, actions: list[Action], playback: Playback, topics: TopicMap) -> None:
    """Refuse an episode in which the arm did something other than the recorded commands."""
    targets = np.array([step.target[:-1] for step in record.steps])
    measured = np.array([step.measured[:-1] for step in record.steps])
    if not (distance := np.median(np.abs(targets - measured).max(axis=1))) < _MAX_USUAL_DISTANCE:
        raise PavError(
            f"The commands on {topics.joint_commands} lie {distance:.2f} rad from the measured joints",
            "Import absolute joint positions in rad, not velocities or degrees",
        )
    pauses = np.diff([action.time for action in actions]) / 1e9
    low, high = np.minimum(measured, targets)[:-1], np.maximum(measured, targets)[:-1]
    following = playback.robot.nearest(measured[1:], measured[:-1])
    leaps = np.abs(following - np.clip(following, low, high)).max(axis=1)
    for step in np.flatnonzero((pauses > 2.5 / topics.control_rate) & (leaps > _MAX_DRIFT)):
        is_hole = _longest_silence(playback, actions[step].time, actions[step + 1].time) > pauses[step] / 2
        what = "The recording has a hole of" if is_hole else "No command was recorded for"
        split = f", or split it there with `episode_gap: {int(pauses[step] * 9) / 10:g}` in the topic map"
        raise PavError(
            f"{what} {pauses[step]:.1f} s after step {step}, in which a joint moves by {leaps[step]:.2f} rad",
            "Leave the bag out" + split * bool(pauses[step] * 0.9 >= 1),
        )


def _longest_silence(playback: Playback, start: int, end: int) -> float:
    """s without a joint state, between two times."""
    times = playback.joint_times
    return float(
        np.diff([start, *times[bisect_left(times, start) : bisect_left(times, end)], end]).max() / 1e9
    )
