"""What users write for `pav_core`: policy profiles, selectors, recipes and topic maps."""

from typing import Any

from pav_core.arm.bag_import.topic_map import TopicMap
from pav_core.control.selectors.blind import Shuffled
from pav_core.control.selectors.explore import Explore
from pav_core.control.selectors.pav import WatchSettings
from pav_core.control.selectors.registry import RIVALS, rival_type
from pav_core.policies.profile import SHIPPED_PROFILES, Profile
from pav_core.verifier.anchored.recipe import AnchoredRecipe
from pav_core.verifier.recipes.registry import RECIPES
from pav_ros.reference.tables import about, document, settings_table

_SELECTORS = """\
Write `NAME`, `NAME:KEY=VALUE,KEY=VALUE` or, for a selector's first setting, `NAME:VALUE`."""
_PAV = """\
The verifier chooses. `verifier=FOLDER` names it, and its recipe's operating point, by name or as the bare
value, replaces the stored one."""


def page() -> str:
    shipped = ", ".join(f"`{name}`" for name in SHIPPED_PROFILES)
    blocks = ["## Policy profiles", f"A YAML or JSON file, or one of {shipped}.", settings_table(Profile)]
    blocks += ["## Selectors", _SELECTORS, "### pav", _PAV, settings_table(WatchSettings)]
    for name in RIVALS:
        rival = rival_type(name)
        blocks += [f"### {name}", about(rival), settings_table(rival.settings_type)]
        blocks.append(f"`pav tune` tries {', '.join(f'`{spec}`' for spec in rival.grid)}.")
    blocks += ["### explore", about(Explore), "### shuffled", about(Shuffled)]
    blocks += ["## Recipes", "The keys of `pav train --config FILE`, beside `recipe`."]
    recipes: dict[str, Any] = {AnchoredRecipe.name: AnchoredRecipe, **RECIPES}
    for name, recipe in recipes.items():
        blocks += [f"### {name}", about(recipe), f"Its operating point is `{recipe.operating_point_name}`."]
        blocks.append(settings_table(recipe.settings_type))
    blocks += [
        "## Topic maps",
        "The keys of the file that `pav import-bags` takes.",
        settings_table(TopicMap),
    ]
    return document("Profiles, selectors and recipes", *blocks)
