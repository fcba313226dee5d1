"""A context that PAV builds itself, for a policy that gives only actions.

A *source* says how: `ENCODER:CAMERA,CAMERA`, or `state` without cameras. The empty source stands for the
policy's own context. Bags and verifiers store it, so the numbers that a source gives must never change.
"""

import hashlib
import re
from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import quote, unquote

import numpy as np

from pav_core.policies.base import OtherContext, Policy, PolicyInfo
from pav_core.policies.encoders import DEFAULT_ENCODER, ENCODERS, open_encoder
from pav_core.records.arrays import Floats
from pav_core.records.errors import PavError
from pav_core.records.observation import Observation
from pav_core.records.proposal import NO_NEEDS, Needs

STATE = "state"
_INSTRUCTION_WIDTH = 16


def name_source(cameras: Iterable[str], encoder: str = DEFAULT_ENCODER) -> str:
    names = ",".join(quote(camera, safe="") for camera in sorted(cameras))
    return f"{encoder}:{names}" if names and encoder != STATE else STATE


def cameras_of(source: str) -> list[str]:
    return [unquote(camera) for camera in source.partition(":")[2].split(",") if camera]


def source_for(policy: PolicyInfo, needs: Needs = NO_NEEDS, cameras: Iterable[str] | None = None) -> str:
    """An episode's source: the selector's, else the policy's own context, else one for its cameras."""
    if needs.context_source:
        return needs.context_source
    if "context" in policy.signals | needs.signals:
        return ""
    return name_source(policy.cameras if cameras is None else cameras)


def build_context(source: str, observation: Observation) -> Floats:
    """(C,) float32: each camera's features, the instruction's words, and last the state."""
    encoder, cameras = _parse(source)
    require_cameras(source, observation)
    pictures = [observation.images[camera] for camera in cameras]
    features = open_encoder(encoder)(pictures).ravel() if pictures else ()
    return np.concatenate([features, _words(observation.instruction), observation.state], dtype=np.float32)


def require_cameras(source: str, observation: Observation) -> None:
    if missing := [camera for camera in cameras_of(source) if camera not in observation.images]:
        raise PavError(
            f"The context {source} needs a picture of the camera {missing[0]!r}, "
            f"and there are pictures of {list(observation.images) or 'none'}",
            "Give the cameras of the recorded episodes, under the same names",
        )


def prepare_source(source: str) -> None:
    """Refuse an unknown source and load its encoder now, so that the first query need not."""
    if source and source != STATE:
        open_encoder(_parse(source)[0])


def with_context(policy: Policy, source: str) -> Policy:
    """`policy` with the context of `source`; for the empty source, `policy` itself."""
    return PolicyWithContext(policy, source) if source else policy


class PolicyWithContext(OtherContext):
    def __init__(self, policy: Policy, source: str) -> None:
        super().__init__(policy)
        prepare_source(source)
        self._source = source

    def encode(self, observation: Observation) -> Floats:
        return build_context(self._source, observation)


def _parse(source: str) -> tuple[str, list[str]]:
    encoder, cameras = source.partition(":")[0], cameras_of(source)
    if source != STATE and not (encoder in ENCODERS and cameras):
        raise PavError(
            f"The context {source!r:.80} is unknown to this release of PAV",
            f"Update PAV, or run `pav encode --replace --context` with one of {', '.join(ENCODERS)}",
        )
    return encoder, cameras


@lru_cache(maxsize=256)
def _words(instruction: str) -> Floats:
    """Each word hashes to a fixed vector, so instructions that share words lie close. No word gives zeros."""
    words = re.findall(r"\w+", instruction.casefold())
    hashes = b"".join(hashlib.sha256(word.encode()).digest()[:_INSTRUCTION_WIDTH] for word in words)
    vectors = np.frombuffer(hashes, np.int8).reshape(-1, _INSTRUCTION_WIDTH) / 128
    return np.asarray(vectors.sum(axis=0) / max(len(words), 1) ** 0.5)
