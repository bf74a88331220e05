"""Launching a recipe's due assets in this process, as a run that the UI shows."""

import threading
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress

import dagster as dg
from sqlalchemy.exc import DBAPIError

from dataprep_assets.errors import DataprepError
from dataprep_assets.execution.interrupts import INTERRUPTS, interrupt_main_thread
from dataprep_assets.orchestration.alerts.reporting import start_watching
from dataprep_assets.orchestration.assets import asset_definitions
from dataprep_assets.orchestration.dead_runs import alive, fail_dead_runs, fail_unfinished
from dataprep_assets.orchestration.history import unrecorded_assets
from dataprep_assets.orchestration.local.storage import OpenEventLog
from dataprep_assets.orchestration.local.ui_address import LOCATION
from dataprep_assets.orchestration.names import (
    INTERRUPTED,
    asset_key,
    name_of,
    plan_tags,
    step_name,
)
from dataprep_assets.orchestration.refreshes.look import current_inputs
from dataprep_assets.orchestration.runnable import require_valid_cron
from dataprep_assets.orchestration.turns import announce
from dataprep_assets.pipeline.graph import assets_of
from dataprep_assets.pipeline.pipeline import Pipeline

_UNDER_THE_JOB = {".dagster/repository": f"__repository__@{LOCATION}"}
"""The tag by which the UI finds a job's runs. Dagster adds it only to those that it launches."""
_TERMINATED = (dg.DagsterRunStatus.CANCELING, dg.DagsterRunStatus.CANCELED)


def run_in_dagster(pipeline: Pipeline, instance: dg.DagsterInstance, *, verbose: bool) -> str:
    """The run's id. What became of it is in the pipeline. The caller holds the recipe's turn.

    Ctrl-C, or Terminate in the UI, raises `KeyboardInterrupt` once the run's end is recorded.
    """
    recipe, run_id = pipeline.recipe, str(uuid.uuid4())
    require_valid_cron(recipe)
    start_watching(recipe)
    fail_dead_runs(instance)
    inputs = current_inputs(recipe)
    plan = pipeline.plan(unrecorded_assets(recipe, instance))

    def started(context: dg.InitResourceContext, _: int | None) -> AbstractContextManager[Pipeline]:
        instance.add_run_tags(run_id, _UNDER_THE_JOB)
        announce(recipe, context, inputs)
        return nullcontext(pipeline)

    job = asset_definitions(recipe, started).resolve_job_def(name_of(recipe, "build"))
    is_whole = plan.keys() == assets_of(recipe).keys()
    if isinstance(events := instance.event_log_storage, OpenEventLog):
        events.add_run(run_id)
    console = {"log_level": "DEBUG" if verbose else "CRITICAL"}
    with alive(instance, run_id):
        try:
            with _obeying_terminate(instance, run_id):
                result = job.execute_in_process(
                    {"loggers": {"console": {"config": console}}},
                    instance,
                    asset_selection=None if is_whole else [asset_key(recipe, a) for a in plan],
                    raise_on_error=False,
                    run_id=run_id,
                    tags=plan_tags(plan),
                )
            _explain(pipeline, result)
        except (KeyboardInterrupt, dg.DagsterExecutionInterruptedError):
            raise KeyboardInterrupt(_record_interruption(instance, run_id)) from None
        finally:
            fail_unfinished(instance, run_id, "It was interrupted.")
    return run_id


@contextmanager
def _obeying_terminate(instance: dg.DagsterInstance, run_id: str) -> Iterator[None]:
    """The UI cannot reach a process that it did not start. It can only change the run's status."""
    ended, main = threading.Event(), threading.main_thread()

    def watch() -> None:
        while not ended.wait(1):
            with suppress(DBAPIError):  # The run's own writes report a database that is down.
                run = instance.get_run_by_id(run_id)
                if run and run.status in _TERMINATED and not ended.is_set():
                    return interrupt_main_thread()
        return None

    if threading.current_thread() is main:  # Only that thread can be interrupted.
        threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        ended.set()


def _record_interruption(instance: dg.DagsterInstance, run_id: str) -> str:
    """Returns who stopped the run, in words."""
    run = instance.get_run_by_id(run_id)
    if run and run.status is dg.DagsterRunStatus.CANCELING:
        instance.report_run_canceled(run)
    elif run and run.status is not dg.DagsterRunStatus.CANCELED:
        instance.add_run_tags(run_id, INTERRUPTED)
    how = "terminated in the UI" if run and run.status in _TERMINATED else "interrupted"
    return f"Run {run_id} was {how}."


def _explain(pipeline: Pipeline, result: dg.ExecuteInProcessResult) -> None:
    """Tell the pipeline of each failure that did not pass through it."""
    failures = result.get_step_failure_events()
    errors = [
        (e.step_key, e.step_failure_data.error) for e in failures if e.step_failure_data.error
    ]
    errors += [
        (None, event.job_failure_data.error)
        for event in result.all_events
        if event.is_job_failure and event.job_failure_data.error and not failures
    ]
    if INTERRUPTS & {e.cls_name for _, e in errors}:
        raise KeyboardInterrupt
    expected = ("Failure", "DagsterAssetCheckFailedError") if pipeline.blocked else ()
    recipe = pipeline.recipe
    steps = {step_name(recipe, a, checks=c): a for a in assets_of(recipe) for c in (False, True)}
    for step, error in errors:
        if error.cls_name not in expected:
            reported = DataprepError(f"The run failed: {error.cause or error}")
            pipeline.errors[reported] = steps.get(step or "")
    if not result.success and not pipeline.blocked:
        pipeline.errors[DataprepError("The run failed.")] = None
