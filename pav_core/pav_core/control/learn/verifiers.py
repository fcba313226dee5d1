"""The verifiers that are candidates in one task. They lie beside the bags, in `verifiers/TASK/NAME/`.

Each folder is an ordinary verifier, with a list of the operating points that `learn` tries. Deleting one
removes its candidates, and a trained one is then trained again from the bags.
"""

import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from pydantic import BaseModel, PositiveFloat, ValidationError

from pav_core.control.learn.candidates import Candidate
from pav_core.records.episode import EpisodeRecord
from pav_core.records.errors import PavError
from pav_core.records.files import digest, new_folder
from pav_core.verifier.card import CARD_FILE, WEIGHTS_FILE, OperatingPoint
from pav_core.verifier.checkpoint import Rule, TrainedVerifier, load_verifier, write_rules

_LISTING = "candidates.json"
_MOST_TRAINED_POINTS = 3


class _Listing(BaseModel):
    episodes: int = 0
    """The count of episodes at which it was trained; 0 for one that the user gave."""
    anchor: PositiveFloat
    """The fixed horizon that it starts from."""
    operating_point_name: str = ""
    points: list[tuple[float, PositiveFloat]] = []
    """Each with its mean horizon."""
    fault: str = ""
    """Why training gave no verifier."""


class Shelf:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._listings: dict[str, _Listing] = {}

    def refresh(self) -> None:
        names = sorted(path.parent.name for path in self.folder.glob(f"[!.]*/{_LISTING}"))
        self._listings = {name: self._listings.get(name) or self._read(name) for name in names}

    @property
    def trained_at(self) -> int:
        """The count of episodes at the latest training; 0 before the first."""
        return max((listing.episodes for listing in self._listings.values()), default=0)

    @property
    def fault(self) -> str:
        """Why the latest training gave no verifier; empty if it gave one."""
        return next((one.fault for one in self._listings.values() if one.episodes == self.trained_at), "")

    def candidates(self) -> list[Candidate]:
        newest = max((one.episodes for one in self._listings.values() if one.points), default=0)
        return [
            Candidate(
                f"{name}:{listing.operating_point_name}={point:.4g}",
                horizon,
                listing.anchor if listing.episodes else horizon,
                self.folder / name,
                point,
                is_trained=listing.episodes > 0,
                is_retired=0 < listing.episodes < newest,
            )
            for name, listing in self._listings.items()
            for point, horizon in listing.points
        ]

    def holds(self, given: TrainedVerifier) -> bool:
        return _given_name(given) in self._listings

    def add_given(
        self, given: TrainedVerifier, source: Path, task: str, baseline: int, records: Iterable[EpisodeRecord]
    ) -> None:
        """Copy the user's verifier. An old one that stores no operating points finds them on `records`."""
        rule, model = given.card.rule(task), given.model(task)
        listing = _Listing(anchor=(rule and rule.baseline) or baseline)
        with new_folder(self.folder / _given_name(given)) as draft:
            if rule and model:
                write_rules(draft, {task: Rule(baseline, (source, rule.operating_point), "", "")})
                listing.operating_point_name = model.operating_point_name
                listing.points = _with_horizons(given.operating_points(task, records), listing.anchor)
            (draft / _LISTING).write_text(listing.model_dump_json(indent=1))
        self.refresh()

    def add_trained(self, source: Path, task: str, anchor: int, episodes: int) -> None:
        """Copy a verifier of one task, with the operating point that it recommends and more cautious ones."""
        trained = load_verifier(source)
        points = trained.operating_points(task)
        values = [point.value for point in points]
        recommended = values.index(own) if (own := trained.card.operating_point) in values else 0
        last = max(recommended + 1, 2)
        listing = _Listing(
            episodes=episodes,
            anchor=anchor,
            operating_point_name=trained.recipe.operating_point_name,
            points=_with_horizons(points[:last][-_MOST_TRAINED_POINTS:], anchor),
        )
        # The weights are in the name, so that one trained again never inherits another's episodes.
        with new_folder(self.folder / f"trained{episodes}-{trained.card.weights_sha256[:4]}") as draft:
            for name in (CARD_FILE, WEIGHTS_FILE):
                shutil.copy(source / name, draft)
            (draft / _LISTING).write_text(listing.model_dump_json(indent=1))

    def add_fault(self, anchor: int, episodes: int, fault: str) -> None:
        with new_folder(self.folder / f"trained{episodes}-none") as draft:
            listing = _Listing(episodes=episodes, anchor=anchor, fault=fault)
            (draft / _LISTING).write_text(listing.model_dump_json(indent=1))

    def _read(self, name: str) -> _Listing:
        try:
            return _Listing.model_validate_json((self.folder / name / _LISTING).read_bytes())
        except ValidationError:
            raise PavError(
                f"The verifier in {self.folder / name} is damaged", "Delete that folder; the bags are enough"
            ) from None


def _given_name(given: TrainedVerifier) -> str:
    models = [(model.card.weights_sha256, model.card.settings) for model in given.models.values()]
    return f"given-{digest(models)[:6]}"


def _with_horizons(points: Sequence[OperatingPoint], otherwise: float) -> list[tuple[float, float]]:
    distinct = {f"{point.value:.4g}": point for point in points}
    return [(point.value, point.mean_horizon or otherwise) for point in distinct.values()]
