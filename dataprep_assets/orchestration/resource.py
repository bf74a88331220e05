"""The resource through which the steps of one process share a pipeline and its workers."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

import dagster as dg
from pydantic import Field

from dataprep_assets.pipeline.pipeline import Pipeline
from dataprep_assets.recipe.base import slug
from dataprep_assets.recipe.model import Recipe

OpenPipeline = Callable[[dg.InitResourceContext, int | None], AbstractContextManager[Pipeline]]
"""Given the run's context and its `workers`."""


def resource_key(recipe: Recipe) -> str:
    return f"dataprep_{slug(recipe.name)}"


def pipeline_resource(open_pipeline: OpenPipeline) -> dg.ConfigurableResource[Pipeline]:
    # Dagster makes the resource anew from its config, so only its class can hold the function.
    class PipelineResource(dg.ConfigurableResource[Pipeline]):
        """The recipe's pipeline and its worker processes."""

        workers: int | None = Field(
            default=None, ge=1, description="Worker processes. By default, one per core up to 8."
        )
        accept_drift: bool = Field(
            default=False, description="Publish this once although `drift` fails."
        )

        @contextmanager
        def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[Pipeline]:
            with open_pipeline(context, self.workers) as pipeline:
                pipeline.accept_drift |= self.accept_drift
                yield pipeline

    return PipelineResource()


def pipeline_of(
    context: dg.AssetExecutionContext | dg.AssetCheckExecutionContext, recipe: Recipe
) -> Pipeline:
    pipeline: Pipeline = getattr(context.resources, resource_key(recipe))
    return pipeline
