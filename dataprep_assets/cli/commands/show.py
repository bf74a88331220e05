"""`dataprep show`."""

from typing import Annotated

import typer

from dataprep_assets.cli.common import DEFAULT_RECIPE, JsonOption, RecipeArgument, VariantOption


def command(
    recipe: RecipeArgument = DEFAULT_RECIPE,
    source: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this source. By default, each one.")
    ] = None,
    row: Annotated[
        str | None, typer.Option(metavar="[FILE:]ROW", help="Only this row, counted from 1.")
    ] = None,
    count: Annotated[
        int, typer.Option("-n", metavar="N", min=1, help="How many rows of each source.")
    ] = 3,
    variant: VariantOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show which tokens are trained, straight from the recipe and before any build."""
    import json

    from dataprep_assets.cli.samples import print_samples
    from dataprep_assets.recipe.loading import load_recipe
    from dataprep_assets.recipe.time_limit import enforced
    from dataprep_assets.reports.show import preview

    loaded = load_recipe(recipe, variant)
    with enforced(loaded.timeout_seconds, source or loaded.file.name):
        samples = preview(loaded, source, row, count)
    if as_json:
        print(json.dumps([sample.model_dump(mode="json") for sample in samples], indent=2))
    else:
        print_samples(samples)
