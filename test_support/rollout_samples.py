"""Made-up episodes, and bags of them in the forms that other tools write."""

import hashlib
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from pav_core.records.episode import (
    Assignment,
    Boundary,
    Check,
    Decision,
    EpisodeInfo,
    EpisodeRecord,
    ExecutedStep,
)
from pav_core.records.observation import CAMERAS
from pav_core.records.proposal import Choice


def make_record(
    episode_id="one",
    outcome="success",
    *,
    steps=20,
    context_dim=16,
    image_size=0,
    fingerprint="policy-a",
    **info,
):
    rng = np.random.default_rng(list(episode_id.encode()))
    values = {"task": "place_cube", "instruction": "place the cube", "selector": "random"} | info
    record = EpisodeRecord(
        EpisodeInfo(
            episode_id,
            max_steps=200,
            seed=2**40,
            initial_state_id="7",
            policy_fingerprint=fingerprint,
            **values,
        ),
        outcome=outcome,
        reason="as made up",
    )
    for step in range(steps + 1):
        state = rng.normal(size=8)
        context = rng.normal(size=context_dim).astype(np.float32) if context_dim else None
        if step % 5 == 0:
            shape = (image_size, image_size, 3)
            images = {name: rng.integers(0, 256, shape, dtype=np.uint8) for name in CAMERAS if image_size}
            record.boundaries[step] = Boundary(step, state, images or None, context)
        if step % 10 == 0 and step < steps:
            choice = Choice(10, rng.random(10), rng.random(10), 0.4) if step else Choice(10)
            record.decisions.append(
                Decision(step, state, rng.normal(size=(50, 8)), choice, context, 2, 0.1, 0.01)
            )
        if step < steps:
            record.steps.append(ExecutedStep(step, rng.normal(size=8), state, int(step % 10 == 0)))
    return record


def make_detailed_record(episode_id="one", **options):
    """With all that formats 2 and 3 add."""
    details = {"speed_scale": 0.25, "prefetch": 0.0, "baseline": 10, "context_source": "state"}
    details["assignment"] = Assignment("fixed:10", {"fixed:10": 0.75, "fixed:50": 0.25})
    details["robot_description"] = '{"name": "made up"}'
    record = make_record(episode_id, **details | options)
    first, second = record.decisions[:2]
    record.decisions[0] = replace(first, choice=replace(first.choice, chances=np.eye(50)[9]))
    record.decisions[1] = replace(
        second, choice=replace(second.choice, value=0.0, alarm=True, reason="the plan is stale")
    )
    record.checks = [Check(5, 0.0, 2.0, skipped=True), Check(15, 2.5, 2.0, cut=True)]
    return record


def assert_same(record, expected):
    np.testing.assert_equal(asdict(record), asdict(expected))


def digests(folder: Path):
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in folder.rglob("*") if path.is_file()}


def recording_of(bag: Path) -> Path:
    return next(bag.glob("*_0.mcap"))


def cut(path: Path, share: float) -> None:
    content = path.read_bytes()
    path.write_bytes(content[: int(share * len(content))])
