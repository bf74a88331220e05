"""Verdicts as the results of Dagster's checks."""

from collections.abc import Iterable
from typing import Any

import dagster as dg

# Not exported, but without it the UI hides a verdict that an asset's step has logged.
from dagster._core.definitions.asset_checks.asset_check_evaluation import (
    AssetCheckEvaluationTargetMaterializationData as Target,
)

from dataprep_assets.builds.card.markdown import prose
from dataprep_assets.checks.verdicts import Status, Verdict
from dataprep_assets.orchestration.metadata import verdict_metadata
from dataprep_assets.orchestration.names import asset_key
from dataprep_assets.pipeline.changed_files import outdated_advice
from dataprep_assets.pipeline.errors import Stale
from dataprep_assets.pipeline.graph import with_upstream
from dataprep_assets.pipeline.pipeline import Pipeline
from dataprep_assets.pipeline.stage import Asset
from dataprep_assets.pipeline.stages.base import FilesStage

_OUTCOMES = {
    Status.WARN: "Only a warning: it does not keep the build from being published.",
    Status.FAIL: "A failure: nothing that depends on this asset is made until it passes.",
}


def check_results(
    pipeline: Pipeline, asset: Asset[Any], verdicts: list[Verdict]
) -> list[dg.AssetCheckResult]:
    """Dagster calls a warning "Failed" too, so each description says which of the two it is.

    It has the summary too, which the UI sorts far down among the metadata. It is read as Markdown.
    """
    at_fault = any(verdict.status is not Status.PASS for verdict in verdicts)
    outdated = outdated_advice(pipeline, asset) if at_fault else ""
    return [
        dg.AssetCheckResult(
            asset_key=asset_key(pipeline.recipe, asset),
            check_name=verdict.check,
            passed=verdict.status is Status.PASS,
            severity=_severity(verdict),
            description=outcome and f"{outcome} {prose(verdict.summary)}. {outdated}".strip(),
            metadata=verdict_metadata(pipeline, asset, verdict),
        )
        for verdict in verdicts
        for outcome in [_OUTCOMES.get(verdict.status)]
    ]


def unmeasured(key: dg.AssetKey, names: set[str], stale: Stale) -> list[dg.AssetCheckResult]:
    """A warning, since being out of date says nothing of the data. Each gate enforces it anyway."""
    return [
        dg.AssetCheckResult(
            asset_key=key,
            check_name=name,
            passed=False,
            severity=dg.AssetCheckSeverity.WARN,
            description=f"Not measured, which says nothing of the data. {stale}",
            metadata={"summary": str(stale)},
        )
        for name in sorted(names)
    ]


def log_gates(
    context: dg.AssetExecutionContext,
    pipeline: Pipeline,
    gated: Asset[Any],
    blocking: list[Verdict],
) -> None:
    """Record what a gated asset has measured in its own step, unless this run has recorded it.

    That is its own verdicts if they blocked it, since its checks will then not run. Upstream, it is
    each fault, since alerts are read from a run's events, and each verdict that the UI lacks.
    """
    recipe, instance = pipeline.recipe, context.instance
    assets = {asset.key: asset for asset in with_upstream(recipe, [gated])}
    verdicts = {
        dg.AssetCheckKey(asset_key(recipe, asset), verdict.check): verdict
        for verdict in pipeline.checks.verdicts.values()
        if (asset := assets.get(verdict.asset))
        if asset not in pipeline.made or asset == gated or verdict.status is Status.FAIL
        if asset != gated or verdict in blocking
        # A gate takes the word of the files' record, which may be older than their check's result.
        if not isinstance(asset.stage, FilesStage) or verdict.status is Status.FAIL
    }
    if not verdicts:
        return
    latest = instance.event_log_storage.get_latest_asset_check_execution_by_key(list(verdicts))
    targets = latest_targets(instance, verdicts)
    for check, verdict in verdicts.items():
        target, shown = targets.get(check.asset_key), latest.get(check)
        may_stand = shown and (verdict.status is Status.PASS or shown.run_id == context.run.run_id)
        if shown and may_stand and _shows(shown.evaluation, verdict, target):
            continue
        (result,) = check_results(pipeline, assets[verdict.asset], [verdict])
        context.log_event(
            dg.AssetCheckEvaluation(
                asset_key=check.asset_key,
                check_name=check.name,
                passed=result.passed,
                severity=result.severity,
                description=result.description,
                metadata=result.metadata,
                target_materialization_data=target,
                blocking=True,
            )
        )


def latest_targets(
    instance: dg.DagsterInstance, checks: Iterable[dg.AssetCheckKey]
) -> dict[dg.AssetKey, Target]:
    """The UI shows a result only if it names its asset's latest materialization."""
    return {
        record.asset_entry.asset_key: Target(
            storage_id=made.storage_id, run_id=made.run_id, timestamp=made.timestamp
        )
        for record in instance.get_asset_records(list({check.asset_key for check in checks}))
        if (made := record.asset_entry.last_materialization_record)
    }


def _shows(result: object, verdict: Verdict, target: Target | None) -> bool:
    if not isinstance(result, dg.AssetCheckEvaluation):  # It was only planned.
        return False
    values = {name: entry.value for name, entry in result.metadata.items()}
    said = (result.passed, result.severity, *map(values.get, ("summary", "warn", "fail")))
    passed = verdict.status is Status.PASS
    meant = (passed, _severity(verdict), verdict.summary, verdict.warn, verdict.fail)
    return said == meant and result.target_materialization_data == target


def _severity(verdict: Verdict) -> dg.AssetCheckSeverity:
    warns = verdict.status is Status.WARN
    return dg.AssetCheckSeverity.WARN if warns else dg.AssetCheckSeverity.ERROR
