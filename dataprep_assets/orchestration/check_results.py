"""Verdicts as the results of Dagster's checks."""

from collections import defaultdict
from typing import Any

import dagster as dg

# Not exported, but without it the UI hides a verdict that an asset's step has logged.
from dagster._core.definitions.asset_checks.asset_check_evaluation import (
    AssetCheckEvaluationTargetMaterializationData as Target,
)

from dataprep_assets.checks.verdicts import Status, Verdict
from dataprep_assets.orchestration.metadata import verdict_metadata
from dataprep_assets.orchestration.names import asset_key
from dataprep_assets.pipeline.changed_files import outdated_advice
from dataprep_assets.pipeline.graph import assets_of, with_upstream
from dataprep_assets.pipeline.pipeline import Pipeline
from dataprep_assets.pipeline.stage import Asset
from dataprep_assets.pipeline.stages.base import FilesStage
from dataprep_assets.recipe.model import Recipe

_OUTCOMES = {
    Status.WARN: "Only a warning: it does not keep the build from being published.",
    Status.FAIL: "A failure: nothing that depends on this asset is made until it passes.",
}


def check_results(
    pipeline: Pipeline, asset: Asset[Any], verdicts: list[Verdict]
) -> list[dg.AssetCheckResult]:
    """Dagster calls a warning "Failed" too, so each description says which of the two it is."""
    at_fault = any(verdict.status is not Status.PASS for verdict in verdicts)
    outdated = outdated_advice(pipeline, asset) if at_fault else ""
    return [
        dg.AssetCheckResult(
            asset_key=asset_key(pipeline.recipe, asset),
            check_name=verdict.check,
            passed=verdict.status is Status.PASS,
            severity=_severity(verdict),
            description=outcome and f"{outcome} {outdated}".strip(),
            metadata=verdict_metadata(pipeline, asset, verdict),
        )
        for verdict in verdicts
        for outcome in [_OUTCOMES.get(verdict.status)]
    ]


def log_gates(
    context: dg.AssetExecutionContext,
    pipeline: Pipeline,
    gated: Asset[Any],
    blocking: list[Verdict],
    *,
    news: bool,
) -> None:
    """Show what a gated asset has measured in its own step, where the UI would show otherwise.

    That is the verdicts that blocked it, since its step fails and its checks will not run. With
    `news`, it is also each verdict upstream that has changed, as after a new threshold.
    """
    recipe = pipeline.recipe
    upstream = with_upstream(recipe, [gated])
    # A gate takes the word of the files' record, which may be older than their check's result.
    measured = {a.key for a in upstream if a != gated and not isinstance(a.stage, FilesStage)}
    own = [v for v in pipeline.checks.verdicts.values() if v.asset in measured and news]
    logged: dict[str, dict[str, Verdict]] = defaultdict(dict)
    stopping = [v for v in blocking if v.asset == gated.key or v.status is Status.FAIL]
    for verdict in stopping + _news(recipe, context.instance, own):
        logged[verdict.asset].setdefault(verdict.check, verdict)
    for asset in upstream:
        key, due = asset_key(recipe, asset), list(logged[asset.key].values())
        if not due:
            continue
        targets = [
            Target(storage_id=made.storage_id, run_id=made.run_id, timestamp=made.timestamp)
            for made in context.instance.fetch_materializations(key, limit=1).records
        ]
        for verdict, result in zip(due, check_results(pipeline, asset, due), strict=True):
            context.log_event(
                dg.AssetCheckEvaluation(
                    asset_key=key,
                    check_name=verdict.check,
                    passed=result.passed,
                    severity=result.severity,
                    description=result.description,
                    metadata=result.metadata,
                    target_materialization_data=next(iter(targets), None),
                    blocking=True,
                )
            )


def latest_results(
    recipe: Recipe, instance: dg.DagsterInstance, verdicts: list[Verdict]
) -> dict[tuple[str, str], dg.AssetCheckEvaluation]:
    """What the UI shows for the checks of some verdicts, by asset and check."""
    keys = {asset.key: asset_key(recipe, asset) for asset in assets_of(recipe)}
    checks = [dg.AssetCheckKey(keys[verdict.asset], verdict.check) for verdict in verdicts]
    latest = instance.event_log_storage.get_latest_asset_check_execution_by_key(checks)
    return {
        (check.asset_key.path[-1], check.name): result
        for check, execution in latest.items()
        if execution.event
        for result in [execution.event.get_dagster_event().event_specific_data]
        if isinstance(result, dg.AssetCheckEvaluation)
    }


def shows(result: dg.AssetCheckEvaluation, verdict: Verdict) -> bool:
    values = {name: entry.value for name, entry in result.metadata.items()}
    said = (result.passed, result.severity, *map(values.get, ("summary", "warn", "fail")))
    passed = verdict.status is Status.PASS
    return said == (passed, _severity(verdict), verdict.summary, verdict.warn, verdict.fail)


def _news(recipe: Recipe, instance: dg.DagsterInstance, verdicts: list[Verdict]) -> list[Verdict]:
    """Those that differ from their check's latest result. With no result, those at fault."""
    results = latest_results(recipe, instance, verdicts)

    def is_news(verdict: Verdict) -> bool:
        result = results.get((verdict.asset, verdict.check))
        return not shows(result, verdict) if result else verdict.status is not Status.PASS

    return list(filter(is_news, verdicts))


def _severity(verdict: Verdict) -> dg.AssetCheckSeverity:
    warns = verdict.status is Status.WARN
    return dg.AssetCheckSeverity.WARN if warns else dg.AssetCheckSeverity.ERROR
