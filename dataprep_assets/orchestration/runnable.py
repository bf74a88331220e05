"""Validating an edited recipe against the Dagster definitions that were loaded from it."""

from collections.abc import Callable

import dagster as dg

from dataprep_assets.builds.exports import check_export_names
from dataprep_assets.errors import DataprepError, RecipeError
from dataprep_assets.pipeline.graph import assets_of
from dataprep_assets.recipe.model import Recipe


class NotReloaded(DataprepError):
    """A run would load other assets or checks than those that the daemon can ask for."""


def require_valid_cron(recipe: Recipe) -> None:
    if recipe.refresh.cron:
        try:
            dg.ScheduleDefinition(name="trial", job_name="trial", cron_schedule=recipe.refresh.cron)
        except dg.DagsterInvalidDefinitionError:
            raise RecipeError(
                f"{recipe.file}: `refresh.cron` is not a cron schedule. It has five fields, as in "
                '"0 3 * * *" for three every night.'
            ) from None


def runnable(loaded: Recipe, current: Callable[[], Recipe]) -> Recipe:
    """The recipe as a run would load it now. Raises `DataprepError` if that run would die."""
    now = current()
    require_valid_cron(now)
    check_export_names([name for each in now.family for name in each.exports])
    if _outline(now) != _outline(loaded):
        raise NotReloaded("The recipe's assets or checks changed. Reload this code location.")
    return now


def _outline(recipe: Recipe) -> object:
    checks = {asset: [check.name for check in asset.checks(recipe)] for asset in assets_of(recipe)}
    return recipe.name, checks
