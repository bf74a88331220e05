"""A materialization's or a verdict's metadata, in Dagster's types.

Users' text goes into tables and plain text, or inside a fence. It is never read as Markdown.
"""

from pathlib import Path
from typing import Any

import dagster as dg

from dataprep_assets.browser.address import link, run_mark
from dataprep_assets.checks.verdicts import Status, Verdict
from dataprep_assets.checks.warnings import raised
from dataprep_assets.pipeline.metadata.values import (
    COLUMN_DESCRIPTIONS,
    Link,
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
_IN_A_DIALOG = 1000
"""Dagster puts shorter Markdown into its table of metadata, which then outgrows its pane."""


def asset_metadata(
    pipeline: Pipeline, asset: Asset[AnyRecord], record: AnyRecord
) -> dict[str, Any]:
    run = pipeline.of(asset.variant)
    metadata = asset.stage.metadata(run, asset.name, record)
    if asset.stage is TRAINING_SET:
        warned = raised(pipeline.verdicts_of(run.recipe))
        size = [name for name in metadata if name.endswith(("_rows", "tokens"))]
        lead: Metadata = {name: metadata[name] for name in ("path", *size)}
        lead["warnings"] = Table([{"check": f"{v.check} on {v.asset}"} for v in warned])
        metadata = lead | {"browse": Link(link(run.recipe, build=record.version))} | metadata
    elif asset.stage.scope is SOURCE.scope:
        metadata = {"browse": _rows_link(pipeline, asset)} | metadata
    metadata.setdefault("path", pipeline.state.path(asset.key))
    return _for_dagster(metadata)


def _rows_link(pipeline: Pipeline, asset: Asset[Any], verdict: Verdict | None = None) -> Link:
    recipe = pipeline.of(asset.variant).recipe
    source = asset.name if asset.stage.scope is SOURCE.scope else None
    listed = [SOURCE.of(source)] if source else SOURCE.assets(recipe)
    records = filter(None, (each.stored(pipeline.state) for each in listed))
    mark = run_mark((file.hash for record in records for file in record.files), verdict)
    named = {"asset": asset.key, "check": verdict.check} if verdict else {}
    return Link(link(recipe, "/rows", **named, source=source, run=mark))


def vanished_counts(
    instance: dg.DagsterInstance, key: dg.AssetKey, metadata: dict[str, Any]
) -> dict[str, int]:
    """0 for each code that was `counted` last time and is no longer, so that its plot falls."""
    event = instance.get_latest_materialization_event(key)
    earlier = event.asset_materialization.metadata if event and event.asset_materialization else {}
    return {
        name: 0
        for name, entry in earlier.items()
        if entry.value and name not in metadata and name.partition(": ")[0] in metadata
    }


def verdict_metadata(pipeline: Pipeline, asset: Asset[Any], verdict: Verdict) -> dict[str, Any]:
    run = pipeline.of(asset.variant)
    worst_first = sorted(verdict.per_file.items(), key=lambda item: -item[1])
    has_rows = any(offender.row for offender in verdict.offenders)
    metadata: Metadata = {
        "summary": verdict.summary,
        **({"browse": _rows_link(pipeline, asset, verdict)} if has_rows else {}),
        "value": float(verdict.value if verdict.value >= 1 else f"{verdict.value:.4g}"),
        **verdict.model_dump(include={"warn", "fail", "advice"}, exclude_defaults=True),
        "first_rows": Table(
            [{"position": o.position, "detail": o.detail} for o in verdict.offenders]
        ),
        "per_file": Table([{"file": file, "rate": f"{rate:.2%}"} for file, rate in worst_first]),
    }
    if verdict.status is Status.FAIL:
        metadata["report"] = run.state.blocked
    if verdict.status is not Status.PASS and asset.stage.scope is SOURCE.scope:
        # It lets an alert tell new bad data from the bad data that it has reported.
        files = SOURCE.of(asset.name).stored(pipeline.state)
        metadata["files_version"] = files.version if files else ""
    return _for_dagster(metadata)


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
                converted[name] = dg.MetadataValue.md(text.ljust(_IN_A_DIALOG))
            case Link(url):
                converted[name] = dg.MetadataValue.url(url)
            case Path():
                converted[name] = dg.MetadataValue.path(value)
            case _:
                converted[name] = value
    return converted
