"""A recipe's assets and checks. Each step is one call into the pipeline."""

# No `from __future__ import annotations`: Dagster reads the annotations of `context`.

import inspect
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

import dagster as dg

from dataprep_assets.checks.verdicts import Status, Verdict
from dataprep_assets.errors import DataprepError
from dataprep_assets.orchestration.metadata import asset_metadata, verdict_metadata
from dataprep_assets.pipeline.graph import TRAINING_SET, Asset, Stage, assets_of, checks_of
from dataprep_assets.pipeline.pipeline import Blocked, Pipeline
from dataprep_assets.recipe.base import slug
from dataprep_assets.recipe.model import Recipe

OpenPipeline = Callable[[], AbstractContextManager[Pipeline]]

DESCRIPTIONS = {
    Stage.SOURCE: "Each file's path, size and content hash.",
    Stage.CONVERSATIONS: "The rows as one typed table of messages, whatever their format.",
    Stage.TOKENS: "Ids and trained spans, with each example's length before cutting.",
    Stage.EVALUATION: "The n-grams of evaluation files, which training rows must not share.",
    Stage.TRAINING_SET: "The filtered, split, mixed and shuffled build that trainers load.",
}


def asset_key(recipe: Recipe, asset: Asset) -> dg.AssetKey:
    return dg.AssetKey([slug(recipe.name), asset.key])


def asset_definitions(recipe: Recipe, open_pipeline: OpenPipeline) -> dg.Definitions:
    """The steps of one process share a pipeline, and so its workers and what it has measured."""

    @dg.resource(description="The recipe's pipeline and its worker processes.")
    def pipeline() -> Iterator[Pipeline]:
        with open_pipeline() as opened:
            yield opened

    resource, graph = f"dataprep_{slug(recipe.name)}", assets_of(recipe)
    return dg.Definitions(
        assets=[_asset(recipe, asset, upstream, resource) for asset, upstream in graph.items()],
        asset_checks=[_checks(recipe, asset, resource) for asset in graph],
        resources={resource: pipeline},
    )


@contextmanager
def _as_failure() -> Iterator[None]:
    try:
        yield
    except DataprepError as error:
        raise dg.Failure(str(error), allow_retries=False) from None


def _asset(
    recipe: Recipe, asset: Asset, upstream: list[Asset], resource: str
) -> dg.AssetsDefinition:
    key = asset_key(recipe, asset)

    @dg.asset(
        key=key,
        deps=[asset_key(recipe, parent) for parent in upstream],
        group_name=slug(recipe.name),
        description=DESCRIPTIONS[asset.stage],
        required_resource_keys={resource},
    )
    def materialize(context: dg.AssetExecutionContext) -> dg.MaterializeResult[None]:
        pipeline: Pipeline = getattr(context.resources, resource)
        with _as_failure():
            try:
                record = pipeline.materialize(asset)
            except Blocked as blocked:
                # The asset fails, so its checks will not run. What they found is recorded here.
                for verdict in blocked.verdicts:
                    if verdict.asset == TRAINING_SET.key or verdict.status is Status.FAIL:
                        context.log_event(_evaluation(pipeline, verdict))
                raise
            metadata = asset_metadata(pipeline, asset, record)
        return dg.MaterializeResult(metadata=metadata, data_version=dg.DataVersion(record.version))

    return materialize


def _checks(recipe: Recipe, asset: Asset, resource: str) -> dg.AssetChecksDefinition:
    key = asset_key(recipe, asset)
    specs = [
        dg.AssetCheckSpec(
            name,
            asset=key,
            blocking=True,
            description=(inspect.getdoc(check) or "").partition("\n")[0],
        )
        for name, check in checks_of(recipe, asset).items()
    ]

    @dg.multi_asset_check(
        name=f"{key.to_python_identifier()}_checks",
        specs=specs,
        can_subset=True,
        required_resource_keys={resource},
    )
    def checks(context: dg.AssetCheckExecutionContext) -> Iterator[dg.AssetCheckResult]:
        pipeline: Pipeline = getattr(context.resources, resource)
        with _as_failure():
            verdicts = pipeline.check(
                asset, {check.name for check in context.selected_asset_check_keys}
            )
        for verdict in verdicts:
            found = _evaluation(pipeline, verdict)
            yield dg.AssetCheckResult(
                asset_key=key,
                check_name=found.check_name,
                passed=found.passed,
                severity=found.severity,
                description=found.description,
                metadata=found.metadata,
            )

    return checks


def _evaluation(pipeline: Pipeline, verdict: Verdict) -> dg.AssetCheckEvaluation:
    warns = verdict.status is Status.WARN
    return dg.AssetCheckEvaluation(
        asset_key=dg.AssetKey([slug(pipeline.recipe.name), verdict.asset]),
        check_name=verdict.check,
        passed=verdict.status is Status.PASS,
        severity=dg.AssetCheckSeverity.WARN if warns else dg.AssetCheckSeverity.ERROR,
        metadata=verdict_metadata(pipeline, verdict),
    )
