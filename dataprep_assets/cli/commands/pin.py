"""`dataprep pin`."""

from typing import Annotated

import typer

from dataprep_assets.cli.common import DEFAULT_RECIPE, RecipeOption, VariantOption
from dataprep_assets.quoting import visible


def command(
    build: Annotated[
        str, typer.Argument(metavar="BUILD", help="An id, its start, or a path.")
    ] = "latest",
    remove: Annotated[bool, typer.Option("--remove", help="Take the pin away.")] = False,
    recipe: RecipeOption = DEFAULT_RECIPE,
    variant: VariantOption = None,
) -> None:
    """Keep a build from `gc`, for as long as a trainer needs it."""
    from dataprep_assets.builds.output_folder import Output
    from dataprep_assets.recipe.loading import load_recipe
    from dataprep_assets.reports.named_builds import pin, unpin

    output = Output(load_recipe(recipe, variant))
    build_id = unpin(output, build) if remove else pin(output, build)
    print(visible(f"{'Unpinned' if remove else 'Pinned'}: {output.builds / build_id}"))
