"""What users write for `pav_core`: policy profiles, selectors, recipes and topic maps."""

from pav_core.arm.bag_import.topic_map import TopicMap
from pav_core.control.learn.settings import LearnSettings
from pav_core.control.selectors.blind import Shuffled
from pav_core.control.selectors.explore import Explore
from pav_core.control.selectors.pav import PavSettings
from pav_core.control.selectors.registry import RIVALS, rival_type
from pav_core.control.selectors.watched import WatchSettings
from pav_core.policies.profile import SHIPPED_PROFILES, Profile
from pav_core.verifier.checkpoint import RECIPES, model_type
from pav_ros.reference.tables import about, document, settings_table

_SELECTORS = """\
A selector chooses how many actions of each chunk to execute. Write `NAME`, `NAME:KEY=VALUE,KEY=VALUE` or,
for a selector's first setting, `NAME:VALUE`."""
_LEARN = """\
Draws a candidate for each episode, and moves towards those that measure best. It needs a baseline and a
folder for its bags. See [Learn on the job](../learn.md)."""
_WATCHING = """\
Every selector but `learn` also takes these settings. See [the cut and the alarm](../watch.md)."""
_PAV = """\
A verifier chooses, and `verifier=FOLDER` names it. To replace its stored operating point, give the value
alone, or with its [recipe's](#recipes) name for it. A `paper` verifier also takes `eta=`."""


def page() -> str:
    shipped = ", ".join(f"`{name}`" for name in SHIPPED_PROFILES)
    blocks = ["## Policy profiles", f"A YAML or JSON file, or one of {shipped}.", settings_table(Profile)]
    blocks += ["## Selectors", _SELECTORS, "### learn", _LEARN, settings_table(LearnSettings)]
    blocks += ["### pav", _PAV, settings_table(PavSettings)]
    for name in RIVALS:
        rival = rival_type(name)
        blocks += [f"### {name}", about(rival), settings_table(rival.settings_type)]
        blocks.append(f"`pav tune` tries {', '.join(f'`{spec}`' for spec in rival.grid)}.")
    blocks += ["### explore", about(Explore), "### shuffled", about(Shuffled)]
    blocks += ["### The cut and the alarm", _WATCHING, settings_table(WatchSettings)]
    blocks += ["## Recipes", "The keys of `pav train --config FILE`, beside `recipe`."]
    for name in RECIPES:
        recipe = model_type(name)
        blocks += [f"### {name}", about(recipe), f"Its operating point is `{recipe.operating_point_name}`."]
        blocks.append(settings_table(recipe.settings_type))
    blocks += [
        "## Topic maps",
        "The keys of the file that `pav import-bags` takes.",
        settings_table(TopicMap),
    ]
    return document("Profiles, selectors and recipes", *blocks)
