"""`dataprep browse`."""

from typing import Annotated

import typer

from dataprep_assets.cli.common import DEFAULT_RECIPE, RecipeArgument, VariantOption
from dataprep_assets.quoting import visible


def command(
    recipe: RecipeArgument = DEFAULT_RECIPE,
    port: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=65535,
            help="The port on 127.0.0.1. By default the recipe's own, which Dagster's links name.",
        ),
    ] = None,
    variant: VariantOption = None,
) -> None:
    """Serve the data browser: rows with their loss masks, rejects, findings and review."""
    from dataprep_assets.recipe.loading import load_recipe

    loaded = load_recipe(recipe, variant)
    from dataprep_assets.browser.server import serve

    serve(loaded, port, lambda line: print(visible(line), flush=True))
