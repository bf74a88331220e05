"""A run's turn: it waits for the recipe's lock, and a refresh also for the files to settle."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import dagster as dg

from dataprep_assets.orchestration.alerts.reporting import start_watching
from dataprep_assets.orchestration.names import (
    HAS_TURN,
    STALLED_TAG,
    asset_key,
    inputs_tag,
    run_tags,
)
from dataprep_assets.orchestration.refreshes.look import being_written, current_inputs
from dataprep_assets.orchestration.runnable import runnable
from dataprep_assets.pipeline.graph import assets_of
from dataprep_assets.pipeline.state import State
from dataprep_assets.recipe.model import Recipe


@contextmanager
def turn(
    loaded: Recipe, current: Callable[[], Recipe], context: dg.InitResourceContext
) -> Iterator[Recipe]:
    """Gives the recipe to run. That of a refresh is read again, as an edit may end its wait."""
    instance, run, log = context.instance, context.run, context.log
    assert instance and run and log
    is_refresh, since = inputs_tag(loaded) in run.tags, None
    while True:
        with State(loaded).turn(lambda: log.info("Waiting for another run of this recipe.")):
            recipe = runnable(loaded, current) if is_refresh else loaded
            if not (is_refresh and (unsettled := being_written(recipe))):
                yield recipe
                return
        if since is None:
            since = time.time()
            log.info(f"Waiting, since {unsettled.reason}")
        elif time.time() - since > unsettled.patience:
            instance.add_run_tags(run.run_id, {STALLED_TAG: unsettled.reason})
        time.sleep(min(recipe.refresh.settle_seconds, recipe.refresh.interval_seconds))


def announce(recipe: Recipe, context: dg.InitResourceContext, inputs: str | None) -> None:
    """Tag a run that has its turn. `inputs` are the `current_inputs` before it read any file."""
    assert context.instance and context.run
    start_watching(recipe)
    tags = run_tags(recipe) | HAS_TURN | ({inputs_tag(recipe): inputs} if inputs else {})
    context.instance.add_run_tags(context.run.run_id, tags)


def inputs_of(recipe: Recipe, run: dg.DagsterRun) -> str | None:
    """A run that makes only what was due at its tick has tried nothing that changed since."""
    everything = {asset_key(recipe, asset) for asset in assets_of(recipe)}
    is_partial = not everything.issubset(run.asset_selection or everything)
    return (is_partial and run.tags.get(inputs_tag(recipe))) or current_inputs(recipe)
