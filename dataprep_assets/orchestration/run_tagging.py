"""What every run of a recipe says of itself as it starts, however it was launched."""

import dagster as dg

from dataprep_assets.orchestration.alerts.reporting import start_watching
from dataprep_assets.orchestration.names import inputs_tag, run_tags
from dataprep_assets.recipe.model import Recipe


def announce_run(
    recipe: Recipe, instance: dg.DagsterInstance, run_id: str, inputs: str | None
) -> None:
    """`inputs` are the `current_inputs` from before the run read its files."""
    start_watching(recipe)
    instance.add_run_tags(
        run_id, run_tags(recipe) | ({inputs_tag(recipe): inputs} if inputs else {})
    )
