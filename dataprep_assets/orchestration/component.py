"""A recipe as Dagster definitions, for this package's code location or for anyone else's."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial

import dagster as dg

from dataprep_assets.orchestration.alerts.reporting import send_alerts
from dataprep_assets.orchestration.assets import asset_definitions
from dataprep_assets.orchestration.automation import automation
from dataprep_assets.orchestration.dead_runs import alive
from dataprep_assets.orchestration.names import HAS_TURN, name_of
from dataprep_assets.orchestration.turns import announce, inputs_of, turn
from dataprep_assets.pipeline.pipeline import Pipeline
from dataprep_assets.recipe.base import user_path
from dataprep_assets.recipe.loading import read_recipe
from dataprep_assets.recipe.model import Recipe

_CANCELED = (dg.DagsterRunStatus.CANCELING, dg.DagsterRunStatus.CANCELED)


def build_definitions(recipe: Recipe | str | os.PathLike[str]) -> dg.Definitions:
    """A recipe's assets, checks, job, schedule and sensors, to merge with other definitions.

    Given a path, the schedule and the sensors read the file anew on each tick. No data and no
    tokenizer is loaded here. A wrong recipe raises `RecipeError`.
    """
    if isinstance(recipe, Recipe):
        return _definitions(lambda: recipe.base)
    return _definitions(partial(read_recipe, user_path(recipe).absolute()))


def _definitions(current: Callable[[], Recipe]) -> dg.Definitions:
    loaded = current()
    return dg.Definitions.merge(
        asset_definitions(loaded, partial(_pipeline_of_run, loaded, current)),
        automation(loaded, current),
    )


class DataprepComponent(dg.Component, dg.Model, dg.Resolvable):
    """Builds a checked training set from a dataprep recipe."""

    recipe: str = "recipe.yaml"
    """The recipe's file, relative to this `defs.yaml`."""

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        file = (context.path / user_path(self.recipe)).absolute()
        package = context.defs_module_path.resolve()
        for _ in range(context.defs_module_name.count(".")):
            package = package.parent
        # A package may be read-only, is replaced by an upgrade, and is shipped with all it holds.
        folder = context.project_root.absolute() if file.resolve().is_relative_to(package) else "."
        return _definitions(partial(read_recipe, file, work_folder=str(folder)))


@contextmanager
def _pipeline_of_run(
    loaded: Recipe,
    current: Callable[[], Recipe],
    context: dg.InitResourceContext,
    workers: int | None,
) -> Iterator[Pipeline]:
    instance, run = context.instance, context.run
    assert instance and run
    if not _in_one_process(instance, run):
        # This process is one step of many, so it cannot speak for the run. The monitor will.
        if not HAS_TURN.items() <= run.tags.items():
            announce(loaded, context, inputs_of(loaded, run))
        with Pipeline(loaded, workers) as pipeline:
            yield pipeline
        return
    # Another job may go on to train for hours, so it holds the recipe's lock only in our steps.
    is_ours = run.job_name == name_of(loaded, "build")
    with alive(instance, run.run_id):
        with turn(loaded, current, context) if is_ours else nullcontext(loaded) as recipe:
            announce(recipe, context, inputs_of(recipe, run))
            with Pipeline(recipe, workers) as pipeline:
                yield pipeline
        ending = instance.get_run_by_id(run.run_id)
        if ending and ending.status not in _CANCELED:
            for problem in send_alerts(recipe, instance, ending):
                assert context.log
                context.log.warning(problem)


def _in_one_process(instance: dg.DagsterInstance, run: dg.DagsterRun) -> bool:
    """A resource is told nothing of the executor, so this reads the plan that was recorded."""
    plan = run.execution_plan_snapshot_id
    if not plan:
        return False
    # `execute_in_process` and `materialize` record no executor's name.
    name = instance.get_execution_plan_snapshot(plan).executor_name
    return name in (dg.in_process_executor.name, None)
