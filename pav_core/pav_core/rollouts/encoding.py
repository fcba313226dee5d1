"""Adding the policy's context to recorded boundaries, off the control path."""

from dataclasses import dataclass

import numpy as np

from pav_core.policies.base import Policy
from pav_core.records.arrays import Floats
from pav_core.records.episode import EpisodeRecord
from pav_core.records.errors import PavError
from pav_core.records.observation import Observation
from pav_core.rollouts import messages
from pav_core.rollouts.assembly import StoredEpisode
from pav_core.rollouts.bag import Bag


@dataclass
class Tally:
    encoded: int = 0
    already_encoded: int = 0
    aborted: int = 0


def encode_bag(bag: Bag, policy: Policy, tally: Tally, *, replace: bool = False) -> None:
    """Encode each episode that needs it. With `replace`, also those that another policy ran or encoded."""
    pending = {}
    for episode in bag.episodes:
        if episode.record.outcome == "aborted" or not episode.record.boundaries:
            tally.aborted += 1
        elif _needs_encoding(bag, episode, policy.info.fingerprint, replace):
            pending[episode.record.info.episode_id] = episode.record
        else:
            tally.already_encoded += 1
    if not pending:
        return
    bag.check_writable()
    contexts = {key: _contexts_at_queries(record, policy.info.fingerprint) for key, record in pending.items()}
    # One boundary's pictures are in memory at a time.
    for raw in bag.messages([messages.BOUNDARY_TOPIC]):
        message = messages.deserialize(raw.data, raw.type_name)
        if (record := pending.get(message.episode_id)) is None:
            continue
        known, boundary = contexts[message.episode_id], messages.unpack_boundary(message)
        if boundary.step not in known:
            observation = Observation(boundary.images or {}, boundary.state, record.info.instruction)
            known[boundary.step] = policy.encode(observation)
            if not np.isfinite(known[boundary.step]).all():
                raise PavError(f"The policy gave a non-finite context for {bag.path}", "Check its weights")
        if known.keys() >= record.boundaries.keys():
            data = messages.pack_contexts(message.episode_id, policy.info.fingerprint, known)
            bag.add(messages.CONTEXTS_TOPIC, data)
            del pending[message.episode_id]
            tally.encoded += 1


def _needs_encoding(bag: Bag, episode: StoredEpisode, fingerprint: str, replace: bool) -> bool:
    recorded = episode.record.info.policy_fingerprint
    if recorded == fingerprint and episode.has_contexts:
        return False
    if recorded not in ("", fingerprint) and not replace:
        raise PavError(
            f"{bag.path} belongs to the policy {recorded!r}, not {fingerprint!r}",
            "Name that one with --policy, or pass --replace to take this one's contexts instead",
        )
    if not episode.has_images:
        raise PavError(f"{bag.path} holds no pictures to encode", "Collect its episodes again, with pictures")
    return True


def _contexts_at_queries(record: EpisodeRecord, fingerprint: str) -> dict[int, Floats]:
    """Those that this very policy gave with its chunks: they need no second pass."""
    if not fingerprint or record.info.policy_fingerprint != fingerprint:
        return {}
    return {each.step: each.context for each in record.decisions if each.context is not None}
