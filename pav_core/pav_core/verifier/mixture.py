"""Episodes that one verifier can learn from: those in which a step and a context mean the same."""

import logging
from collections.abc import Iterable

from pav_core.records.episode import EpisodeInfo
from pav_core.records.errors import PavError

_ONE_KIND = "Train on the episodes of one kind, the one that you will deploy; `pav inspect` lists the kinds"
_ONE_POLICY = "Use one policy's episodes, or run `pav encode --replace` in one way on all of them"
_log = logging.getLogger(__name__)


def conditions(info: EpisodeInfo) -> dict[str, str]:
    """All that changes what a step means, in words. What an episode does not say is left out."""
    numbers = {
        "control rate": (info.control_rate, " Hz"),
        "stride": (info.stride, ""),
        "speed_scale": (info.speed_scale, ""),
        "prefetch": (info.prefetch, " s"),
        "latency": (info.latency, " s"),
    }
    told = {name: f"{value:g}{unit}" for name, (value, unit) in numbers.items() if value is not None}
    if info.prefetch:
        told["prefetch settings"] = info.joining or "as by default"
    return told | {"action space": repr(info.action_space)}


def robot_family(robot: str) -> str:
    """A Panda and an FR3 have the same kinematics, so one verifier serves both."""
    return "panda or fr3" if robot in ("panda", "fr3") else robot


def check_mixture(infos: Iterable[EpisodeInfo], *, any_stride: bool = False) -> None:
    """Refuse episodes that differ in their conditions, robot, policy or source of contexts."""
    first: dict[str, tuple[str, str]] = {}
    count = silent = 0
    for info in infos:
        sources = {"policy fingerprint": info.policy_fingerprint} if info.policy_fingerprint else {}
        sources["contexts from"] = info.context_source or "the policy"
        robot = {"robot": robot_family(info.robot)} if info.robot else {}
        for name, value in (sources | conditions(info) | robot).items():
            earlier, example = first.setdefault(name, (value, info.episode_id))
            if value != earlier and not (any_stride and name == "stride"):
                raise PavError(
                    f"Episode {info.episode_id} has {name} {value}, and earlier ones {earlier}, as {example}",
                    _ONE_POLICY if name in sources else _ONE_KIND,
                )
        count += 1
        silent += info.prefetch is None
    if 0 < silent < count:
        _log.warning(
            "%d of %d episodes do not say their speed_scale and prefetch; they are taken to be the others'.",
            silent,
            count,
        )
