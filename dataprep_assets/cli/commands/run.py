"""`dataprep run`."""

import sys
from typing import Annotated

import typer

from dataprep_assets.cli.common import DEFAULT_RECIPE, JsonOption, RecipeArgument, VariantOption


def command(
    recipe: RecipeArgument = DEFAULT_RECIPE,
    workers: Annotated[
        int | None, typer.Option(min=1, help="Worker processes. By default, one per core up to 8.")
    ] = None,
    accept_drift: Annotated[
        bool, typer.Option("--accept-drift", help="Publish this once although `drift` fails.")
    ] = False,
    verbose: Annotated[bool, typer.Option("--verbose", help="Show Dagster's log.")] = False,
    variant: VariantOption = None,
    as_json: JsonOption = False,
) -> None:
    """Build the training set, and publish it if its checks pass."""
    from dataprep_assets.execution.process_tuning import tune_process

    tune_process()
    from dataprep_assets.execution.workers import default_workers, start_fork_server
    from dataprep_assets.recipe.loading import load_recipe

    loaded = load_recipe(recipe, variant)
    has_pool = (workers or default_workers()) > 1 and not loaded.dask_scheduler
    if has_pool and not loaded.runs_own_code and sys.platform == "linux":
        start_fork_server("dataprep_assets.cli.worker_imports")
    from dataprep_assets.api import execute
    from dataprep_assets.cli.run_summary import print_result, progress_bars

    try:
        with progress_bars(hidden=verbose) as progress:
            result = execute(loaded, workers, progress, verbose=verbose, accept_drift=accept_drift)
    except KeyboardInterrupt as stop:
        cause = str(stop) or "The run was interrupted."
        print(f"{cause} The next run reuses what it finished.", file=sys.stderr)
        raise
    if as_json:
        print(result.model_dump_json(indent=2))
    else:
        print_result(result)
    results = result, *result.variants.values()
    raise typer.Exit(0 if all(each.published and not each.report for each in results) else 1)
