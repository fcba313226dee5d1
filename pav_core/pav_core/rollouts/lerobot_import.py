"""Episodes from a LeRobot data set.

It does not say what the policy proposed, or where it looked again. Each chunk is what was done next.
"""

import hashlib
import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pav_core.records.arrays import Floats, Image
from pav_core.records.episode import (
    HINDSIGHT,
    STRIDE,
    Boundary,
    EpisodeInfo,
    EpisodeRecord,
    ExecutedStep,
    Outcome,
    add_hindsight,
)
from pav_core.records.errors import PavError
from pav_core.records.images import resize_with_pad
from pav_core.records.limits import check_size
from pav_core.records.observation import IMAGE_SIZE
from pav_core.rollouts.bag import read_bag, write_episode
from pav_core.rollouts.label_sheet import read_labels
from pav_core.rollouts.labels import needs_label, write_label
from pav_core.rollouts.layout import episode_path
from pav_core.rollouts.lerobot_dataset import Dataset, Entry

SUCCESS_COLUMNS = ("next.success", "success", "is_success", "next.is_success")
_STATE_COLUMNS = (
    ("observation.state", "state", "agent_pos", "observation.agent_pos"),
    ("observation.environment_state", "environment_state"),
)
"""The robot's state and then the scene's, each under the first of its usual names that a data set has."""
_ACTION_COLUMNS = (("action", "actions"),)
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reading:
    """How a data set is to be read."""

    task: str = ""
    """Empty for the name of its folder."""
    cameras: Mapping[str, str] | None = None
    """The feature of each camera; None for all, under the last words of their names."""
    success_column: str = ""
    chunk_length: int = 50
    stride: int = STRIDE
    state_columns: Sequence[str] = ()
    action_columns: Sequence[str] = ()
    """Each is joined in this order; empty for the usual names."""
    joint_positions: bool = False
    """Whether states and actions are an arm's joints in rad, then its gripper from 0 (open) to 1."""


class Importer:
    def __init__(self, dataset: Dataset, reading: Reading, sheet: Path | None = None) -> None:
        """Refuses now whatever would stop every episode."""
        self._dataset, self._reading = dataset, reading
        features = dataset.info.features
        check_size("stride", reading.stride)
        check_size("chunk length", reading.chunk_length)
        if reading.chunk_length < reading.stride:
            raise PavError(
                f"A chunk of {reading.chunk_length} holds no block of {reading.stride}", "Lower --stride"
            )
        self.state_columns = self._find_columns("state", reading.state_columns, _STATE_COLUMNS)
        self.action_columns = self._find_columns("action", reading.action_columns, _ACTION_COLUMNS)
        if reading.success_column and reading.success_column not in features:
            raise self._lacks(reading.success_column, "Correct --success-column")
        self.success_column = reading.success_column or next(filter(features.get, SUCCESS_COLUMNS), "")
        self.cameras = self._find_cameras()
        self._labels = _labels_by_number(sheet, dataset) if sheet else {}

    def write(self, entry: Entry, folder: Path) -> tuple[Path, Outcome, bool]:
        """The episode's bag and outcome, and whether the bag is new. An old one takes the sheet's label."""
        record, times = self._record(entry)
        path = episode_path(folder, record.info.episode_id)
        if is_new := not path.exists():
            frames = {step: float(times[step]) for step in record.boundaries}
            streams = {name: self._dataset.pictures(entry, key, frames) for name, key in self.cameras.items()}
            write_episode(
                folder, record, lambda _: {name: _small(next(one)) for name, one in streams.items()}
            )
        bag = read_bag(path)
        episode = bag.episode()
        outcome = self._labels.get(entry.number, episode.record.outcome)
        if needs_label(bag, episode, outcome):
            write_label(bag, episode, outcome)
        return path, outcome, is_new

    def _record(self, entry: Entry) -> tuple[EpisodeRecord, Floats]:
        """The last frame is the end: no frame shows what its action led to."""
        if entry.length < 2:
            raise PavError(f"It has {entry.length} frames", "Delete it from the data set")
        reading, length = self._reading, entry.length - 1
        columns = self._dataset.columns(
            entry, [*filter(None, [*self.action_columns, *self.state_columns, self.success_column])]
        )
        times = _check_columns(columns, self._dataset.info.fps)
        states = np.hstack([columns[name] for name in self.state_columns])
        actions = np.hstack([columns[name] for name in self.action_columns])[:length]
        if reading.joint_positions:
            _check_joint_positions(states[:length], actions)
        record = EpisodeRecord(self._describe(entry, states, actions), reason="imported")
        record.outcome = self._labels.get(entry.number) or self._outcome(columns)
        for step in range(length):
            record.steps.append(ExecutedStep(step, actions[step], states[step]))
            if step % reading.chunk_length % reading.stride == 0:
                record.boundaries[step] = Boundary(step, states[step])
        record.boundaries[length] = Boundary(length, states[length])
        add_hindsight(record, reading.chunk_length)
        return record, times

    def _describe(self, entry: Entry, states: Floats, actions: Floats) -> EpisodeInfo:
        name = self._dataset.root.resolve().name[:60]
        # Data sets in folders of one name must not pass for each other.
        content = hashlib.sha256(states.tobytes() + actions.tobytes()).hexdigest()[:8]
        episode_id = f"{name}-{entry.number:06d}-{content}"
        return EpisodeInfo(
            episode_id=episode_id,
            task=self._reading.task or name,
            instruction=entry.instruction,
            selector=HINDSIGHT,
            max_steps=len(actions),
            seed=0,
            initial_state_id=episode_id,
            policy_fingerprint="",
            action_space=EpisodeInfo.action_space if self._reading.joint_positions else "native",
            robot=self._dataset.info.robot_type or "",
            control_rate=self._dataset.info.fps,
            stride=self._reading.stride,
        )

    def _outcome(self, columns: Mapping[str, Floats]) -> Outcome:
        if not self.success_column:
            return "unlabelled"
        flags = columns[self.success_column]
        if (others := flags[(flags != 0) & (flags != 1)]).size:
            raise PavError(
                f"Its {self.success_column} holds {others[0]:g}, which is neither 0 nor 1",
                "Name a column of true and false with --success-column, or give --labels",
            )
        return "success" if flags.any() else "failure"

    def _find_columns(self, what: str, named: Sequence[str], usual: Sequence[Sequence[str]]) -> list[str]:
        features = self._dataset.info.features
        remedy = f"Name the features that hold its {what}, each with --{what}-column"
        found = list(named) or [*filter(None, (next(filter(features.get, names), "") for names in usual))]
        for name in found or usual[0][:1]:
            if name not in features:
                raise self._lacks(name, remedy)
            if features[name].dtype in ("image", "video", "string"):
                raise PavError(f"The feature {name!r} is no vector, but {features[name].dtype}", remedy)
        return found

    def _find_cameras(self) -> dict[str, str]:
        keys = [key for key, feature in self._dataset.info.features.items() if feature.is_colour_picture]
        if self._reading.cameras is None:
            short = {key.removeprefix("observation.").removeprefix("images."): key for key in keys}
            return short if len(short) == len(keys) else {key: key for key in keys}
        if unknown := [key for key in self._reading.cameras.values() if key not in keys]:
            raise PavError(
                f"{self._dataset.root} has no colour pictures named {unknown[0]!r}, only {keys!s:.300}",
                "Write --camera NAME=FEATURE with one of those",
            )
        return dict(self._reading.cameras)

    def _lacks(self, name: str, remedy: str) -> PavError:
        features = list(self._dataset.info.features)
        return PavError(f"{self._dataset.root} has no feature {name!r}, only {features!s:.400}", remedy)


