"""From recorded command messages, at whatever rate, to one action a control step. Times are in ns."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from pav_core.arm.bag_import.topic_map import TopicMap
from pav_core.arm.robot.description import Robot
from pav_core.records.arrays import Floats
from pav_core.records.errors import PavError
from pav_core.rollouts.layout import MAX_EPISODE_STEPS

_MAX_STAMP_OFFSET = 10 * 10**9
"""A trajectory stamped further than this from its arrival is on another clock."""
_CHECK_MAP = "Correct the topic map"


class NoCommands(PavError):
    """A topic of commands gave none."""


class Action(NamedTuple):
    time: int
    joints: Floats
    """(J,) rad."""
    gripper: float | None
    """From 0 (open) to 1 (closed); None before the first gripper command."""


class _Command(NamedTuple):
    arrival: int
    delays: Floats
    """(N,) ns from the arrival to each point."""
    points: Floats
    """(N, J) rad."""


def episode_actions(
    received: Iterable[tuple[str, int, Any]], topics: TopicMap, robot: Robot
) -> list[list[Action]]:
    """Each episode's actions, from the topic, time and content of the command messages."""
    arm, gripper = [], []
    gripper_topic = topics.gripper_commands if robot.has_hand else ""
    for topic, time, message in received:
        if topic == topics.joint_commands and (command := _arm_command(message, time, topics, robot)):
            arm.append(command)
        if topic == gripper_topic and (value := _gripper_command(message, topics, robot)) is not None:
            gripper.append((time, value))
    for topic, found in ((topics.joint_commands, arm), (gripper_topic, gripper)):
        if topic and not found:
            raise NoCommands(f"It has no command on {topic}", _CHECK_MAP)
    gripper.sort(key=lambda command: command[0])
    period = round(1e9 / topics.control_rate)
    episodes: list[list[Action]] = []
    for time, joints in _ticks(sorted(arm, key=lambda command: command.arrival), period):
        if not episodes or (topics.episode_gap and time - episodes[-1][-1].time > topics.episode_gap * 1e9):
            episodes.append([])
        given = bisect_right(gripper, time + period // 2, key=lambda command: command[0])
        episodes[-1].append(Action(time, joints, gripper[given - 1][1] if given else None))
        if len(episodes[-1]) > MAX_EPISODE_STEPS:
            raise PavError(
                f"It runs for more than {MAX_EPISODE_STEPS} steps", "Set episode_gap in the topic map"
            )
    intervals = [after.time - before.time for actions in episodes for before, after in pairwise(actions)]
    if intervals and (usual := np.median(intervals)) > 1.2 * period:
        raise PavError(
            f"Its commands come at {1e9 / usual:.1f} Hz, not {topics.control_rate:g}",
            "Set control_rate in the topic map",
        )
    return episodes


def _ticks(commands: list[_Command], period: int) -> Iterator[tuple[int, Floats]]:
    """Ticks follow the messages, not a fixed grid: jitter then repeats no command, and a pause is no step."""
    due = 0
    for command, following in zip(commands, [*commands[1:], None], strict=True):
        end = command.arrival + command.delays[-1]
        if following:
            end = min(end, following.arrival)
        times = []
        if command.arrival >= due - period // 2:
            times.append(command.arrival)
            # After a pause, the count starts again from this message.
            due = (due if command.arrival < due + period // 2 else command.arrival) + period
        while due + period // 2 < end and len(times) <= MAX_EPISODE_STEPS:
            times.append(due)
            due += period
        for time in times:
            delay = time + period - command.arrival
            yield time, np.array([np.interp(delay, command.delays, joint) for joint in command.points.T])


def _arm_command(message: Any, time: int, topics: TopicMap, robot: Robot) -> _Command | None:
    names, rows = _named_rows(message)
    if names is None:
        if len(rows[0]) not in (robot.joints, len(robot.columns)):
            raise PavError(
                f"{topics.joint_commands} has {len(rows[0])} values, "
                f"and {robot.name} has {', '.join(robot.columns)}",
                _CHECK_MAP,
            )
        columns = list(range(robot.joints))
    elif not rows or names == [robot.hand.joint]:
        return None
    elif missing := [name for name in robot.joint_names if name not in names]:
        raise PavError(
            f"{topics.joint_commands} does not command {missing[0]}, but {', '.join(names):.200}",
            "Set robot in the topic map, or map the topic that commands all of the arm's joints",
        )
    else:
        columns = [names.index(name) for name in robot.joint_names]
    delays = np.zeros(1)
    if hasattr(message, "points"):
        delays = np.array([_nanoseconds(point.time_from_start) for point in message.points], dtype=float)
        if abs(offset := _nanoseconds(message.header.stamp) - time) < _MAX_STAMP_OFFSET:
            delays += offset
    points = np.array(rows, dtype=float)[:, columns]
    return _Command(time, delays, robot.unwound(points, points[0]))


def _gripper_command(message: Any, topics: TopicMap, robot: Robot) -> float | None:
    names, rows = _named_rows(message)
    finger = robot.hand.joint
    if not rows or not len(rows[-1]) or (names is not None and finger not in names):
        return None
    if names is None and topics.gripper_commands == topics.joint_commands and len(rows[-1]) == robot.joints:
        raise PavError(
            f"{topics.gripper_commands} has {robot.joints} values, and none for the gripper", _CHECK_MAP
        )
    value = float(rows[-1][-1 if names is None else names.index(finger)])
    opened, closed = topics.gripper_ends(robot.hand, names_joint=names is not None)
    share = (value - opened) / (closed - opened)
    if not -0.25 <= share <= 1.25:
        raise PavError(
            f"{topics.gripper_commands} has the value {value:g}, far outside {opened:g} to {closed:g}",
            "Set gripper_open and gripper_closed in the topic map",
        )
    return min(max(share, 0.0), 1.0)


def _named_rows(message: Any) -> tuple[list[str] | None, list[Any]]:
    """The joints' names, where the message has any, and its rows of positions."""
    if hasattr(message, "points"):
        names, rows = message.joint_names, [point.positions for point in message.points]
    elif hasattr(message, "name"):
        names, rows = message.name, [message.position]
    else:
        return None, [np.atleast_1d(message.data)]
    for row in rows:
        if len(row) != len(names):
            raise PavError(
                f"A command has {len(names)} names and {len(row)} positions",
                "Map a topic that commands a position for each joint that it names",
            )
    return names, rows


def _nanoseconds(time: Any) -> int:
    return int(time.sec * 10**9 + time.nanosec)
