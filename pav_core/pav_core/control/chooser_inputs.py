"""What a user's own loop passes to a `Chooser`, read and held to the shapes of the first call."""

from collections.abc import Iterable, Mapping
from typing import Any

from pav_core.policies.replies import read_context, read_reply
from pav_core.records.arrays import Floats
from pav_core.records.errors import PavError
from pav_core.records.limits import check_size
from pav_core.records.observation import Observation
from pav_core.records.observation_reader import ObservationReader
from pav_core.records.proposal import Proposal


class Inputs:
    """One for each Chooser, so that all of its episodes can be trained on together."""

    def __init__(self, ignore: Iterable[str]) -> None:
        self.context_source: str | None = None
        """For selectors that need no context: the source that the first query suggested."""
        self._state = ObservationReader(ignore=ignore)
        self._images = ObservationReader(cameras_only=True)
        self._sizes: dict[str, int] = {}
        self._has_announced = False

    def observation(self, state: Any, images: Any, instruction: str, *, pictures: bool) -> Observation:
        """A copy. `images` take the place of any pictures in `state`, and are left out unless `pictures`."""
        if images is not None and not isinstance(images, Mapping):
            raise PavError(
                f"`images` is a {type(images).__name__}", 'Name the cameras, as in {"front": picture}'
            )
        vector, found = self._state.read(state, pictures=pictures and images is None)
        if images:
            found = self._images.read(images, pictures=pictures)[1]
        return Observation(found, vector, instruction)

    def announce(self, *, has_images: bool) -> None:
        """Say once what was taken for the state and for the cameras."""
        if not self._has_announced:
            self._has_announced = True
            self._state.announce("PAV", self._images if has_images else None)

    def reply(self, chunk: Any) -> Proposal:
        reply = read_reply(chunk)
        self._hold_to_size("action", reply.actions.shape[1])
        return reply

    def context(self, values: Any) -> Floats | None:
        if (context := read_context(values)) is not None:
            self._hold_to_size("context", len(context))
        return context

    def _hold_to_size(self, name: str, size: int) -> None:
        check_size(f"{name} width", size)
        if size != self._sizes.setdefault(name, size):
            raise PavError(
                f"The {name} has changed its size from {self._sizes[name]} to {size}",
                "Keep it at one size, or make a Chooser with another folder for each",
            )
