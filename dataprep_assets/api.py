"""Running a recipe from Python."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from importlib import import_module
from typing import Any

from dataprep_assets.errors import DataprepError, RecipeError
from dataprep_assets.execution.interrupts import (
    raising_swallowed_interrupts,
    resending_lost_interrupts,
)
from dataprep_assets.execution.tasks import Progress
from dataprep_assets.pipeline.pipeline import Pipeline
from dataprep_assets.pipeline.result import RunResult, result_of
from dataprep_assets.recipe.loading import load_recipe
from dataprep_assets.recipe.model import Recipe

STARTING = "starting"
"""The title of a run's first report of progress."""


@resending_lost_interrupts()
def run(
    recipe: Recipe | str | os.PathLike[str] = "recipe.yaml",
    *,
    workers: int | None = None,
    accept_drift: bool = False,
    variant: str | None = None,
) -> RunResult:
    """Materialize a recipe through Dagster, as `dataprep run` does.

    A failed check or step is reported in the result. A wrong recipe raises `RecipeError`. With
    more than one worker, call this under `if __name__ == "__main__":`.
    """
    loaded = recipe if isinstance(recipe, Recipe) else load_recipe(recipe)
    return execute(
        loaded.with_variant(variant) if variant else loaded, workers, accept_drift=accept_drift
    )


def execute(
    recipe: Recipe,
    workers: int | None,
    progress: Progress | None = None,
    *,
    verbose: bool = False,
    accept_drift: bool = False,
    opener: Callable[[Recipe], AbstractContextManager[Any]] | None = None,
) -> RunResult:
    """`opener` opens another Dagster instance than the recipe's own."""
    report = progress or (lambda title, done, total: None)
    pipeline = Pipeline(recipe, workers, progress)
    pipeline.accept_drift = accept_drift
    with ExitStack() as opened:
        with ExitStack() as turn, pipeline:  # A blocked run's report is written within its turn.
            report(STARTING, 0, 0)
            for each in recipe.targets:
                pipeline.of(each.variant).output.require_own()
            # Dagster is imported while a worker loads the tokenizer, or their server its modules.
            if pipeline.runner.workers.forked:
                import_module("dataprep_assets.orchestration.local.run_in_process")
            with suppress(DataprepError):  # A step reports a cluster that is gone, and alerts.
                pipeline.start_tokenizer(recipe)
            from dataprep_assets.orchestration.alerts.reporting import send_alerts
            from dataprep_assets.orchestration.local.instance import open_instance
            from dataprep_assets.orchestration.local.run_in_process import run_in_dagster

            turn.enter_context(pipeline.state.turn(lambda: report("waiting for another run", 0, 0)))
            instance = opened.enter_context((opener or open_instance)(recipe))
            with raising_swallowed_interrupts():
                run_id = run_in_dagster(pipeline, instance, verbose=verbose)
            result = result_of(pipeline, run_id)
        undelivered = send_alerts(recipe.base, instance)
    # Where some variants were published and others not, only the result can tell which.
    is_mixed = len({each.published for each in (result, *result.variants.values())}) > 1
    for error in () if is_mixed else pipeline.errors:
        if isinstance(error, RecipeError):
            raise error
    return result.model_copy(update={"notes": result.notes + undelivered})
