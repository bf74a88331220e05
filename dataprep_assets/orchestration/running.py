"""Materializing a whole recipe in this process, as a run that the UI shows."""

from contextlib import nullcontext

import dagster as dg

from dataprep_assets.errors import DataprepError
from dataprep_assets.orchestration.assets import asset_definitions
from dataprep_assets.orchestration.instance import open_instance
from dataprep_assets.pipeline.pipeline import Pipeline


def run_in_dagster(pipeline: Pipeline, *, verbose: bool = False) -> str:
    """Returns the run's id. What the run found is in the pipeline."""
    definitions = asset_definitions(pipeline.recipe, lambda: nullcontext(pipeline))
    console = {"log_level": "DEBUG" if verbose else "CRITICAL"}
    with open_instance(pipeline.recipe) as instance:
        result = dg.materialize(
            [*(definitions.assets or ()), *(definitions.asset_checks or ())],  # type: ignore[list-item]
            resources=definitions.resources,
            instance=instance,
            run_config={"loggers": {"console": {"config": console}}},
            raise_on_error=False,
        )
    if not result.success and not pipeline.blocked:
        failures = [e.step_failure_data.error for e in result.get_step_failure_events()]
        cause = next(
            (str(error.cause or error) for error in failures if error), "it was interrupted"
        )
        pipeline.errors.append(DataprepError(f"The run failed: {cause}"))
    return result.run_id
