"""Adding contexts to recorded boundaries, off the control path: the policy's own, or built ones."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from pav_core.policies.base import Policy
from pav_core.policies.contexts import STATE, build_context, cameras_of, name_source
from pav_core.policies.encoders import DEFAULT_ENCODER
from pav_core.records.arm_model import ArmModel
from pav_core.records.arrays import Floats
from pav_core.records.episode import Boundary, EpisodeInfo
from pav_core.records.errors import PavError
from pav_core.records.limits import check_size
from pav_core.records.observation import Observation
from pav_core.rollouts import messages
from pav_core.rollouts.assembler import StoredEpisode
from pav_core.rollouts.bag import Bag

ArmOf = Callable[[EpisodeInfo], ArmModel | None]
"""The arm that an episode ran on, for a policy that reads poses."""


@dataclass
class Tally:
    encoded: int = 0
    already_encoded: int = 0
    left_out: int = 0
    """Those that no label can make count, so that no training reads them."""


class _Job(NamedTuple):
    fingerprint: str
    source: str
    encode: Callable[[Observation], Floats]


def encode_bag(
    bag: Bag,
    policy: Policy | None,
    tally: Tally,
    *,
    replace: bool = False,
    encoder: str = "",
    arm_of: ArmOf = lambda _: None,
) -> set[str]:
    """Encode each episode that needs it. With `replace`, also those that hold other contexts.

    PAV builds the contexts if `encoder` is named or no `policy` gives any. Returns the sources used.
    """
    jobs = {}
    for episode in bag.episodes:
        if not (episode.record.may_count and episode.record.boundaries):
            tally.left_out += 1
            continue
        if policy and "context" in policy.info.signals and not encoder:
            job = _ask_policy(bag, episode, policy, replace)
        else:
            job = _build(bag, episode, policy, encoder, replace)
        if not job:
            tally.already_encoded += 1
        elif job.source != STATE and not episode.has_images:
            raise PavError(
                f"{bag.path} holds no pictures to encode",
                "Collect its episodes again with pictures, or pass --context state to do without",
            )
        else:
            jobs[episode.record.info.episode_id] = job
    if jobs:
        bag.check_writable()
        _run(bag, jobs, tally, arm_of)
    return {job.source for job in jobs.values()}


def _ask_policy(bag: Bag, episode: StoredEpisode, policy: Policy, replace: bool) -> _Job | None:
    info, fingerprint = episode.record.info, policy.info.fingerprint
    if info.policy_fingerprint == fingerprint and episode.has_contexts and not info.context_source:
        return None
    if info.policy_fingerprint not in ("", fingerprint) and not replace:
        raise PavError(
            f"{bag.path} belongs to the policy {info.policy_fingerprint!r}, not {fingerprint!r}",
            "Name that one with --policy, or pass --replace to take this one's contexts instead",
        )
    return _Job(fingerprint, "", policy.encode)


def _build(
    bag: Bag, episode: StoredEpisode, policy: Policy | None, encoder: str, replace: bool
) -> _Job | None:
    info = episode.record.info
    source = info.context_source
    if encoder or not source:
        cameras = cameras_of(source) or _recorded_cameras(bag, info.episode_id)
        # A simulator renders all of its cameras, but a robot reads only those of the policy.
        cameras = [name for name in cameras if not policy or name in policy.info.cameras]
        if encoder not in ("", STATE) and not cameras:
            raise PavError(
                f"{bag.path} holds no pictures{' that the policy uses' if policy else ''} to encode",
                "Collect its episodes again with pictures, or pass --context state to do without",
            )
        source = name_source(cameras, encoder or DEFAULT_ENCODER)
    if episode.has_contexts:
        if source == info.context_source or not (policy or encoder or replace):
            return None
        if not replace:
            held = info.context_source or f"the policy {info.policy_fingerprint!r}"
            asked = (
                f"{source} is asked for" if encoder or not policy else f"{policy.info.name} gives no context"
            )
            raise PavError(
                f"{bag.path} holds the contexts of {held}, and {asked}",
                f"Keep them, or pass --replace to build those of {source} instead",
            )
    fingerprint = info.policy_fingerprint or (policy.info.fingerprint if policy else "")
    return _Job(fingerprint, source, partial(build_context, source))


def _run(bag: Bag, jobs: dict[str, _Job], tally: Tally, arm_of: ArmOf) -> None:
    pending = {key: bag.episode(key) for key in jobs}
    arms = {key: arm_of(episode.record.info) for key, episode in pending.items()}
    contexts = {key: _contexts_at_queries(pending[key], job) for key, job in jobs.items()}
    for key, boundary in _boundaries(bag):
        if key not in pending:
            continue
        job, known, record = jobs[key], contexts[key], pending[key].record
        if boundary.step not in known:
            seen = Observation(boundary.images or {}, boundary.state, record.info.instruction, arm=arms[key])
            context = job.encode(seen)
            check_size("context width", len(context))
            if not np.isfinite(context).all():
                raise PavError(f"The policy gave a non-finite context for {bag.path}", "Check its weights")
            known[boundary.step] = context
        if known.keys() >= record.boundaries.keys():
            bag.add_contexts(key, job.fingerprint, contexts.pop(key), job.source)
            del pending[key]
            tally.encoded += 1


def _boundaries(bag: Bag) -> Iterator[tuple[str, Boundary]]:
    """With their episode's id. One boundary's pictures are in memory at a time."""
    for raw in bag.messages([messages.BOUNDARY_TOPIC]):
        message = messages.deserialize(raw.data, raw.type_name)
        yield message.episode_id, messages.unpack_boundary(message)


def _recorded_cameras(bag: Bag, episode_id: str) -> list[str]:
    return next((list(one.images or ()) for key, one in _boundaries(bag) if key == episode_id), [])


def _contexts_at_queries(episode: StoredEpisode, job: _Job) -> dict[int, Floats]:
    """Those that were recorded with the chunks need no second pass, if they are known to be of this kind."""
    record = episode.record
    if (record.info.policy_fingerprint, record.info.context_source) != job[:2] or not any(job[:2]):
        return {}
    return {each.step: each.context for each in record.decisions if each.context is not None}