def _labels_by_number(sheet: Path, dataset: Dataset) -> dict[int, Outcome]:
    numbers = {entry.number for entry in dataset.entries}
    labels: dict[int, Outcome] = {}
    for row in read_labels(sheet):
        written = re.fullmatch(r"(?:episode[ _-]?)?(\d{1,9})(?:\.0)?", row.keys[0].lower())
        if not written and row.may_be_comment:
            _log.warning(
                "%s, line %d starts with # and names no episode: taken as a comment.", sheet, row.line
            )
            continue
        if not written or (number := int(written[1])) not in numbers:
            raise PavError(
                f"{sheet}, line {row.line}: {row.keys[0]!r:.60} is no episode of {dataset.root}",
                f"Write its episode_index, from {min(numbers)} to {max(numbers)}",
            )
        if labels.setdefault(number, row.outcome) != row.outcome:
            raise PavError(f"{sheet}, line {row.line}: episode {number} has two labels", "Remove one")
    return labels


def _check_columns(columns: Mapping[str, Floats], fps: float) -> Floats:
    """Gives each frame's time in s."""
    for name, values in columns.items():
        if not (finite := np.isfinite(values).all(axis=1)).all():
            raise PavError(
                f"Its {name} is not finite at frame {finite.argmin()}", "Delete it from the data set"
            )
    times = columns["timestamp"][:, 0]
    if (uneven := np.abs(np.diff(times) * fps - 1) > 0.5).any():
        frame = uneven.argmax()
        gap = times[frame + 1] - times[frame]
        raise PavError(
            f"Its frames {frame} and {frame + 1} lie {gap:.2f} s apart, at {fps:g} Hz",
            "Split the episode there, or delete it from the data set",
        )
    return times


def _check_joint_positions(states: Floats, actions: Floats) -> None:
    if states.shape != actions.shape:
        fault = f"its state is {states.shape[1]} wide and its action {actions.shape[1]}"
    elif (distance := np.median(np.abs(actions - states)[:, :-1].max(axis=1, initial=0))) > 0.5:
        fault = f"its actions lie {distance:.2f} from its states"
    elif np.abs(states).max() > 2 * np.pi:
        fault = f"its state reaches {np.abs(states).max():.0f}"
    elif np.abs(actions[:, -1] - 0.5).max() > 0.75:
        fault = f"its gripper runs from {actions[:, -1].min():g} to {actions[:, -1].max():g}"
    else:
        return
    raise PavError(
        f"It holds no joints in rad and a gripper from 0 to 1: {fault}", "Leave out --joint-positions"
    )


def _small(picture: Image) -> Image:
    return resize_with_pad(picture) if max(picture.shape) > IMAGE_SIZE else picture
