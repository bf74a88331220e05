"""A recipe's asset keys, names and run tags in Dagster."""

from typing import Any

import dagster as dg

from dataprep_assets.pipeline.errors import Staleness
from dataprep_assets.pipeline.planner import Plan
from dataprep_assets.pipeline.stage import Asset
from dataprep_assets.recipe.base import slug
from dataprep_assets.recipe.model import Recipe

MONITOR_CHECKS = RECIPE_CHECK, REFRESHES_CHECK = "recipe", "refreshes"
"""Where the monitor reports: the first for a recipe without refreshes, else the second."""
INTERRUPTED = {"dataprep/interrupted": "true"}
"""Tags a run that was stopped with Ctrl-C, which is no news to anyone."""
HAS_TURN = {"dataprep/has_turn": "true"}
"""Tags a run that waits no longer."""
STALLED_TAG = "dataprep/stalled"
"""Its value says why a run has waited for too long."""


def name_of(recipe: Recipe, thing: str) -> str:
    return f"{slug(recipe.name)}_{thing}"


def asset_key(recipe: Recipe, asset: Asset[Any]) -> dg.AssetKey:
    return dg.AssetKey([slug(recipe.name), *asset.key.split("/")])


def step_name(recipe: Recipe, asset: Asset[Any], *, checks: bool = False) -> str:
    return name_of(recipe, f"_{asset.key.replace('/', '__')}{'_checks' * checks}")


def run_tags(recipe: Recipe) -> dict[str, str]:
    """Marks the runs that work on a recipe. One run can work on several."""
    return {f"dataprep/{slug(recipe.name)}": "true"}


def inputs_tag(recipe: Recipe) -> str:
    """Its value identifies the files and settings that a run started on."""
    return f"dataprep_inputs/{slug(recipe.name)}"


def plan_tags(plan: Plan) -> dict[str, str]:
    """Say why a run was launched: the first asset that is due for a reason of its own."""
    followers = (Staleness.UPSTREAM, Staleness.NEEDED)
    reasons = [f"{asset.key}: {why}" for asset, why in plan.items() if why not in followers]
    return {"dataprep/why": reasons[0]} if reasons else {}
