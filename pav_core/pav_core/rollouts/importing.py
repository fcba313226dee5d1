"""Episodes from bags that hold only cameras, joints and commands.

Such a bag does not say what the policy proposed. Each chunk here is what was commanded next, in hindsight.
"""

from collections.abc import Collection, Iterator
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import numpy as np

from pav_core.records.episode import HINDSIGHT, Boundary, Decision, EpisodeInfo, EpisodeRecord, ExecutedStep
from pav_core.records.errors import PavError
from pav_core.records.proposal import Choice
from pav_core.records.tasks import known_tasks
from pav_core.robot.franka import ARM_JOINTS, ROBOTS
from pav_core.robot.sensors import Sensors
from pav_core.rollouts.commands import Action, episode_actions
from pav_core.rollouts.messages import BadMessage, deserialize
from pav_core.rollouts.storage import Damage, list_files, read_file
from pav_core.rollouts.topic_map import TopicMap

_IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
_STATE_TYPES = ("sensor_msgs/msg/JointState",)
_COMMAND_TYPES = (
    "trajectory_msgs/msg/JointTrajectory",
    *_STATE_TYPES,
    *(
        f"std_msgs/msg/{name}"
        for name in ("Float64MultiArray", "Float32MultiArray", "Float64", "Float32", "Bool")
    ),
)
_START_UP = 10**9
"""ns at the start of a bag in which `ros2 bag record` may not yet have found every topic."""
_MAX_USUAL_DISTANCE = 0.5
"""rad between commands and measured joints; further, and the commands are no positions."""


def imported_episodes(bag: Path, topics: TopicMap) -> Iterator[EpisodeRecord]:
    """The bag's episodes, unlabelled and with pictures. The sensors' rules are those of a live run."""
    commands = _messages(bag, dict.fromkeys([topics.joint_commands, topics.gripper_commands], _COMMAND_TYPES))
    episodes = episode_actions(commands, topics)
    playback = _Playback(bag, topics)
    first, start = episodes[0], episodes[0][0].time
    while len(first) > 1 and first[0].time < start + _START_UP and not playback.ready_at(first[0].time):
        first.pop(0)
    for actions in episodes:
        yield _episode(_describe(bag, topics, actions), actions, playback, topics)


class _Playback:
    """The sensors as they stood at ever later times."""

    def __init__(self, bag: Path, topics: TopicMap) -> None:
        self._cameras = topics.cameras
        self._sensors = Sensors(ROBOTS[topics.robot], topics)
        types = dict.fromkeys([topics.joint_states, topics.finger_states], _STATE_TYPES)
        self._messages = _messages(bag, {**types, **dict.fromkeys(self._cameras.values(), _IMAGE_TYPES)})
        self._next = next(self._messages, None)

    def ready_at(self, time: int) -> bool:
        return not any(self.at(time).faults(time, list(self._cameras)))

    def at(self, time: int) -> Sensors:
        while self._next and self._next[1] <= time:
            topic, arrival, message = self._next
            if hasattr(message, "position"):
                self._sensors.measure(message.name, message.position, arrival, arrival)
            for camera, camera_topic in self._cameras.items():
                if topic == camera_topic:
                    self._sensors.see(camera, message, arrival, arrival)
            self._next = next(self._messages, None)
        return self._sensors


def _describe(bag: Path, topics: TopicMap, actions: list[Action]) -> EpisodeInfo:
    start = datetime.fromtimestamp(actions[0].time / 1e9, timezone.utc)
    episode_id = f"{bag.resolve().name[:60]}-{start:%Y%m%d-%H%M%S}"
    return EpisodeInfo(
        episode_id=episode_id,
        task=topics.task,
        instruction=topics.instruction or known_tasks()[topics.task].instruction,
        selector=HINDSIGHT,
        max_steps=len(actions),
        seed=0,
        initial_state_id=episode_id,
        policy_fingerprint="",
        robot=topics.robot,
        control_rate=topics.control_rate,
    )


def _episode(
    info: EpisodeInfo, actions: list[Action], playback: _Playback, topics: TopicMap
) -> EpisodeRecord:
    record = EpisodeRecord(info, reason="imported")
    end = actions[-1].time + round(1e9 / info.control_rate)
    for step, time in enumerate([*(action.time for action in actions), end]):
        sensors = playback.at(time)
        try:
            if step % topics.chunk_length % info.stride == 0 or time == end:
                seen = sensors.observe(time, info.instruction, list(topics.cameras))
                record.boundaries[step] = Boundary(step, seen.state, seen.images)
            state = sensors.state(time)
        except PavError as error:
            raise PavError(f"At step {step}: {error.cause}", "Check the topic map") from None
        if time != end:
            _, joints, gripper = actions[step]
            gripper = state[ARM_JOINTS] if gripper is None else gripper
            record.steps.append(ExecutedStep(step, np.append(joints, gripper), state))
    targets = np.array([step.target for step in record.steps])
    distances = np.abs(targets - [step.measured for step in record.steps])[:, :ARM_JOINTS].max(axis=1)
    if not (distance := np.median(distances)) < _MAX_USUAL_DISTANCE:
        raise PavError(
            f"The commands on {topics.joint_commands} lie {distance:.2f} rad from the measured joints",
            "Import absolute joint positions in rad, not velocities or degrees",
        )
    for step in range(0, len(targets), topics.chunk_length):
        executed = targets[step : step + topics.chunk_length]
        chunk = np.pad(executed, [(0, topics.chunk_length - len(executed)), (0, 0)], mode="edge")
        record.decisions.append(Decision(step, record.steps[step].measured, chunk, Choice(len(executed))))
    return record


def _messages(bag: Path, types: dict[str, Collection[str]]) -> Iterator[tuple[str, int, Any]]:
    """Topic, time of arrival and content. `types` holds the types that each topic may have."""
    try:
        for file in list_files(bag).files:
            for raw in read_file(file, types):
                if raw.type_name not in types[raw.topic]:
                    raise PavError(
                        f"{raw.topic} has the type {raw.type_name!r:.80}",
                        f"Map a topic of {', '.join(types[raw.topic])}",
                    )
                yield raw.topic, raw.time, deserialize(raw.data, raw.type_name)
    except (Damage, BadMessage) as error:
        # Nothing in such a bag marks an episode's end, so a cut one could pass for whole.
        raise PavError(str(error), "Repair the bag with `ros2 bag reindex` or `mcap recover`") from None
