"""Recipes by name."""

from collections.abc import Mapping
from typing import Any

from pav_core.records.errors import PavError
from pav_core.records.settings import parse_settings
from pav_core.verifier.recipes.base import Recipe
from pav_core.verifier.recipes.paper import PaperRecipe
from pav_core.verifier.recipes.value import ValueRecipe

RECIPES: dict[str, type[Recipe[Any, Any]]] = {"paper": PaperRecipe, "value": ValueRecipe}
DEFAULT_RECIPE = "value"


def make_recipe(
    name: str = DEFAULT_RECIPE, settings: Mapping[str, Any] | None = None, source: str = "Settings"
) -> Recipe[Any, Any]:
    """The recipe with `settings` over its defaults. `source` says where they came from, for messages."""
    if name not in RECIPES:
        raise PavError(f"{source}: unknown recipe {name!r}", f"Choose from {', '.join(RECIPES)}")
    kind = RECIPES[name]
    return kind(parse_settings(kind.settings_type, settings or {}, source))
