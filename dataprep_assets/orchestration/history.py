"""A recipe's past runs and recorded assets, read from a Dagster instance."""

import time
from dataclasses import replace
from typing import Any

import dagster as dg

from dataprep_assets.orchestration.alerts.run_failures import Fault, faults_of
from dataprep_assets.orchestration.dead_runs import dead_runs
from dataprep_assets.orchestration.names import (
    HAS_TURN,
    INTERRUPTED,
    STALLED_TAG,
    asset_key,
    inputs_tag,
    name_of,
    run_tags,
)
from dataprep_assets.orchestration.refreshes.decision import PastRun, RunOutcome
from dataprep_assets.pipeline.graph import assets_of
from dataprep_assets.pipeline.stage import Asset
from dataprep_assets.pipeline.stages.remote_copy import REMOTE_COPY
from dataprep_assets.pipeline.stages.training_set import TRAINING_SET
from dataprep_assets.pipeline.state import State
from dataprep_assets.recipe.model import Recipe

_RECENT_RUNS = 20
_LAUNCH_SECONDS = 180
"""A run that has been neither queued nor started by then never will be."""
_UNFINISHED = [dg.DagsterRunStatus[name] for name in ("QUEUED", "STARTING", "STARTED", "CANCELING")]


def unrecorded_assets(recipe: Recipe, instance: dg.DagsterInstance) -> set[Asset[Any]]:
    """Those that the UI does not show as they are on disk, or shows as failed or damaged."""
    assets = {asset_key(recipe, asset): asset for asset in assets_of(recipe)}
    state, shown = State(recipe), set[Asset[Any]]()
    for entry in (record.asset_entry for record in instance.get_asset_records(list(assets))):
        asset, event = assets[entry.asset_key], entry.last_materialization
        if not (event and event.asset_materialization and (record := asset.stored(state))):
            continue
        # A later run that planned it and failed leaves it red.
        later = entry.last_run_id not in (None, event.run_id)
        run = instance.get_run_by_id(entry.last_run_id or "") if later else None
        version = (event.asset_materialization.tags or {}).get("dagster/data_version")
        if version == record.version and not (run and run.is_failure):
            shown.add(asset)
    for run in instance.get_runs(dg.RunsFilter(tags=run_tags(recipe)), limit=1):
        damaged = {fault.damaged for fault in _failures(recipe, instance, run)}
        shown = {asset for asset in shown if asset.key not in damaged}
    return set(assets.values()) - shown


def recent_runs(recipe: Recipe, instance: dg.DagsterInstance) -> list[PastRun]:
    """The latest first, and then any older ones that have not ended."""
    tags, records = run_tags(recipe), instance.get_run_records
    recent = [
        *records(dg.RunsFilter(tags=tags), limit=_RECENT_RUNS),
        *records(dg.RunsFilter(tags=tags, statuses=_UNFINISHED), limit=_RECENT_RUNS),
        # A run that was launched by hand may get its tag only as it starts.
        *records(dg.RunsFilter(job_name=name_of(recipe, "build"), statuses=_UNFINISHED)),
    ]
    assets = {asset_key(recipe, asset): asset for asset in assets_of(recipe)}
    dead, runs = dead_runs(instance), list[PastRun]()
    for record in {record.dagster_run.run_id: record for record in recent}.values():
        run, when = record.dagster_run, record.end_time or record.create_timestamp.timestamp()
        selected = assets if run.asset_selection is None else run.asset_selection
        left_out = frozenset(asset for key, asset in assets.items() if key not in selected)
        publishes = any(
            a.stage in (TRAINING_SET, REMOTE_COPY) for a in {*assets.values()} - left_out
        )
        outcome = RunOutcome.FAILED if run.run_id in dead else _outcome(run, when, publishes)
        inputs, stalled = run.tags.get(inputs_tag(recipe)), run.tags.get(STALLED_TAG)
        past = PastRun(run.run_id, outcome, inputs, when, left_out, stalled)
        # Reading a run's events is slow, and only the last try's matter.
        if outcome is RunOutcome.FAILED and inputs and not any(each.is_telling for each in runs):
            failed = _failures(recipe, instance, run)
            if failed and all(fault.check and not fault.damaged for fault in failed):
                past = replace(past, outcome=RunOutcome.BAD_DATA)
        runs.append(past)
    return runs


def _outcome(run: dg.DagsterRun, when: float, publishes: bool) -> RunOutcome:
    if not run.is_finished:
        if run.status not in _UNFINISHED and time.time() - when > _LAUNCH_SECONDS:
            return RunOutcome.FAILED
        return RunOutcome.UNDER_WAY if HAS_TURN.items() <= run.tags.items() else RunOutcome.WAITING
    if INTERRUPTED.items() <= run.tags.items():
        return RunOutcome.INCONCLUSIVE
    if not run.is_success:
        return RunOutcome.FAILED if run.is_failure else RunOutcome.TERMINATED
    return RunOutcome.SUCCEEDED if publishes else RunOutcome.INCONCLUSIVE


def _failures(recipe: Recipe, instance: dg.DagsterInstance, run: dg.DagsterRun) -> list[Fault]:
    faults = faults_of(recipe, instance, run).values() if run.is_failure else ()
    return [fault for fault in faults if fault and fault.fatal]
