"""Running a recipe from Python."""

import os

from dataprep_assets.errors import RecipeError
from dataprep_assets.execution.tasks import Progress
from dataprep_assets.pipeline.head_start import HeadStart
from dataprep_assets.pipeline.result import RunResult, result_of
from dataprep_assets.recipe.loading import load_recipe
from dataprep_assets.recipe.model import Recipe

STARTING = "starting"
"""The title of a run's first report of progress."""


def run(
    recipe: Recipe | str | os.PathLike[str] = "recipe.yaml",
    *,
    workers: int | None = None,
    accept_drift: bool = False,
) -> RunResult:
    """Materialize a recipe through Dagster, as `dataprep run` does.

    A failed check or step is reported in the result. A wrong recipe raises `RecipeError`. With
    more than one worker, call this under `if __name__ == "__main__":`.
    """
    loaded = recipe if isinstance(recipe, Recipe) else load_recipe(recipe)
    return execute(loaded, workers, accept_drift=accept_drift)


def execute(
    recipe: Recipe,
    workers: int | None,
    progress: Progress | None = None,
    *,
    verbose: bool = False,
    accept_drift: bool = False,
) -> RunResult:
    pipeline = HeadStart(recipe, workers, progress)
    pipeline.accept_drift = accept_drift
    pipeline.runner.workers.fork()
    with pipeline:
        if progress:
            progress(STARTING, 0, 0)
        pipeline.output.require_own()
        pipeline.start()
        # Imported only now, so that the workers are busy meanwhile.
        from dataprep_assets.orchestration.local.run_in_process import run_in_dagster

        run_id, undelivered = run_in_dagster(pipeline, verbose=verbose)
        result = result_of(pipeline, run_id)
    for error in pipeline.errors:
        if isinstance(error, RecipeError):
            raise error
    return result.model_copy(update={"notes": result.notes + undelivered})
