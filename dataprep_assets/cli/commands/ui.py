"""`dataprep ui`."""

from typing import Annotated

import typer

from dataprep_assets.cli.common import DEFAULT_RECIPE, RecipeArgument
from dataprep_assets.quoting import visible


def command(
    recipe: RecipeArgument = DEFAULT_RECIPE,
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port on 127.0.0.1.")] = 3000,
) -> None:
    """Serve Dagster's UI and the data browser, and run the recipe's refreshes and alerts."""
    from dataprep_assets.recipe.loading import load_recipe

    loaded = load_recipe(recipe)
    from dataprep_assets.browser.server import serving_beside
    from dataprep_assets.orchestration.local.ui_server import serve

    def say(line: str) -> None:
        print(visible(line), flush=True)

    with serving_beside(loaded, say):
        serve(loaded, port, say)
