"""Giving a recorded episode its outcome."""

from pathlib import Path

from pav_core.records.episode import DISCARDED, DRY_RUN, LABELLED, Outcome
from pav_core.records.errors import PavError
from pav_core.rollouts import messages
from pav_core.rollouts.assembler import StoredEpisode
from pav_core.rollouts.bag import Bag, read_bag

OUTCOME_OF_LABEL: dict[str, Outcome] = {
    "success": "success",
    "failure": "failure",
    "discard": "aborted",
    "unlabelled": "unlabelled",
}


def parse_label(label: str) -> Outcome:
    outcome = OUTCOME_OF_LABEL.get(label.strip().lower())
    if outcome is None:
        raise PavError(f"Unknown label {label!r:.60}", f"Use one of {', '.join(OUTCOME_OF_LABEL)}")
    return outcome


def set_label(path: Path, label: str, episode_id: str | None = None) -> Outcome:
    """Label a bag's episode in one atomic step, and return its outcome. A discarded one is `aborted`."""
    outcome = parse_label(label)
    bag = read_bag(Path(path))
    episode = bag.episode(episode_id)
    if needs_label(bag, episode, outcome):
        write_label(bag, episode, outcome)
    return episode.record.outcome if episode.record.damage else outcome


def needs_label(bag: Bag, episode: StoredEpisode, outcome: Outcome) -> bool:
    """Whether `outcome` changes the episode. Refuses one that it cannot have."""
    if episode.record.damage and outcome in LABELLED:
        raise PavError(
            f"Episode {episode.record.info.episode_id!r} of {bag.path} is not whole: {episode.record.damage}",
            "Discard it and record another",
        )
    if episode.record.is_dry_run and outcome in LABELLED:
        raise PavError(
            f"Episode {episode.record.info.episode_id!r} of {bag.path} is a dry run, in which nothing moved",
            "Leave it as it is, or discard it",
        )
    record = episode.record
    discards_a_failure = outcome == "aborted" and record.reason.removeprefix(DRY_RUN) != DISCARDED
    changes = not record.damage and (outcome != record.outcome or discards_a_failure)
    if changes:
        bag.check_writable()
    return changes


def write_label(bag: Bag, episode: StoredEpisode, outcome: Outcome) -> None:
    reason = DISCARDED if outcome == "aborted" else f"set by label; was {episode.record.outcome}"
    if episode.record.is_dry_run:
        reason = DRY_RUN + reason
    bag.add(messages.LABELS_TOPIC, messages.pack_label(episode.record.info.episode_id, outcome, reason))
