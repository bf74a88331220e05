"""A recipe's schedule, its sensor for changed files, and its monitor."""

# No `from __future__ import annotations`: Dagster reads the annotations of `context`.

from collections.abc import Callable

import dagster as dg

from dataprep_assets.errors import DataprepError
from dataprep_assets.orchestration.alerts.reporting import send_alerts, start_watching
from dataprep_assets.orchestration.dead_runs import fail_dead_runs
from dataprep_assets.orchestration.names import name_of
from dataprep_assets.orchestration.refreshes import health
from dataprep_assets.orchestration.refreshes.ticks import Cursor, tick
from dataprep_assets.orchestration.runnable import require_valid_cron
from dataprep_assets.recipe.model import Recipe

_LOCK_SECONDS = 10
"""How long the monitor waits for a run that is sending alerts. Dagster gives a tick 60."""


def automation(recipe: Recipe, current: Callable[[], Recipe]) -> dg.Definitions:
    """`current` gives the recipe as a run would load it now, which an edit may have changed."""
    require_valid_cron(recipe)
    refresh, job = recipe.refresh, name_of(recipe, "build")

    def on_schedule(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        return tick(recipe, current, context.instance)[0]

    @dg.sensor(
        name=name_of(recipe, "changes"),
        description="Rebuilds what has changed.",
        job_name=job,
        minimum_interval_seconds=refresh.interval_seconds,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def changes(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        result, cursor = tick(recipe, current, context.instance, Cursor.parse(context.cursor))
        context.update_cursor(cursor.model_dump_json(exclude_defaults=True))
        return result

    @dg.sensor(
        name=name_of(recipe, "monitor"),
        description="Marks killed runs as failed, reports what stops refreshes, and sends alerts.",
        minimum_interval_seconds=refresh.interval_seconds,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def monitor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        instance = context.instance
        try:
            now = current()
        except DataprepError:  # That must be reported too, to where the last valid one said.
            now = recipe
        stopped = health.stoppages(recipe, current, instance)
        faults = (stopped if refresh.is_on else {}) | health.overdue(now, instance)
        if _is_preview(context):
            return dg.SensorResult(
                skip_reason=" ".join([*faults.values(), "A preview sends no alert."])
            )
        start_watching(now)
        fail_dead_runs(instance)
        settled = None if "recipe" in faults and health.is_being_saved(recipe) else faults
        undelivered = send_alerts(now, instance, stoppages=settled, patience=_LOCK_SECONDS)
        return dg.SensorResult(
            skip_reason=" ".join([*(stopped | faults).values(), *undelivered])
            or "No alert is waiting.",
            asset_events=[*health.changed_evaluation(recipe, instance, stopped)],
        )

    schedules = [
        dg.ScheduleDefinition(
            name=name_of(recipe, "schedule"),
            description="Rebuilds what has changed, at set times.",
            job_name=job,
            cron_schedule=cron,
            execution_timezone=refresh.timezone,
            execution_fn=on_schedule,
            default_status=dg.DefaultScheduleStatus.RUNNING,
        )
        for cron in filter(None, [refresh.cron])
    ]
    check = health.monitor_check(recipe, current)
    sensors = [changes, monitor] if refresh.watch else [monitor]
    return dg.Definitions(schedules=schedules, sensors=sensors, asset_checks=[check])


def _is_preview(context: dg.SensorEvaluationContext) -> bool:
    """The daemon says when the sensor was started or last ticked, and a preview says neither.

    Nor does a context that a program built for itself, but that one is in no code location.
    """
    has_past = context.last_sensor_start_time or context.last_tick_completion_time
    return context.code_location_origin is not None and not has_past
