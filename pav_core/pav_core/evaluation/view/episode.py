"""One episode as the player shows it, thinned to a number of bytes."""

import gzip
import shlex
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pav_core.arm.robot.description import Robot
from pav_core.evaluation.drawing.chunk import ChunkChart
from pav_core.evaluation.drawing.path import PathChart, arm_of
from pav_core.evaluation.drawing.queries import Query, queries_of, step_count
from pav_core.evaluation.drawing.timeline import draw_timeline
from pav_core.evaluation.view.pictures import frames_within
from pav_core.evaluation.view.templates import render
from pav_core.records.episode import CONTROL_RATE, DISCARDED, DRY_RUN, EpisodeInfo, EpisodeRecord
from pav_core.rollouts.assembler import StoredEpisode
from pav_core.rollouts.bag import Bag
from pav_core.rollouts.messages import tell_losses

# Pixels, for a window 1366 wide. The browser scales them to others.
_TIMELINE_WIDTH = 1290
_CHUNK_SIZE = 520, 372
_PATH_SIZE = 740, 210
_CHARTS_SHARE = 0.6
"""Of an episode's bytes, at most, where it has pictures too."""
_MAX_EVENTS = 20


class PackedEpisode(NamedTuple):
    html: bytes
    """Gzipped."""
    is_thinned: bool


def kind_of(outcome: str, reason: str) -> str:
    """The outcome as the page names it."""
    if outcome == "aborted" and reason == DISCARDED:
        return DISCARDED
    return "dry run" if reason.startswith(DRY_RUN) and outcome != "aborted" else outcome[:20]


def candidate_of(info: EpisodeInfo) -> str:
    """What chose the horizons: the candidate that `learn` drew, or else the selector."""
    return info.assignment.candidate if info.assignment else info.selector


def pack_episode(bag: Bag, stored: StoredEpisode, budget: int) -> PackedEpisode:
    """Charts and pictures are thinned to about `budget` bytes. The timeline and all words are always kept."""
    record, info = stored.record, stored.record.info
    queries, arm = queries_of(record), arm_of(record)
    charts_budget = int(budget * _CHARTS_SHARE) if stored.has_images else budget
    charted, used = _charted_queries(record, queries, arm, charts_budget)
    frames = frames_within(bag, record, budget - used)

    left_out = []
    if len(charted) < len(queries):
        left_out.append(f"the charts of {len(queries) - len(charted)} of {len(queries)} queries")
    if stored.has_images and len(frames) < len(record.boundaries):
        moments = len(record.boundaries)
        left_out.append(f"the pictures of {moments - len(frames)} of {moments} moments")
    notes = [f"This bag is damaged: {damage}" for damage in (bag.damage, record.damage) if damage]
    if record.is_being_written:
        notes = ["This episode was still being recorded."]
    if stored.lost:
        notes.append(f"The recorder lost {tell_losses(stored.lost)}.")
    if left_out:
        command = f"pav view {shlex.quote(str(bag.path))} --out episode.html"
        notes.append(f"Left out to keep the page small: {' and '.join(left_out)}.")
        notes.append(f"To see more, raise --max-mb, or view this bag alone: {command}")

    html = render(
        "episode.html.jinja",
        record=record,
        kind=kind_of(record.outcome, record.reason),
        facts=_facts(info),
        steps=step_count(record),
        rate=info.control_rate if 0 < info.control_rate < np.inf else CONTROL_RATE,
        query_steps=[query.step for query in queries],
        timeline=draw_timeline(record, _TIMELINE_WIDTH),
        has_paths=arm is not None,
        events=_events(queries),
        notes=notes,
        frames=frames,
        queries=[charted.get(query.number) or _render_query(query) for query in queries],
    )
    return PackedEpisode(gzip.compress(html.encode(), compresslevel=6, mtime=0), bool(left_out))


def _charted_queries(
    record: EpisodeRecord, queries: Sequence[Query], arm: Robot | None, budget: int
) -> tuple[dict[int, str], int]:
    """The HTML of those whose charts fit the budget, by number, and its compressed size."""
    if not queries:
        return {}, 0
    chunks = ChunkChart(record, *_CHUNK_SIZE, arm.joints if arm else 0)
    paths = arm and PathChart(record, arm, *_PATH_SIZE)
    charted: dict[int, str] = {}
    packer, used = zlib.compressobj(), 0
    for query in _by_importance(queries):
        path = {"path": paths.draw(query), "path_words": paths.describe(query)} if paths else {}
        html = _render_query(query, chunk=chunks.draw(query), **path)
        size = len(packer.compress(html.encode()) + packer.flush(zlib.Z_SYNC_FLUSH))
        if charted and used + size > budget:
            break
        charted[query.number], used = html, used + size
    return charted, used


def _by_importance(queries: Sequence[Query]) -> list[Query]:
    """The first, the last, the alarm and the cuts; then the others, from a coarse grid to a fine one."""
    alarm = next((query for query in queries if query.decision.choice.alarm), None)

    def rank(query: Query) -> tuple[bool, bool, int]:
        index = query.number - 1
        is_landmark = index in (0, len(queries) - 1) or query is alarm
        return not is_landmark, not query.cut, -(index & -index)

    return sorted(queries, key=rank)


def _render_query(query: Query, **charts: object) -> str:
    decision = query.decision
    facts = [f"Step {query.step}"]
    if decision.policy_seconds or decision.selector_seconds:
        facts.append(f"policy {decision.policy_seconds * 1e3:.0f} ms")
        facts.append(f"selector {decision.selector_seconds * 1e3:.1f} ms")
    if decision.extra_calls:
        facts.append(f"{decision.extra_calls} extra policy calls")
    if decision.choice.value is not None:
        facts.append(f"chance of success {decision.choice.value:.0%}")
    return render("query.html.jinja", query=query, facts=facts, **{"chunk": None, "path": None, **charts})


def _facts(info: EpisodeInfo) -> dict[str, object]:
    facts: dict[str, object] = {"selector": info.selector}
    if draw := info.assignment:
        facts["candidate"] = (
            f"{draw.candidate} (drawn with chance {draw.chances.get(draw.candidate, np.nan):.0%})"
        )
    facts |= {"robot": info.robot, "rate": f"{info.control_rate:g} Hz"}
    if info.speed_scale not in (None, 1):
        facts["speed scale"] = f"{info.speed_scale:g}"
    return facts | {"episode": info.episode_id}


def _events(queries: Sequence[Query]) -> list[tuple[int, str]]:
    """The first alarm and the last cuts, each with its step."""
    cuts = [query.cut for query in queries if query.cut][-_MAX_EVENTS:]
    events = [
        (cut.step, f"cut, as the surprise {cut.surprise:.3g} passed {cut.threshold:.3g}") for cut in cuts
    ]
    alarms = [
        (query.step, "alarm, as the episode looked lost") for query in queries if query.decision.choice.alarm
    ]
    return sorted(events + alarms[:1])
