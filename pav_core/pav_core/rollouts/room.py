"""For `doctor`: how many minutes of recording fit on the disk."""

from pav_core.records.findings import Finding, passed, warning

_SERIES_MINUTES = 60
"""What 90 episodes of 40 s take."""
_USUAL_BYTES_PER_MINUTE = 100 * 10**6


def check_room(folder: str, free: int, needed: int, bytes_per_minute: int) -> Finding:
    """`needed` bytes must be free for an episode to start. A rate of 0 is one that is not known yet."""
    rate = bytes_per_minute or _USUAL_BYTES_PER_MINUTE
    minutes = max(free - needed, 0) // rate
    room = (
        f"{free / 1e9:.1f} GB free in {folder}: {minutes} minutes of recording "
        f"at {'' if bytes_per_minute else 'an assumed '}{rate / 1e6:.3g} MB a minute"
    )
    if minutes >= _SERIES_MINUTES:
        return passed(room)
    return warning(
        f"Only {room}, since the recorder refuses episodes below {needed / 1e9:.1f} GB",
        "Free some space, choose another rollouts:=DIR, or lower the recorder's camera_rate",
    )
