"""A context that PAV builds itself, for a policy that gives only actions.

A *source* says how: `ENCODER:CAMERA,CAMERA`, or `state` without cameras. The empty source stands for the
policy's own context. Bags and verifiers store it, so the numbers that a source gives must never change.
"""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from urllib.parse import quote, unquote

import numpy as np

from pav_core.policies.base import Policy, PolicyInfo
from pav_core.policies.encoders import DEFAULT_ENCODER, ENCODERS, open_encoder
from pav_core.records.arrays import Floats
from pav_core.records.errors import PavError
from pav_core.records.observation import Observation
from pav_core.records.proposal import NO_NEEDS, Needs, Proposal

STATE = "state"
_INSTRUCTION_WIDTH = 16


def name_source(cameras: Iterable[str], encoder: str = DEFAULT_ENCODER) -> str:
    names = ",".join(quote(camera, safe="") for camera in sorted(cameras))
    return f"{encoder}:{names}" if names and encoder != STATE else STATE


def source_for(policy: PolicyInfo, needs: Needs = NO_NEEDS, cameras: Iterable[str] | None = None) -> str:
    """That of an episode: the selector's, else the policy's own, else the default for the policy's cameras."""
    if asked := getattr(needs, "context_source", ""):
        return str(asked)
    if "context" in policy.signals | needs.signals:
        return ""
    return name_source(policy.cameras if cameras is None else cameras)


def build_context(source: str, observation: Observation) -> Floats:
    """(C,) float32: each camera's features, the instruction's words, and last the state."""
    encoder, cameras = _parse(source)
    if missing := [camera for camera in cameras if camera not in observation.images]:
        raise PavError(
            f"The context {source} needs a picture of the camera {missing[0]!r}, "
            f"and there are pictures of {list(observation.images) or 'none'}",
            "Give the cameras of the recorded episodes, under the same names",
        )
    pictures = [observation.images[camera] for camera in cameras]
    features = open_encoder(encoder)(pictures).ravel() if pictures else ()
    return np.concatenate([features, _words(observation.instruction), observation.state], dtype=np.float32)


def prepare_source(source: str) -> None:
    """Refuse an unknown source and load its encoder now, so that the first query need not."""
    if source and source != STATE:
        open_encoder(_parse(source)[0])


def with_context(policy: Policy, source: str) -> Policy:
    """`policy` with the context of `source`; for the empty source, `policy` itself."""
    return PolicyWithContext(policy, source) if source else policy


class PolicyWithContext(Policy):
    def __init__(self, policy: Policy, source: str) -> None:
        prepare_source(source)
        self._policy = policy
        self._source = source
        # The width depends on that of the robot's state.
        self.info = replace(policy.info, signals=policy.info.signals | {"context"}, context_dim=0)

    def propose(
        self, observation: Observation, *, seed: int | None = None, needs: Needs = NO_NEEDS
    ) -> Proposal:
        own_needs = replace(needs, signals=needs.signals - {"context"})
        proposal = self._policy.propose(observation, seed=seed, needs=own_needs)
        return replace(proposal, context=self.encode(observation) if "context" in needs.signals else None)

    def encode(self, observation: Observation) -> Floats:
        return build_context(self._source, observation)

    def check_link(self) -> None:
        self._policy.check_link()

    def abandon(self) -> None:
        self._policy.abandon()

    def close(self) -> None:
        self._policy.close()


def _parse(source: str) -> tuple[str, list[str]]:
    encoder, _, cameras = source.partition(":")
    if source != STATE and not (encoder in ENCODERS and cameras):
        raise PavError(
            f"The context {source!r:.80} is unknown to this release of PAV",
            f"Update PAV, or run `pav encode --replace --context` with one of {', '.join(ENCODERS)}",
        )
    return encoder, [unquote(camera) for camera in cameras.split(",") if camera]


@lru_cache(maxsize=256)
def _words(instruction: str) -> Floats:
    """Each word hashes to a fixed vector, so instructions that share words lie close. No word gives zeros."""
    words = re.findall(r"\w+", instruction.casefold())
    hashes = b"".join(hashlib.sha256(word.encode()).digest()[:_INSTRUCTION_WIDTH] for word in words)
    vectors = np.frombuffer(hashes, np.int8).reshape(-1, _INSTRUCTION_WIDTH) / 128
    return np.asarray(vectors.sum(axis=0) / max(len(words), 1) ** 0.5)
