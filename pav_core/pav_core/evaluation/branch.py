"""Episodes that share their beginning, and part from there."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from time import perf_counter

from pav_core.control.loop import EpisodeLoop
from pav_core.records.episode import Decision
from pav_core.records.observation import Observation
from pav_core.records.proposal import Choice


@dataclass(frozen=True)
class Branch:
    script: tuple[int, ...] = ()
    """The horizons of the first decisions. The selector is asked only after them."""
    reseed: tuple[int, int] | None = None
    """A step and a salt. Queries later than that step get other noise for each salt; 0 is the usual noise."""
    replies: dict[object, Decision] = field(default_factory=dict)
    """Scripted queries already made. Branches from one scene may share it, and then make each only once."""

    def decide(self, episode: EpisodeLoop, seen: Observation | Callable[[], Observation]) -> Decision:
        """A function as `seen` is called only if the policy has to be asked."""
        after, salt = self.reseed or (0, 0)
        salt = salt if episode.step > after else 0

        def ask(horizon: int | None) -> Decision:
            return episode.query(seen() if callable(seen) else seen, perf_counter, salt=salt, horizon=horizon)

        if episode.queries >= len(self.script):
            return ask(None)
        horizon, past = self.script[episode.queries], (self.script[: episode.queries], salt and self.reseed)
        if past not in self.replies:
            self.replies[past] = ask(horizon)
        reply = self.replies[past]
        return replace(reply, choice=Choice(min(horizon, len(reply.actions))))
