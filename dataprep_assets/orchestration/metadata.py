"""What the UI shows of a materialization or a verdict. Users' text never goes into Markdown."""

from collections.abc import Mapping, Sequence
from typing import Any

import dagster as dg

from dataprep_assets.checks.verdicts import Status, Verdict
from dataprep_assets.conversations import model as conversations
from dataprep_assets.pipeline.graph import Asset, Stage
from dataprep_assets.pipeline.pipeline import Pipeline
from dataprep_assets.pipeline.state import BuildRecord, Record
from dataprep_assets.sources.model import SourceRecord
from dataprep_assets.tokenization import table as tokens

Metadata = dict[str, Any]


def table(rows: Sequence[Mapping[str, Any]]) -> dg.TableMetadataValue:
    return dg.MetadataValue.table([dg.TableRecord(dict(row)) for row in rows])


def schema(columns: Mapping[str, object]) -> dg.TableSchema:
    return dg.TableSchema([dg.TableColumn(name, str(kind)) for name, kind in columns.items()])


def asset_metadata(pipeline: Pipeline, asset: Asset, record: Record) -> Metadata:
    if isinstance(record, SourceRecord):
        rows, columns = len(record.files), {"file": "string", "size": "int64", "hash": "string"}
    elif isinstance(record, BuildRecord):
        rows = sum(split.rows for split in record.manifest.splits.values())
        columns = record.manifest.columns
    else:
        rows = sum(shard.rows for _, shard in record.shards())
        fields = tokens.SCHEMA if asset.stage is Stage.TOKENS else conversations.SCHEMA
        columns = {field.name: field.type for field in fields}
    built = isinstance(record, BuildRecord)
    path = pipeline.output.builds / record.version if built else pipeline.state.path(asset)
    return {
        "dagster/row_count": rows,
        "dagster/column_schema": schema(columns),
        "path": dg.MetadataValue.path(path),
    }


def verdict_metadata(pipeline: Pipeline, verdict: Verdict) -> Metadata:
    metadata: Metadata = {"summary": verdict.summary, "value": verdict.value}
    metadata |= verdict.model_dump(include={"warn", "fail", "advice"}, exclude_defaults=True)
    if verdict.offenders:
        metadata["first_rows"] = table(
            [{"row": o.position, "detail": o.detail} for o in verdict.offenders]
        )
    if verdict.status is Status.FAIL:
        metadata["report"] = dg.MetadataValue.path(pipeline.state.blocked)
    return metadata
