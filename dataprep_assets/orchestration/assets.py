"""A recipe's assets and checks. Each step is one call into the pipeline."""

# No `from __future__ import annotations`: Dagster reads the annotations of `context`.

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import dagster as dg

from dataprep_assets.builds.card.markdown import code
from dataprep_assets.errors import DataprepError, RecipeError
from dataprep_assets.orchestration.check_results import check_results, log_gates, unmeasured
from dataprep_assets.orchestration.metadata import asset_metadata, vanished_counts
from dataprep_assets.orchestration.names import asset_key, name_of, run_tags, step_name
from dataprep_assets.orchestration.resource import (
    OpenPipeline,
    pipeline_of,
    pipeline_resource,
    resource_key,
)
from dataprep_assets.pipeline.changed_files import check_now, outdated_advice
from dataprep_assets.pipeline.errors import Blocked, Stale
from dataprep_assets.pipeline.graph import assets_of, code_versions
from dataprep_assets.pipeline.pipeline import Pipeline
from dataprep_assets.pipeline.stage import Asset
from dataprep_assets.pipeline.stages.source import SOURCE
from dataprep_assets.pipeline.stages.training_set import TRAINING_SET
from dataprep_assets.recipe.base import slug
from dataprep_assets.recipe.model import Recipe


def asset_definitions(recipe: Recipe, open_pipeline: OpenPipeline) -> dg.Definitions:
    """The assets, their checks, and the job `<name>_build` that makes them all."""
    graph, versions = assets_of(recipe), code_versions(recipe)
    ours = {asset_key(recipe, asset).to_user_string() for asset in graph}
    if own := ours.intersection(key for source in recipe.sources for key in source.deps):
        raise RecipeError(f"`deps` names `{min(own)}`, which is an asset of this very recipe.")
    job = dg.define_asset_job(
        name_of(recipe, "build"),
        dg.AssetSelection.assets(*(asset_key(recipe, asset) for asset in graph)),
        description="Builds the training set, and publishes it if its checks pass.",
        run_tags=run_tags(recipe),
        executor_def=dg.in_process_executor,
    )
    return dg.Definitions(
        assets=[_asset(recipe, asset, graph[asset], versions[asset]) for asset in graph],
        asset_checks=[_checks(recipe, asset) for asset in graph if asset.checks(recipe)],
        jobs=[job],
        resources={resource_key(recipe): pipeline_resource(open_pipeline)},
    )


@contextmanager
def _as_failure(pipeline: Pipeline, asset: Asset[Any]) -> Iterator[None]:
    try:
        yield
    except DataprepError as error:
        metadata = {
            "blocked_by_checks": isinstance(error, Blocked),
            "stale": isinstance(error, Stale),
        }
        text = "\n".join(filter(None, [str(error), outdated_advice(pipeline, asset)]))
        raise dg.Failure(text, metadata, allow_retries=False) from None


def _asset(
    recipe: Recipe, asset: Asset[Any], upstream: list[Asset[Any]], code_version: str
) -> dg.AssetsDefinition:
    hours = recipe.refresh.max_age_hours
    theirs = recipe.source(asset.name).deps if asset.stage is SOURCE else ()
    spec = dg.AssetSpec(
        asset_key(recipe, asset),
        deps=[
            *(asset_key(recipe, parent) for parent in upstream),
            *map(dg.AssetKey.from_user_string, dict.fromkeys(theirs)),
        ],
        group_name=slug(recipe.name),
        description=_description(recipe, asset),
        # The lineage names an asset by the end of its key, which all variants share.
        kinds={slug(asset.variant)} if asset.variant else set(asset.stage.kinds),
        code_version=code_version,
        freshness_policy=dg.FreshnessPolicy.time_window(timedelta(hours=hours))
        if hours and asset.stage is TRAINING_SET
        else None,
    )

    @dg.multi_asset(
        name=step_name(recipe, asset), specs=[spec], required_resource_keys={resource_key(recipe)}
    )
    def materialize(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult[None]]:
        pipeline = pipeline_of(context, recipe)
        with _as_failure(pipeline, asset):
            try:
                record = pipeline.materialize(asset)
            except Blocked as blocked:
                log_gates(context, pipeline, asset, blocked.verdicts)
                raise
            if asset.stage.gated:
                log_gates(context, pipeline, asset, [])
            metadata = asset_metadata(pipeline, asset, record)
        metadata |= vanished_counts(context.instance, spec.key, metadata)
        yield dg.MaterializeResult(
            asset_key=spec.key, metadata=metadata, data_version=dg.DataVersion(record.version)
        )

    return materialize


def _checks(recipe: Recipe, asset: Asset[Any]) -> dg.AssetChecksDefinition:
    key = asset_key(recipe, asset)
    specs = [
        dg.AssetCheckSpec(check.name, asset=key, blocking=True, description=check.description)
        for check in asset.checks(recipe)
    ]

    @dg.multi_asset_check(
        name=step_name(recipe, asset, checks=True),
        specs=specs,
        can_subset=True,
        required_resource_keys={resource_key(recipe)},
    )
    def checks(context: dg.AssetCheckExecutionContext) -> Iterator[dg.AssetCheckResult]:
        pipeline = pipeline_of(context, recipe)
        with _as_failure(pipeline, asset):
            names = {check.name for check in context.selected_asset_check_keys}
            try:
                verdicts = check_now(pipeline, asset, names)
            except Stale as stale:
                yield from unmeasured(key, names, stale)
                return
        # Definitions are made without data, so only now is it known what the rows are.
        for name in names.difference(verdict.check for verdict in verdicts):
            summary = {"summary": "does not apply to these rows"}
            yield dg.AssetCheckResult(asset_key=key, check_name=name, passed=True, metadata=summary)
        yield from check_results(pipeline, asset, verdicts)

    return checks


def _description(recipe: Recipe, asset: Asset[Any]) -> str:
    """It starts with the name, where the key cannot spell that."""
    name = asset.name or asset.variant or recipe.name
    return f"{code(name)}: " * (slug(name) != name) + asset.stage.description
