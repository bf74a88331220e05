"""A materialization's or a verdict's metadata, in Dagster's types.

Users' text goes into tables and plain text, or inside a fence. It is never read as Markdown.
"""

from pathlib import Path
from typing import Any

import dagster as dg

from dataprep_assets.browser.address import link
from dataprep_assets.builds.manifest import REJECTS
from dataprep_assets.checks.verdicts import Status, Verdict
from dataprep_assets.pipeline.metadata.values import (
    COLUMN_DESCRIPTIONS,
    Markdown,
    Metadata,
    Table,
    TableShape,
)
from dataprep_assets.pipeline.pipeline import Pipeline
from dataprep_assets.pipeline.stage import AnyRecord, Asset
from dataprep_assets.pipeline.stages.source import SOURCE
from dataprep_assets.pipeline.stages.training_set import TRAINING_SET

_LISTED = 50
"""The most rows in one table, since every materialization stays in the event log."""


def asset_metadata(
    pipeline: Pipeline, asset: Asset[AnyRecord], record: AnyRecord
) -> dict[str, Any]:
    run = pipeline.of(asset.variant)
    metadata = asset.stage.metadata(run, asset.name, record)
    metadata.setdefault("path", pipeline.state.path(asset.key))
    links = {}
    if asset.stage is TRAINING_SET:
        links["browse"] = dg.MetadataValue.url(link(run.recipe, build=record.version))
    elif asset.stage.scope is SOURCE.scope:
        links["browse"] = dg.MetadataValue.url(link(run.recipe, "/rows", source=asset.name))
    return links | _for_dagster(metadata)


def vanished_counts(
    instance: dg.DagsterInstance, key: dg.AssetKey, metadata: dict[str, Any]
) -> dict[str, int]:
    """0 for each code that was `counted` last time and is no longer, so that its plot falls."""
    event = instance.get_latest_materialization_event(key)
    earlier = event.asset_materialization.metadata if event and event.asset_materialization else {}
    return {
        name: 0 for name in earlier if name not in metadata and name.partition(": ")[0] in metadata
    }


def verdict_metadata(pipeline: Pipeline, asset: Asset[Any], verdict: Verdict) -> dict[str, Any]:
    run = pipeline.of(asset.variant)
    worst_first = sorted(verdict.per_file.items(), key=lambda item: -item[1])
    metadata: Metadata = {
        "summary": verdict.summary,
        "value": float(verdict.value),
        **verdict.model_dump(include={"warn", "fail", "advice"}, exclude_defaults=True),
        "first_rows": Table(
            [{"position": o.position, "detail": o.detail} for o in verdict.offenders]
        ),
        "per_file": Table([{"file": file, "rate": f"{rate:.2%}"} for file, rate in worst_first]),
    }
    if verdict.status is Status.FAIL:
        metadata["report"] = run.state.blocked
    if REJECTS in verdict.advice:
        # A warning is given before it is known whether the run will publish.
        if verdict.status is Status.WARN:
            metadata["rejects_once_published"] = run.output.link / REJECTS
        metadata["rejects_while_blocked"] = run.state.blocked / REJECTS
    if verdict.status is not Status.PASS and asset.stage.scope is SOURCE.scope:
        # It lets an alert tell new bad data from the bad data that it has reported.
        files = SOURCE.of(asset.name).stored(pipeline.state)
        metadata["files_version"] = files.version if files else ""
    links = {}
    if any(offender.row for offender in verdict.offenders):
        rows = link(run.recipe, "/rows", asset=asset.key, check=verdict.check)
        links["browse"] = dg.MetadataValue.url(rows)
    return links | _for_dagster(metadata)


def _for_dagster(metadata: Metadata) -> dict[str, Any]:
    converted: dict[str, Any] = {}
    for name, value in metadata.items():
        match value:
            case TableShape(rows, types):
                columns = [
                    dg.TableColumn(n, t, COLUMN_DESCRIPTIONS.get(n)) for n, t in types.items()
                ]
                converted["dagster/row_count"] = rows
                converted["dagster/column_schema"] = dg.TableSchema(columns)
            case Table():
                if records := [dg.TableRecord(dict(row)) for row in value.rows[:_LISTED]]:
                    converted[name] = dg.MetadataValue.table(records)
            case Markdown(text):
                converted[name] = dg.MetadataValue.md(text)
            case Path():
                converted[name] = dg.MetadataValue.path(value)
            case _:
                converted[name] = value
    return converted
