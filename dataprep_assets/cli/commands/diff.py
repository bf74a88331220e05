"""`dataprep diff`."""

from typing import Annotated

import typer

from dataprep_assets.cli.common import DEFAULT_RECIPE, JsonOption, RecipeOption, VariantOption
from dataprep_assets.quoting import visible


def command(
    first: Annotated[
        str | None,
        typer.Argument(metavar="A", help="An id, a path or a variant. Default: the previous."),
    ] = None,
    second: Annotated[str | None, typer.Argument(metavar="B", help="Default: latest.")] = None,
    count: Annotated[
        int, typer.Option("-n", metavar="N", min=0, help="How many gained, lost and changed rows.")
    ] = 5,
    recipe: RecipeOption = DEFAULT_RECIPE,
    variant: VariantOption = None,
    as_json: JsonOption = False,
) -> None:
    """Compare two builds: what changed, and the rows, tokens and shares gained or lost."""
    from dataprep_assets.builds.output_folder import Output
    from dataprep_assets.recipe.loading import load_recipe
    from dataprep_assets.reports.diff import diff
    from dataprep_assets.reports.text_output import diff_lines

    found = diff(first, second, lambda: Output(load_recipe(recipe, variant)), count)
    print(found.model_dump_json(indent=2) if as_json else visible("\n".join(diff_lines(found))))
