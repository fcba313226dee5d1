"""The whole page: a table of the episodes, failures first, and as many of them to play as its size allows."""

import hashlib
import shlex
from base64 import b64encode
from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timezone
from functools import lru_cache
from importlib.resources import files
from itertools import accumulate
from pathlib import Path

from tqdm import tqdm

from pav_core.evaluation.view.episode import candidate_of, kind_of, pack_episode
from pav_core.evaluation.view.templates import render
from pav_core.records.errors import PavError
from pav_core.records.files import replace_file
from pav_core.rollouts.bag import read_bag
from pav_core.rollouts.folder import find_bags
from pav_core.rollouts.summary import EpisodeSummary, summarize

DEFAULT_MEGABYTES, MIN_MEGABYTES, MAX_MEGABYTES = 40, 1, 400
MAX_ROWS = 2000
"""More make a browser slow to lay out the table."""
_TABLE_SHARE = 0.4
"""Of the page's bytes, at most."""
_FIXED_BYTES = 150_000
"""Kept for the style, the script and the notes."""
_SMALLEST_SHARE = 60_000
"""Bytes. It is better to leave an episode out than to thin it further."""
_TAG_BYTES = 80
_ORDER = ("failure", "aborted", "dry run", "unlabelled", "success", "discarded")
_UNREADABLE_NAMED = 10


def write_view(path: Path, out: Path, megabytes: float = DEFAULT_MEGABYTES) -> list[str]:
    """Write a page of at most `megabytes` for the bags at or under `path`. Returns what it leaves out."""
    if not MIN_MEGABYTES <= megabytes <= MAX_MEGABYTES:
        raise PavError(f"A page cannot have {megabytes:g} MB", f"Give {MIN_MEGABYTES} to {MAX_MEGABYTES}")
    episodes, notes = _find_episodes(path)
    room = int(megabytes * 1e6) - _FIXED_BYTES
    rows = [_row(index, episode) for index, episode in enumerate(episodes[:MAX_ROWS])]
    sizes = [size for size in accumulate(len(row.encode()) for row in rows) if size <= _TABLE_SHARE * room]
    rows, listed = rows[: len(sizes)], episodes[: len(sizes)]
    packed, thinned = _pack(listed, room - sizes[-1])

    if len(listed) < len(episodes):
        notes.append(f"The table lists the first {len(listed)} of {len(episodes)} episodes, failures first.")
    if len(packed) < len(listed):
        notes.append(f"{len(listed) - len(packed)} of the {len(listed)} listed episodes cannot be played.")
    if thinned:
        notes.append(f"{thinned} of the {len(packed)} playable episodes lack some pictures or charts.")
    if thinned or len(packed) < len(episodes):
        notes[-1] += f" The page is limited to {megabytes:g} MB: view fewer bags, or raise --max-mb."

    script = files(__package__).joinpath("player.js").read_text(encoding="utf-8")
    page = render(
        "page.html.jinja",
        title=path,
        kinds=Counter(kind_of(episode.outcome, episode.reason) for episode in episodes),
        notes=notes,
        rows=rows,
        episodes=packed,
        script=script,
        script_hash=b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    replace_file(out, page)
    return notes


def _find_episodes(path: Path) -> tuple[list[EpisodeSummary], list[str]]:
    """Failures first, and the newest first within each outcome. Also notes on the bags that hold none."""
    found = {bag: summarize(bag) for bag in find_bags([path])}
    unreadable = [bag for bag, episodes in found.items() if not episodes]
    notes = [f"Skipped {bag}: {read_bag(bag).damage}" for bag in unreadable[:_UNREADABLE_NAMED]]
    if len(unreadable) == len(found):
        cause = f"{path} holds no episode" + "".join(f". {note}" for note in notes[:1])
        raise PavError(cause, "Name a bag that PAV recorded, or a folder of them")
    if others := unreadable[_UNREADABLE_NAMED:]:
        notes.append(f"Skipped {len(others)} more bags, which `pav inspect` lists.")

    def place(episode: EpisodeSummary) -> tuple[int, int]:
        kind = kind_of(episode.outcome, episode.reason)
        return _ORDER.index(kind) if kind in _ORDER else 0, -episode.start_time

    return sorted((episode for episodes in found.values() for episode in episodes), key=place), notes


def _row(index: int, episode: EpisodeSummary) -> str:
    return render(
        "row.html.jinja",
        index=index,
        episode=episode,
        bag=shlex.quote(str(episode.path)),
        kind=kind_of(episode.outcome, episode.reason),
        candidate=candidate_of(episode.info),
        started=f"{datetime.fromtimestamp(episode.start_time / 1e9, timezone.utc):%Y-%m-%d %H:%M:%S}",
        cause=episode.reason or episode.damage,
    )


def _pack(episodes: Sequence[EpisodeSummary], room: int) -> tuple[dict[int, bytes], int]:
    """Those that fit `room` bytes of the page, by index, and how many of them were thinned.

    A success gets half the share of any other episode. What one leaves unused goes to those after it.
    """
    weights = [1 if episode.outcome == "success" else 2 for episode in episodes]
    left = (room - _TAG_BYTES * len(episodes)) * 3 // 4  # Base64 writes three bytes as four.
    read = lru_cache(maxsize=1)(read_bag)  # One bag may hold many episodes.
    packed, thinned = {}, 0
    for index, episode in enumerate(tqdm(episodes, unit="episode", delay=2, disable=None, leave=False)):
        if left < _SMALLEST_SHARE:
            break
        # An episode can pass its share a little, since its timeline and words are never thinned.
        share = max(_SMALLEST_SHARE, min(left * weights[index] // sum(weights[index:]), left * 4 // 5))
        bag = read(episode.path)
        for stored in bag.episodes:  # None of them matches if the bag was removed meanwhile.
            if stored.record.info.episode_id == episode.info.episode_id:
                html, is_thinned = pack_episode(bag, stored, share)
                if len(html) <= left:
                    packed[index], left, thinned = html, left - len(html), thinned + is_thinned
    return packed, thinned
