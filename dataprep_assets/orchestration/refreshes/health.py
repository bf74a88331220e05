"""The faults that stop a recipe's refreshes, as the monitor alerts them and the UI shows them."""

import time
from collections.abc import Callable, Mapping

import dagster as dg

# Not exported, but the instance's methods for schedules and sensors take and return them.
from dagster._core.scheduler.instigation import InstigatorState, TickStatus

from dataprep_assets.errors import DataprepError
from dataprep_assets.file_stamp import stamp_of
from dataprep_assets.orchestration.check_results import latest_targets
from dataprep_assets.orchestration.history import recent_runs
from dataprep_assets.orchestration.names import RECIPE_CHECK, REFRESHES_CHECK, asset_key, name_of
from dataprep_assets.orchestration.refreshes.decision import RunOutcome
from dataprep_assets.orchestration.refreshes.ticks import Cursor
from dataprep_assets.orchestration.runnable import NotReloaded, runnable
from dataprep_assets.pipeline.stages.training_set import TRAINING_SET
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.recipe.secrets import without_credentials

_RELOAD_SECONDS = 120
"""How long an edited recipe may wait to be reloaded before that is a fault."""
_RUN_SECONDS = 24 * 3600
_HEALTHY = {
    RECIPE_CHECK: "The recipe's file is valid.",
    REFRESHES_CHECK: "Nothing holds refreshes up.",
}


def stoppages(
    loaded: Recipe, current: Callable[[], Recipe], instance: dg.DagsterInstance
) -> dict[str, str]:
    """What stops refreshes, by its kind. A failed run does not: it reports itself.

    Without refreshes, only the recipe is looked at.
    """
    found = {}
    try:
        runnable(loaded, current)
    except NotReloaded as error:
        if (stamp := stamp_of(loaded.file)) and stamp.age > _RELOAD_SECONDS:
            found["recipe"] = str(error)
    except DataprepError as error:
        found["recipe"] = str(error)
    if not loaded.refresh.is_on:
        return found
    for run in recent_runs(loaded, instance):
        if run.outcome is RunOutcome.WAITING and run.stalled:
            found["wait"] = run.stalled
        elif run.is_live and time.time() - run.time > _RUN_SECONDS:
            found["wait"] = f"Run {run.id} has not ended in {_RUN_SECONDS // 3600} hours."
    states = sorted(instance.all_instigator_state(), key=_last_active)
    running = {state.instigator_name: state if state.is_running else None for state in states}
    if loaded.refresh.watch and (sensor := running.get(name_of(loaded, "changes"))):
        if stalled := Cursor.parse(getattr(sensor.instigator_data, "cursor", None)).stalled:
            found["wait"] = stalled
        found |= _failing(instance, sensor, 3)  # Reloading the code location fails one or two.
    if loaded.refresh.cron and (schedule := running.get(name_of(loaded, "schedule"))):
        found |= _failing(instance, schedule, 1)
    return found


def is_being_saved(loaded: Recipe) -> bool:
    """Then a mistake in the recipe is no news yet. An editor may even have removed the file."""
    stamp = stamp_of(loaded.file) or stamp_of(loaded.file.parent)
    return bool(stamp and stamp.age < loaded.refresh.settle_seconds)


def _failing(instance: dg.DagsterInstance, state: InstigatorState, count: int) -> dict[str, str]:
    """The stoppage of a sensor or a schedule whose last `count` ticks have failed."""
    ended = [TickStatus.SKIPPED, TickStatus.SUCCESS, TickStatus.FAILURE]
    name, origin, selector = state.instigator_name, state.instigator_origin_id, state.selector_id
    ticks = instance.get_ticks(origin, selector, limit=count, statuses=ended)
    if [tick.status for tick in ticks] != [TickStatus.FAILURE] * count:
        return {}
    return {name: f"The ticks of {name} fail. Their errors are in the UI."}


def _last_active(state: InstigatorState) -> float:
    """A code location that was renamed leaves its states behind, under the same names."""
    fields = ("last_tick_timestamp", "last_iteration_timestamp", "start_timestamp")
    return max(getattr(state.instigator_data, name, None) or 0.0 for name in fields)


def overdue(recipe: Recipe, instance: dg.DagsterInstance) -> dict[str, str]:
    """The training set's freshness policy, which Dagster shows but sends no word of."""
    hours = recipe.refresh.max_age_hours or 0
    for each in recipe.family if hours else ():
        key = asset_key(recipe, TRAINING_SET.within(each))
        made = instance.get_latest_materialization_event(key)
        if made and time.time() - made.timestamp > hours * 3600:
            what = f"The variant {each.variant}" if each.variant else "The training set"
            return {"age": f"{what} has not been refreshed for over {hours:g} hours."}
    return {}


def monitor_check(loaded: Recipe, current: Callable[[], Recipe]) -> dg.AssetChecksDefinition:
    """The place on the lineage graph where the monitor reports. It blocks nothing."""
    key = _check_key(loaded)

    @dg.multi_asset_check(
        name=name_of(loaded, key.name),
        specs=[dg.AssetCheckSpec(key.name, asset=key.asset_key, description=_HEALTHY[key.name])],
    )
    def check(context: dg.AssetCheckExecutionContext) -> dg.AssetCheckResult:
        found = stoppages(loaded, current, context.instance)
        return dg.AssetCheckResult(passed=not found, metadata={"summary": _summary(key, found)})

    return check


def changed_evaluation(
    recipe: Recipe, instance: dg.DagsterInstance, found: Mapping[str, str]
) -> list[dg.AssetCheckEvaluation]:
    """A new result for that check, unless the UI shows this one already."""
    key = _check_key(recipe)
    record = instance.get_latest_asset_check_evaluation_record(key)
    shown, target = record and record.evaluation, latest_targets(instance, [key]).get(key.asset_key)
    if isinstance(shown, dg.AssetCheckEvaluation):
        said = shown.metadata["summary"].value, shown.target_materialization_data
        is_news = said != (_summary(key, found), target)
    else:  # It is a mere plan while a run has not got that far.
        is_news = bool(found or (target and not shown))
    result = dg.AssetCheckEvaluation(
        asset_key=key.asset_key,
        check_name=key.name,
        passed=not found,
        metadata={"summary": dg.MetadataValue.text(_summary(key, found))},
        target_materialization_data=target,
    )
    return [result] * is_news


def _check_key(recipe: Recipe) -> dg.AssetCheckKey:
    name = REFRESHES_CHECK if recipe.refresh.is_on else RECIPE_CHECK
    return dg.AssetCheckKey(asset_key(recipe, TRAINING_SET.of()), name)


def _summary(key: dg.AssetCheckKey, found: Mapping[str, str]) -> str:
    return without_credentials("\n".join(found.values())) or _HEALTHY[key.name]
