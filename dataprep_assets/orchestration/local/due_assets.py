"""Which assets a run has to record, so that the UI shows what is on disk."""

from typing import Any

import dagster as dg

from dataprep_assets.checks.verdicts import Status
from dataprep_assets.orchestration.check_results import latest_results, shows
from dataprep_assets.orchestration.names import asset_key
from dataprep_assets.pipeline.graph import assets_of
from dataprep_assets.pipeline.head_start import HeadStart
from dataprep_assets.pipeline.stage import Asset

_DATA_VERSION = "dagster/data_version"


def due_assets(pipeline: HeadStart, instance: dg.DagsterInstance) -> list[Asset[Any]]:
    """All but the unchanged ones that the instance already shows as they are, with their verdicts.

    Recording an asset and its checks takes Dagster far longer than proving it unchanged.
    """
    recipe, unchanged = pipeline.recipe, pipeline.unchanged()
    keys = {asset: asset_key(recipe, asset) for asset in unchanged}
    records = instance.get_asset_records(list(keys.values())) if keys else []
    entries = {record.asset_entry.asset_key: record.asset_entry for record in records}
    results = latest_results(recipe, instance, [v for _, own in unchanged.values() for v in own])
    # Alerts are read from a run's events.
    alerts_on_warnings = bool(recipe.alerts.urls) and recipe.alerts.level == "warn"
    shown: dict[Asset[Any], int] = {}

    def is_shown(asset: Asset[Any], inputs: list[Asset[Any]]) -> bool:
        (record, verdicts), entry = unchanged[asset], entries.get(keys[asset])
        made = entry and entry.last_materialization_record
        # A later run that planned it and failed leaves it red.
        if not (entry and made and made.asset_materialization and made.run_id == entry.last_run_id):
            return False
        if (made.asset_materialization.tags or {}).get(_DATA_VERSION) != record.version:
            return False
        path = made.asset_materialization.metadata.get("path")
        if not path or path.value != str(pipeline.state.path(asset.key)):  # The project has moved.
            return False
        if not all(each in shown and shown[each] < made.storage_id for each in inputs):
            return False
        for verdict in verdicts:
            result = results.get((verdict.asset, verdict.check))
            target = result and result.target_materialization_data
            if not (result and target and target.storage_id == made.storage_id):
                return False
            if not shows(result, verdict) or (alerts_on_warnings and verdict.status is Status.WARN):
                return False
        shown[asset] = made.storage_id
        return True

    graph = assets_of(recipe)
    return [a for a, inputs in graph.items() if not (a in unchanged and is_shown(a, inputs))]
